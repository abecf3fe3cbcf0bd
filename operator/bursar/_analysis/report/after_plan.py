"""The cluster as a plan would leave it."""

from bursar._consolidation.plan import Plan
from bursar.framework import CPU, Cluster


def spot_share(plan: Plan, cluster: Cluster) -> float:
    """Of the requested CPU, without that of DaemonSets."""
    spot = {name for name, node in plan.with_launches(cluster.nodes).items() if node.is_spot}
    moved = {move.pod.key: move.to for move in plan.moves}
    pods = [pod for pod in cluster.pods.values() if not pod.is_daemon]
    on_spot = sum(pod.requests.get(CPU, 0) for pod in pods if moved.get(pod.key, pod.node) in spot)
    return on_spot / max(sum(pod.requests.get(CPU, 0) for pod in pods), 1)
