"""All or nothing: who belongs to a gang, and how many of them must have room."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import Field

from bursar.framework import (
    PODS,
    Args,
    Cluster,
    Index,
    Node,
    Permit,
    Pod,
    QuantityError,
    Unschedulable,
    amount,
    describe,
)

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
SIZE_ANNOTATION = "bursar.dev/gang-size"
_LARGEST = 100_000
_LONGEST_HOLD = 86_400


class GangArgs(Args):
    hold_seconds: int = Field(
        60,
        ge=0,
        le=_LONGEST_HOLD,
        description="How long a gang that younger pods have overtaken may hold room as it comes free, unless its "
        "PodGroup has scheduleTimeoutSeconds. 0 turns holding off.",
    )


class Group(NamedTuple):
    key: str
    """`namespace/name`."""
    size: int
    hold_seconds: float
    min_resources: tuple[tuple[str, int], ...] = ()


def group_key(pod: Pod) -> str:
    """Empty for a pod that is in no gang."""
    name = pod.labels.get(GROUP_LABEL)
    return f"{pod.namespace}/{name}" if name else ""


def placed_members(key: str, cluster: Cluster) -> int:
    """Bound or reserved, and not terminating."""
    uids = cluster.index(_Members).by_group.get(key, set())
    return len(uids) - len(cluster.nominees.keys() & uids)


def lacking_resource(group: Group, pending: Iterable[Pod], cluster: Cluster) -> str:
    """`minResources` matters where it stands for pods that do not exist yet, such as a Spark driver's executors."""
    pods = list(pending) if group.min_resources else []
    for resource, wanted in group.min_resources:
        if sum(1 if resource == PODS else pod.requests.get(resource, 0) for pod in pods) < wanted:
            free = cluster.free(resource)[cluster.present & ~cluster.unschedulable].clip(0).sum(dtype=float)
            if free < wanted:
                return f"needs {describe(resource, wanted)} of {resource} by its minResources, and less is free"
    return ""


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
            try:
                wanted = tuple((name, amount(name, value)) for name, value in (spec.get("minResources") or {}).items())
            except QuantityError as error:
                raise Unschedulable(f"minResources of the PodGroup {key}: {error}") from error
            return Group(key, size, min(timeout, _LONGEST_HOLD) if hold else 0, wanted)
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
