"""Which PodDisruptionBudgets cover a pod."""

from collections.abc import Iterable, Iterator

from bursar._cluster.objects import object_key
from bursar._cluster.selectors import Selector, SelectorIndex
from bursar._cluster.types import Json
from bursar.framework import Cluster, Index, Pod

_KIND = "PodDisruptionBudget"


class Budgets(Index):
    """As preemption sees them: unlike eviction, it lets an empty selector match nothing."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.revision = 0
        self._by_namespace: dict[str, SelectorIndex[str]] = {}

    def count_object(self, kind: str, raw: Json, step: int) -> None:
        if kind == _KIND:
            self.revision += 1
            namespace, selector = raw["metadata"]["namespace"], Selector.parse(raw["spec"].get("selector"))
            budgets = self._by_namespace.setdefault(namespace, SelectorIndex())
            if step > 0 and selector:
                budgets.add(object_key(raw), selector)
            else:
                budgets.discard(object_key(raw))
            if not budgets:
                del self._by_namespace[namespace]

    def violating(self, pods: Iterable[Pod]) -> Iterator[Pod]:
        """Those whose removal would break a budget, were they all removed in this order."""
        left: dict[str, int] = {}
        for pod in pods:
            budgets = self._by_namespace.get(pod.namespace)
            violates = False
            for key in budgets.matching(pod.labels) if budgets and pod.labels else ():
                status = self.cluster.objects[_KIND][key].get("status") or {}
                if pod.name not in (status.get("disruptedPods") or ()):
                    left[key] = left.get(key, status.get("disruptionsAllowed", 0)) - 1
                    violates |= left[key] < 0
            if violates:
                yield pod
