"""The cluster as a plan would leave it."""

from collections.abc import Collection

from bursar._consolidation.plan import Plan
from bursar.framework import CPU, Cluster, Node


def nodes_after(plan: Plan, cluster: Cluster, empty: Collection[str]) -> list[Node]:
    """`empty` are the nodes that go unless a pod moves to them."""
    nodes = _with_launches(plan, cluster)
    off = set(empty)
    for command in plan.commands:
        off -= {move.to for move in command.moves}
        off |= {node.name for node in command.emptied}
    return [node for name, node in nodes.items() if name not in off]


def spot_share(plan: Plan, cluster: Cluster) -> float:
    """Of the requested CPU, without that of DaemonSets."""
    spot = {name for name, node in _with_launches(plan, cluster).items() if node.is_spot}
    moved = {move.pod.key: move.to for move in plan.moves}
    pods = [pod for pod in cluster.pods.values() if not pod.is_daemon]
    on_spot = sum(pod.requests.get(CPU, 0) for pod in pods if moved.get(pod.key, pod.node) in spot)
    return on_spot / max(sum(pod.requests.get(CPU, 0) for pod in pods), 1)


def _with_launches(plan: Plan, cluster: Cluster) -> dict[str, Node]:
    return cluster.nodes | {name: group.template for name, group in plan.launches}
