"""Kubernetes' default spread on its own, so that it can weigh less than a spread that someone asked for."""

from bursar._plugins import pod_topology_spread as spread
from bursar.framework import Args, Cluster, Mask, Pod, Score, Scores


class ReplicaSpread(Score[Args]):
    """Spreads a workload's replicas over nodes and zones when they have no spread constraints of their own."""

    def __init__(self, args: Args) -> None:
        super().__init__(args)
        self._system_spread = spread.PodTopologySpread(spread.PodTopologySpreadArgs.model_validate({}))

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Scores | None:
        return None if pod.spec.spread else self._system_spread.score(pod, cluster, feasible)
