"""The room that nominated pods hold against a pod: only those of the same or a higher priority hold any."""

import numpy as np

from bursar._cluster.cluster import Cluster, Index
from bursar._cluster.columns import Amounts
from bursar._cluster.pod import Pod
from bursar._cluster.quantity import PODS
from bursar._cluster.types import Ints


class _ByPriority(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.requested: dict[int, Amounts] = {}

    def count_pod(self, pod: Pod, row: int, step: int) -> None:
        if pod.uid in self.cluster.nominees:
            if pod.priority not in self.requested:
                self.requested[pod.priority] = Amounts(self.cluster.size)
            self.requested[pod.priority].add(row, (*pod.requests.items(), (PODS, 1)), step)
            if step < 0 and not self.requested[pod.priority][PODS].any():
                del self.requested[pod.priority]

    def grow(self, size: int) -> None:
        for amounts in self.requested.values():
            amounts.grow(size)


def outranked(pod: Pod, cluster: Cluster, resource: str) -> Ints:
    """On each node, the requests of the nominated pods that have a lower priority than this one."""
    total = np.zeros(cluster.size, np.int64)
    for priority, amounts in cluster.index(_ByPriority).requested.items():
        if priority < pod.priority:
            total += amounts[resource]
    return total


def free_for(pod: Pod, cluster: Cluster, resource: str) -> Ints:
    """What each node has free for this pod, which may take the room of nominated pods of lower priority."""
    free = cluster.free(resource)
    return free + outranked(pod, cluster, resource) if cluster.nominees else free
