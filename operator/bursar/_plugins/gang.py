"""All or nothing: who belongs to a gang, and how many of them must have room."""

from typing import NamedTuple

from pydantic import Field

from bursar._cluster.cluster import Index
from bursar.framework import Args, Cluster, Node, Permit, Pod, Unschedulable

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
SIZE_ANNOTATION = "bursar.dev/gang-size"
_LARGEST = 100_000


class GangArgs(Args):
    hold_seconds: int = Field(
        60,
        ge=0,
        le=3600,
        description="How long a gang that younger pods have overtaken may hold room as it comes free, unless its "
        "PodGroup has scheduleTimeoutSeconds. 0 turns holding off.",
    )


class Group(NamedTuple):
    key: str
    """`namespace/name`."""
    size: int
    hold_seconds: float


def group_key(pod: Pod) -> str:
    """Empty for a pod that is in no gang."""
    name = pod.labels.get(GROUP_LABEL)
    return f"{pod.namespace}/{name}" if name else ""


def placed_members(key: str, cluster: Cluster) -> int:
    """Bound or reserved, and not terminating."""
    uids = cluster.index(_Members).by_group.get(key, set())
    return len(uids) - len(cluster.nominees.keys() & uids)


class Gang(Permit[GangArgs]):
    """Binds no member of a pod group until enough of them have room."""

    def group_of(self, pod: Pod, cluster: Cluster) -> Group:
        """For a pod with the label. A PodGroup wins over the annotation."""
        key, hold = group_key(pod), self.args.hold_seconds
        if raw := cluster.objects["PodGroup"].get(key):
            spec = raw.get("spec") or {}
            size, timeout = spec.get("minMember") or 1, spec.get("scheduleTimeoutSeconds") or hold
            if not isinstance(size, int) or not isinstance(timeout, int):
                raise Unschedulable(f"the PodGroup {key} needs whole numbers for minMember and scheduleTimeoutSeconds")
            return Group(key, size, min(timeout, 3600) if hold else 0)
        if SIZE_ANNOTATION not in pod.annotations:
            raise Unschedulable(f"the PodGroup {key} does not exist, and the pod has no annotation {SIZE_ANNOTATION}")
        text = pod.annotations[SIZE_ANNOTATION].strip()
        if not text.isdecimal() or not 1 <= int(text) <= _LARGEST:
            raise Unschedulable(f"{SIZE_ANNOTATION} must be a whole number from 1 to {_LARGEST}, not {text[:32]!r}")
        return Group(key, int(text), hold)

    def permit(self, pod: Pod, node: Node, cluster: Cluster) -> None:
        """Nothing waits here: the scheduler reserves a gang's members in one step, or none of them."""


class _Members(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.by_group: dict[str, set[str]] = {}

    def count_pod(self, pod: Pod, row: int, step: int) -> None:
        if (key := group_key(pod)) and not pod.deleting:
            members = self.by_group.setdefault(key, set())
            (members.add if step > 0 else members.remove)(pod.uid)
            if not members:
                del self.by_group[key]
