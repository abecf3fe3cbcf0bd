"""How the time of one decision grows with nodes and bound pods. No API server: the engine alone, default policy."""

import dataclasses
import itertools
import statistics
import time
from collections import defaultdict

import click

from benchmarks.markdown import table
from bursar._cluster.cluster import Cluster
from bursar._cluster.node import Node
from bursar._cluster.pod import Pod
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve, unreserve
from tests.support import node, pod

KINDS = ("plain", "varied", "zone spread", "anti-affinity", "preferred affinity")
_ZONE, _HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
_SHAPES = (("16", "64Gi", 0.75), ("32", "128Gi", 1.6), ("64", "256Gi", 3.0))
_REPLICAS = 50
_APPS_ARRIVING = 10


def _pod(kind: str, app: int, number: int, **spec: object) -> Pod:
    labels = {"app": f"{KINDS.index(kind)}-{app}"}
    same_app = {"labelSelector": {"matchLabels": dict(labels)}}
    same_host = {"topologyKey": _HOSTNAME, **same_app}
    if kind == "varied":
        spec |= {"cpu": f"{100 + number % 211}m", "memory": f"{100 + number % 997}Mi"}
        labels["job"] = str(number)
    elif kind == "zone spread":
        rule = {"maxSkew": 1, "topologyKey": _ZONE, "whenUnsatisfiable": "DoNotSchedule", **same_app}
        spec["topologySpreadConstraints"] = [rule]
    elif kind == "anti-affinity":
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [same_host]}}
    elif kind == "preferred affinity":
        terms = [{"weight": 50, "podAffinityTerm": same_host}]
        spec["affinity"] = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}
    return Pod.parse(pod(f"pod-{number}", labels=labels, **spec))


def _cluster(nodes: int, bound: int) -> Cluster:
    """The bound pods are apps of 50 replicas, a fifth of them of each kind, dealt out evenly over the nodes."""
    cluster = Cluster()
    for number in range(nodes):
        cpu, memory, price = _SHAPES[number // 3 % len(_SHAPES)]
        labels = {_ZONE: f"zone-{number % 3}"}
        cluster.put_node(Node.parse(node(f"node-{number}", cpu=cpu, memory=memory, price=price, labels=labels)))
    for first in range(0, bound, _REPLICAS):
        app, kind = divmod(first // _REPLICAS, len(KINDS))
        replica = _pod(KINDS[kind], app, first, nodeName="node-0")
        for number in range(first, min(first + _REPLICAS, bound)):
            cluster.put_pod(dataclasses.replace(replica, uid=str(number), node=f"node-{number % nodes}"))
    return cluster


def _milliseconds(cluster: Cluster, kind: str, decisions: int) -> list[float]:
    """Of CPU time, to decide on and reserve each of some more replicas of ten apps. The cluster ends as it began."""
    profile, times, placed = Profile(), [], []
    for number in range(decisions):
        pending = _pod(kind, number % _APPS_ARRIVING, number)
        began = time.thread_time()
        chosen = decide(profile, pending, cluster).node
        assert chosen, f"no node for a {kind} pod"
        placed.append(reserve(profile, pending, chosen, cluster))
        times.append((time.thread_time() - began) * 1000)
    for each in placed:
        unreserve(profile, each, cluster)
    return times


@click.command(context_settings={"show_default": True})
@click.option("--nodes", default=5000, type=click.IntRange(100), help="The smaller cluster; the larger has ten times.")
@click.option("--decisions", default=200, type=click.IntRange(20, 500), help="Timed in each turn.")
@click.option("--rounds", default=9, type=click.IntRange(1), help="Cells take turns, since a machine's speed drifts.")
def main(nodes: int, decisions: int, rounds: int) -> None:
    """Print the median and 99th percentile of one decision's time, as Markdown."""
    sizes = ((nodes, nodes), (nodes, nodes * 30), (nodes * 10, nodes * 30))
    clusters, times = {size: _cluster(*size) for size in sizes}, defaultdict(list)
    for _, kind, size in itertools.product(range(rounds), KINDS, sizes):
        _milliseconds(clusters[size], kind, 1)  # builds the indexes, which a running scheduler does once
        times[size, kind] += _milliseconds(clusters[size], kind, decisions)
    rows = [[f"{size[0]:,}", f"{size[1]:,}", *(_cell(times[size, kind]) for kind in KINDS)] for size in sizes]
    click.echo(table(["nodes", "bound pods", *KINDS], rows))


def _cell(times: list[float]) -> str:
    return f"{statistics.median(times):.2f} ({statistics.quantiles(times, n=100, method='inclusive')[98]:.2f})"


if __name__ == "__main__":
    main()
