"""May this pod move, and may this node go? The score, the rebalancer, the simulator and the report all ask here.

The annotations are read as cluster-autoscaler and Karpenter read them.
"""

import enum
import math
from typing import NamedTuple

import numpy as np

from bursar._api.base import seconds
from bursar._cluster.budgets import Budgets, EmptySelector
from bursar._cluster.cluster import Cluster, Index
from bursar._cluster.columns import Amounts
from bursar._cluster.node import Node, Taint
from bursar._cluster.pod import PREFER_NO_EVICTION, Pod
from bursar._cluster.quantity import PODS
from bursar._cluster.types import Floats, Mask

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
EMPTIED = Taint("bursar.dev/emptied", "", "PreferNoSchedule")
"""On a node that a rebalance has emptied, while it waits for an autoscaler to remove it."""

_SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_REMOVAL_TAINTS = (
    "DeletionCandidateOfClusterAutoscaler",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    EMPTIED.key,
)
_EXPENDABLE_BELOW = -10


class Hold(enum.IntEnum):
    """How firmly something keeps a node from being removed."""

    NONE = 0
    IMPLIED = 1
    """No controller, or local storage: cluster-autoscaler will not evict the pod, though Karpenter will."""
    DECLARED = 2
    """An annotation says so."""


class _Pin(NamedTuple):
    hold: Hold
    reason: str


_UNPINNED = _Pin(Hold.NONE, "")


def is_safe_to_evict(pod: Pod) -> bool:
    return pod.annotations.get(SAFE_TO_EVICT) == "true"


def hold_of(pod: Pod, now: float = math.inf) -> Hold:
    """Without a time, a protection that runs out does not count."""
    return _pin(pod, now).hold


def _pin(pod: Pod, now: float) -> _Pin:
    evictable = pod.annotations.get(SAFE_TO_EVICT)
    if evictable in ("false", "on-completion"):
        return _Pin(Hold.DECLARED, f"is annotated {SAFE_TO_EVICT}: {evictable}")
    if DO_NOT_DISRUPT in pod.annotations and _is_protected_at(pod, now):
        return _Pin(Hold.DECLARED, f"is annotated {DO_NOT_DISRUPT}: {pod.annotations[DO_NOT_DISRUPT]}")
    if evictable == "true":
        return _UNPINNED
    if pod.owner is None:
        return _Pin(Hold.IMPLIED, "has no controller")
    if pod.spec.volumes and (volume := _local_volume(pod)) is not None:
        return _Pin(Hold.IMPLIED, f"has local storage (the volume {volume})")
    return _UNPINNED


def _is_protected_at(pod: Pod, now: float) -> bool:
    value = pod.annotations[DO_NOT_DISRUPT]
    try:
        length = seconds(value)
    except ValueError:
        return value == "true"
    return length > 0 and now < (pod.started or now) + length


def _local_volume(pod: Pod) -> str | None:
    """The name of one whose data would be lost with the pod."""
    expendable = pod.annotations.get(_SAFE_VOLUMES, "").split(",")
    for volume in pod.spec.volumes:
        on_disk = "emptyDir" in volume and volume["emptyDir"].get("medium") != "Memory"
        if (on_disk or "hostPath" in volume or "ephemeral" in volume) and volume["name"] not in expendable:
            return str(volume["name"])
    return None


def evictable_pods(node: str, cluster: Cluster) -> list[Pod]:
    """The pods that would need another node if this one went."""
    return [pod for pod in cluster.pods_on(node) if not pod.is_daemon and not pod.deleting]


def why_pinned(pod: Pod, cluster: Cluster, *, budget_may_recover: bool = False) -> str:
    """Completes "the pod ...". Empty if nothing forbids giving the pod another node."""
    if reason := _pin(pod, cluster.now).reason:
        return reason
    if pod.owner is None:  # Even if it is safe to evict, nothing would start it elsewhere.
        return "has no controller"
    budgets = cluster.index(Budgets).covering(pod, EmptySelector.COVERS_NAMESPACE)
    if len(budgets) > 1:
        return "is under several disruption budgets, so Kubernetes refuses to evict it"
    for key, status in budgets.items():
        if not budget_may_recover and status.get("disruptionsAllowed", 0) < 1:
            return f"is under the disruption budget {key}, which allows no eviction"
    if is_safe_to_evict(pod):
        return ""
    if PREFER_NO_EVICTION in pod.annotations:
        return f"is annotated {PREFER_NO_EVICTION}"
    return "is in kube-system and has no disruption budget" if pod.namespace == "kube-system" and not budgets else ""


def why_never_removed(node: Node) -> str:
    """Empty if an autoscaler would remove the node once it is empty."""
    for annotation in (SCALE_DOWN_DISABLED, DO_NOT_DISRUPT):
        if node.annotations.get(annotation) == "true":
            return f"it is annotated {annotation}"
    return "it is a control-plane node" if any(label in node.labels for label in CONTROL_PLANE_LABELS) else ""


def why_node_stays(node: Node) -> str:
    """Empty if emptying the node would take a known amount off the bill."""
    if reason := why_never_removed(node):
        return reason
    if node.is_virtual:
        return "it is a virtual node, whose pods are billed one by one"
    if node.unschedulable:
        return "it is cordoned"
    return "it has no known price" if math.isnan(node.price) else ""


def is_being_removed(taints: tuple[Taint, ...] | None) -> bool:
    return any(taint.key in _REMOVAL_TAINTS for taint in taints or ())


def about_to_be_removed(cluster: Cluster) -> Mask | None:
    def find() -> Mask | None:
        marked = cluster.taints.map(is_being_removed)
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
        if why_never_removed(node):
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
