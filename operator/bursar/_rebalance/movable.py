"""Which nodes and pods a rebalance must leave alone, and why."""

from collections.abc import Mapping

from bursar._cluster.disruption import (
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
    SCALE_DOWN_DISABLED,
    about_to_be_removed,
    has_local_storage,
)
from bursar._cluster.objects import GANG_LABEL, object_key
from bursar._cluster.selectors import Selector, SelectorIndex
from bursar._cluster.types import Json
from bursar._engine.profile import Profile
from bursar.framework import Cluster, Index, Node, Pod

_BUDGET = "PodDisruptionBudget"


def tenants(node: str, cluster: Cluster) -> list[Pod]:
    """The pods that would need a new home if the node went."""
    return [pod for pod in cluster.pods_on(node) if not pod.is_daemon and not pod.deleting]


def why_node_stays(node: Node, cluster: Cluster) -> str:
    for annotation in (SCALE_DOWN_DISABLED, DO_NOT_DISRUPT):
        if node.annotations.get(annotation) == "true":
            return f"it is annotated {annotation}"
    if node.unschedulable:
        return "it is cordoned"
    leaving = about_to_be_removed(cluster)
    return "an autoscaler is removing it" if leaving is not None and leaving[cluster.row_of[node.name]] else ""


def why_pod_stays(pod: Pod, cluster: Cluster, profiles: Mapping[str, Profile]) -> str:
    """Completes "the pod ...". Empty for a pod that may be moved, its budget permitting."""
    profile, evictable = profiles.get(pod.spec.scheduler_name), pod.annotations.get(SAFE_TO_EVICT)
    budgets = cluster.index(_Budgets).covering(pod)
    if pod.uid in cluster.nominees:
        return "is about to be placed there"
    if profile is None:
        return f"is scheduled by {pod.spec.scheduler_name}"
    if evictable == "false":
        return f"is annotated {SAFE_TO_EVICT}: false"
    if pod.annotations.get(DO_NOT_DISRUPT) == "true":
        return f"is annotated {DO_NOT_DISRUPT}"
    if pod.owner is None:
        return "has no controller"
    if has_local_storage(pod) or any("ephemeral" in volume for volume in pod.spec.volumes):
        return "has local storage"
    if len(budgets) > 1:
        return "is under several disruption budgets, so Kubernetes refuses to evict it"
    if profile.extenders_for(pod):
        return "needs an extender, whose answer cannot be foreseen"
    if evictable != "true" and pod.labels.get(GANG_LABEL):
        return "is in a gang"
    if evictable != "true" and pod.namespace == "kube-system" and not budgets:
        return "is in kube-system and has no disruption budget"
    return ""


def spent_budget(pod: Pod, cluster: Cluster) -> str:
    """One disruption is enough, since pods move one at a time and each move waits for the budget to recover."""
    for key in cluster.index(_Budgets).covering(pod):
        if (cluster.objects[_BUDGET][key].get("status") or {}).get("disruptionsAllowed", 0) < 1:
            return f"is under the disruption budget {key}, which allows no eviction"
    return ""


class _Budgets(Index):
    """As eviction sees them: unlike preemption, it lets an empty selector match the whole namespace."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._by_namespace: dict[str, SelectorIndex[str]] = {}

    def count_object(self, kind: str, raw: Json, step: int) -> None:
        if kind == _BUDGET:
            budgets = self._by_namespace.setdefault(raw["metadata"]["namespace"], SelectorIndex())
            if step > 0:
                budgets.add(object_key(raw), Selector.parse(raw["spec"].get("selector")))
            else:
                budgets.discard(object_key(raw))

    def covering(self, pod: Pod) -> list[str]:
        budgets = self._by_namespace.get(pod.namespace)
        return list(budgets.matching(pod.labels)) if budgets else []
