"""Clusters to plan on, with no API server."""

import dataclasses

from bursar._api.memory import Memory
from bursar._api.rebalance import RebalanceLimits
from bursar._consolidation import planner
from bursar._consolidation.settings import Settings
from bursar._engine.profile import Profile
from bursar._nodegroups.groups import CLUSTER_AUTOSCALER
from bursar.framework import ZONE, Cluster
from tests.nodegroups.clusters import group
from tests.support import controller, replica
from tests.support.offline import put

SPOT = {"karpenter.sh/capacity-type": "spot"}


def plan_on(cluster, groups=(), *, policy=None, memory=None, **limits):
    """Every group can be asked for nodes. It checks that the cluster is left as it was."""
    before = dict(cluster.nodes), dict(cluster.pods)
    groups = [dataclasses.replace(each, autoscaler=CLUSTER_AUTOSCALER) for each in groups]
    settings = Settings({"bursar": Profile(policy)}, RebalanceLimits(**limits), memory or Memory())
    plan = planner.plan(cluster, groups, settings)
    assert (cluster.nodes, cluster.pods) == before
    return plan


def in_zones(name, cpu, price, zones, labels=None):
    """A group in each zone."""
    return [group(f"{name}-{zone}", cpu, price, labels={ZONE: zone} | (labels or {})) for zone in zones]


def running(**nodes):
    """A cluster with a node of each name, from the given group."""
    cluster = Cluster()
    for name, of in nodes.items():
        of.add_node(cluster, name)
    return cluster


def deploy(cluster, name, nodes, *, surge=1, **fields):
    """A Deployment with a replica on each of the nodes."""
    counts = {"desired-replicas": len(nodes), "max-replicas": len(nodes) + surge}
    meta = {
        "annotations": {f"deployment.kubernetes.io/{key}": str(count) for key, count in counts.items()},
        "ownerReferences": [{"kind": "Deployment", "name": name, "controller": True}],
    }
    labels = {"app": name, "pod-template-hash": "1"}
    pods = [replica(f"{name}-1", at, labels=labels, **fields) for at in nodes]
    for number, each in enumerate(pods):
        each["metadata"]["name"] = f"{name}-{number}"
    put(cluster, controller(f"{name}-1", len(nodes), kind="ReplicaSet", metadata=meta, **fields), *pods)


def launched(plan):
    return sorted(each.group.name for each in plan.launches)


def carry_out(cluster, plan):
    """Returns the prices of the nodes that are left."""
    for command in plan.commands:
        for each in command.launches:
            each.group.add_node(cluster, each.name)
        for move in command.moves:
            cluster.put_pod(dataclasses.replace(move.pod, node=move.to))
        assert not any(cluster.pods_on(node.name) for node in command.emptied)
    for node in plan.emptied:
        if not cluster.pods_on(node.name):  # A later command may have filled it again.
            cluster.drop_node(node.name)
    assert all((cluster.free(name) >= 0).all() for name in ("cpu", "memory"))
    return sorted(node.price for node in cluster.nodes.values())
