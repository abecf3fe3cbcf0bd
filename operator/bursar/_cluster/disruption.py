"""What cluster-autoscaler and Karpenter make of a node: whether they could remove it, and what keeps it."""

import enum

import numpy as np

from bursar._cluster.cluster import Cluster, Index
from bursar._cluster.columns import Amounts
from bursar._cluster.node import Node
from bursar._cluster.pod import Pod
from bursar._cluster.quantity import PODS
from bursar._cluster.types import Floats, Mask

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_REMOVAL_TAINTS = ("DeletionCandidateOfClusterAutoscaler", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
_EXPENDABLE_BELOW = -10


class Hold(enum.IntEnum):
    """How firmly something keeps a node from being removed."""

    NONE = 0
    IMPLIED = 1
    """No controller, or local storage: cluster-autoscaler will not evict the pod, though Karpenter will."""
    DECLARED = 2
    """An annotation says so."""


def hold_of(pod: Pod) -> Hold:
    evictable = pod.annotations.get(SAFE_TO_EVICT)
    if evictable == "false" or pod.annotations.get(DO_NOT_DISRUPT) == "true":
        return Hold.DECLARED
    return Hold.IMPLIED if evictable != "true" and (has_local_storage(pod) or pod.owner is None) else Hold.NONE


def has_local_storage(pod: Pod) -> bool:
    return any(
        "hostPath" in v or ("emptyDir" in v and v["emptyDir"].get("medium") != "Memory") for v in pod.spec.volumes
    )


def is_protected(node: Node) -> bool:
    """Whether an annotation tells the autoscalers to keep it."""
    return "true" in (node.annotations.get(SCALE_DOWN_DISABLED), node.annotations.get(DO_NOT_DISRUPT))


def about_to_be_removed(cluster: Cluster) -> Mask | None:
    def find() -> Mask | None:
        marked = cluster.taints.map(lambda taints: any(taint.key in _REMOVAL_TAINTS for taint in taints or ()))
        return marked if marked.any() else None

    return cluster.memo(about_to_be_removed, find)


class Occupancy(Index):
    """Each node as an autoscaler sees it: the room that its own daemons leave, and the pods that need that room."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.used, self._room = Amounts(cluster.size), Amounts(cluster.size)
        self._per_unit: dict[str, Floats] = {}
        self.hold = np.zeros(cluster.size, np.intp)
        """The firmest Hold on each node."""
        self._holders = np.zeros((cluster.size, len(Hold)), np.int32)

    def per_unit(self, resource: str) -> Floats:
        """The share of each node's room that one unit takes; 0 where there is none."""
        if resource not in self._room:
            return np.zeros(self.cluster.size)
        if resource not in self._per_unit:
            room = self._room[resource]
            self._per_unit[resource] = (room > 0) / np.maximum(room, 1)
        return self._per_unit[resource]

    def count_node(self, node: Node, row: int, step: int) -> None:
        self._room.add(row, node.allocatable.items(), step)
        self._per_unit.clear()
        if is_protected(node):
            self._count_hold(Hold.DECLARED, row, step)

    def count_pod(self, pod: Pod, row: int, step: int) -> None:
        amounts = (*pod.requests.items(), (PODS, 1))
        if pod.is_daemon:
            self._room.add(row, amounts, -step)
            self._per_unit.clear()
        elif not pod.deleting and pod.priority >= _EXPENDABLE_BELOW:
            self.used.add(row, amounts, step)
            if hold := hold_of(pod):
                self._count_hold(hold, row, step)

    def _count_hold(self, hold: Hold, row: int, step: int) -> None:
        self._holders[row, int(hold)] += step  # numpy is slow to take an enum for a number.
        _, implied, declared = self._holders[row].tolist()
        self.hold[row] = int(Hold.DECLARED if declared else Hold.IMPLIED if implied else Hold.NONE)
