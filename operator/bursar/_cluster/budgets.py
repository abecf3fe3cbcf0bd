"""Which PodDisruptionBudgets cover a pod."""

import enum
from collections.abc import Iterable, Iterator

from bursar._cluster.cluster import Cluster, Index
from bursar._cluster.objects import object_key
from bursar._cluster.pod import Pod
from bursar._cluster.selectors import Selector, SelectorIndex
from bursar._cluster.types import Json

_KIND = "PodDisruptionBudget"


class EmptySelector(enum.Enum):
    """Kubernetes reads a budget's `selector: {}` in two ways."""

    COVERS_NAMESPACE = enum.auto()
    """As the Eviction API does."""
    COVERS_NOTHING = enum.auto()
    """As kube-scheduler's preemption does. It also takes a pod with no labels to have no budget."""


class Budgets(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.revision = 0
        self._by_namespace: dict[str, SelectorIndex[tuple[str, Selector]]] = {}

    def count_object(self, kind: str, raw: Json, step: int) -> None:
        if kind == _KIND:
            self.revision += 1
            namespace, selector = raw["metadata"]["namespace"], Selector.parse(raw["spec"].get("selector"))
            budgets = self._by_namespace.setdefault(namespace, SelectorIndex())
            if step > 0:
                budgets.add((object_key(raw), selector), selector)
            else:
                budgets.discard((object_key(raw), selector))
            if not budgets:
                del self._by_namespace[namespace]

    def covering(self, pod: Pod, empty: EmptySelector) -> dict[str, Json]:
        """The status of each of the pod's budgets, by `namespace/name`."""
        budgets = self._by_namespace.get(pod.namespace)
        return {
            key: self.cluster.objects[_KIND][key].get("status") or {}
            for key, selector in (budgets.matching(pod.labels) if budgets else ())
            if empty is EmptySelector.COVERS_NAMESPACE or (selector and pod.labels)
        }

    def selectors(self, pod: Pod) -> list[Selector]:
        """Those of the pod's budgets."""
        budgets = self._by_namespace.get(pod.namespace)
        return [selector for _, selector in budgets.matching(pod.labels)] if budgets else []

    def violating(self, pods: Iterable[Pod]) -> Iterator[Pod]:
        """Those whose preemption would break a budget, were they all removed in this order."""
        left: dict[str, int] = {}
        for pod in pods if self._by_namespace else ():
            violates = False
            for key, status in self.covering(pod, EmptySelector.COVERS_NOTHING).items():
                if pod.name not in (status.get("disruptedPods") or ()):
                    left[key] = left.get(key, int(status.get("disruptionsAllowed", 0))) - 1
                    violates |= left[key] < 0
            if violates:
                yield pod
