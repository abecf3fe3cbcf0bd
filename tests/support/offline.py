"""A Cluster and decisions on it, with no API server."""

from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar.framework import Cluster, Node, Pod


def cluster_of(*objects):
    cluster = Cluster()
    put(cluster, *objects)
    return cluster


def put(cluster, *objects):
    for raw in objects:
        if raw["kind"] == "Node":
            cluster.put_node(Node.parse(raw))
        elif raw["kind"] == "Pod":
            cluster.put_pod(Pod.parse(raw))
        else:
            cluster.put_object(raw["kind"], raw)


def feasible(cluster, raw):
    """The names of the nodes that the standard filters pass."""
    mask = decide(Profile({"scores": []}), Pod.parse(raw), cluster).verdict.feasible
    return {name for name, row in cluster.row_of.items() if mask[row]}
