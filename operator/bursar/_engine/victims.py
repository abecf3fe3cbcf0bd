"""The fewest and least important pods whose removal makes room on one node."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from bursar._cluster.quantity import PODS
from bursar._engine.budgets import Budgets
from bursar._engine.decision import judge
from bursar._plugins.node_resources_fit import shortage
from bursar.framework import Cluster, Filter, Pod

Objections = Mapping[Filter[Any], tuple[str, ...]]
"""Filters to try again as pods are removed from a node, each with its reasons for refusing that node now."""


class Candidate(NamedTuple):
    node: str
    victims: tuple[Pod, ...]
    """The most important first."""
    violations: int
    """How many of them a PodDisruptionBudget would rather keep."""

    def harm(self) -> tuple[float, ...]:
        """kube-scheduler's criteria, in its order. Less is better."""
        first = self.victims[0]
        total = sum(victim.spec.priority + 2**31 for victim in self.victims)
        return self.violations, first.spec.priority, total, len(self.victims), -(first.started or math.inf)


class Hopeless(NamedTuple):
    reasons: tuple[str, ...]


NO_VICTIMS = Hopeless(("No preemption victims found for incoming pod",))


def _importance(pod: Pod) -> tuple[int, float, str]:
    return -pod.spec.priority, pod.started or math.inf, pod.name


def select_victims(
    pod: Pod, cluster: Cluster, row: int, needs: Mapping[str, int], contested: Objections
) -> Candidate | Hopeless:
    """Removes all pods of lower priority, then reprieves as many as it can.

    Room is plain arithmetic on `needs`. The `contested` filters are slower, and run only for pods that they mind.
    """
    node, priority = cluster.node_at(row).name, pod.priority
    lower = sorted((other for other in cluster.pods_on(node) if other.spec.priority < priority), key=_importance)
    takes = {other: [1 if name == PODS else other.spec.requests.get(name, 0) for name in needs] for other in lower}
    spare = [cluster.allocatable[name].item(row) - cluster.requested[name].item(row) - needs[name] for name in needs]
    spare = [sum(column) for column in zip(spare, *takes.values(), strict=True)]
    if min(spare, default=0) < 0:
        return Hopeless(tuple(shortage(name) for name, left in zip(needs, spare, strict=True) if left < 0))

    filters, minded = list(contested), set[Pod]()
    for plugin, reasons in contested.items():
        in_the_way = [other for other in lower if plugin.minds(pod, other, cluster)]
        if reasons and not in_the_way:
            return Hopeless(reasons)
        minded.update(in_the_way)
    with cluster.without(minded) if filters else contextlib.nullcontext():
        if filters and (reasons := _objections(filters, pod, cluster, node)):
            return Hopeless(reasons)
        violating = list(cluster.index(Budgets).violating(lower))
        victims = []
        for other in dict.fromkeys(violating + lower):
            after = [left - taken for left, taken in zip(spare, takes[other], strict=True)]
            if min(after, default=0) >= 0 and (other not in minded or _reprieve(other, filters, pod, cluster)):
                spare = after
            else:
                victims.append(other)
    if not victims:
        return NO_VICTIMS
    return Candidate(node, tuple(sorted(victims, key=_importance)), len(set(violating).intersection(victims)))


def _objections(filters: list[Filter[Any]], pod: Pod, cluster: Cluster, node: str) -> tuple[str, ...]:
    return tuple(judge(filters, pod, cluster, cluster.named([node])).reason_counts())


def _reprieve(other: Pod, filters: list[Filter[Any]], pod: Pod, cluster: Cluster) -> bool:
    cluster.put_pod(other)
    if _objections(filters, pod, cluster, other.node):
        cluster.drop_pod(other.uid)
        return False
    return True
