"""How nominated pods count for another pod's filters: as in kube-scheduler, a node must pass with them and without."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from bursar._engine.filtering import Verdict, blaming, run_filters
from bursar.framework import Cluster, Filter, Mask, Pod


def own_nomination_gone(pod: Pod, cluster: Cluster) -> contextlib.AbstractContextManager[None]:
    own = cluster.nominees.get(pod.uid)
    return cluster.without([own]) if own else contextlib.nullcontext()


def filter_nodes(filters: Sequence[Filter[Any]], pod: Pod, cluster: Cluster, nodes: Mask) -> Verdict:
    """Runs the filters. A nomination holds room only against pods of the same or a lower priority."""
    verdict = run_filters(filters, pod, cluster, nodes)
    if not cluster.nominees:
        return verdict
    again = needing_other_pods([plugin for plugin in filters if not plugin.ranks_nominees], pod, cluster)
    if in_the_way := _outranked_in_the_way(verdict, again, pod, cluster):
        with cluster.without(in_the_way):
            verdict = run_filters(filters, pod, cluster, nodes)
    if again and verdict.feasible.any():  # A nominated pod may never arrive.
        with cluster.without(_minded(again, pod, cluster.nominees.values(), cluster)):
            for plugin, refusals in run_filters(again, pod, cluster, verdict.feasible.copy()).refusals.items():
                for refusal in refusals:
                    verdict.refuse(plugin, refusal)
    return verdict


def _outranked_in_the_way(verdict: Verdict, needing: list[Filter[Any]], pod: Pod, cluster: Cluster) -> list[Pod]:
    affected = needing + [plugin for plugin in verdict.refusals if not plugin.ranks_nominees]
    lower = (other for other in cluster.nominees.values() if other.spec.priority < pod.spec.priority)
    return _minded(affected, pod, lower, cluster) if affected else []


def _minded(filters: Sequence[Filter[Any]], pod: Pod, others: Iterable[Pod], cluster: Cluster) -> list[Pod]:
    return [other for other in others if any(plugin.minds(pod, other, cluster) for plugin in filters)]


def needing_other_pods(filters: Sequence[Filter[Any]], pod: Pod, cluster: Cluster) -> list[Filter[Any]]:
    needing = []
    for plugin in filters:
        with blaming(plugin):
            if plugin.needs_other_pods(pod, cluster):
                needing.append(plugin)
    return needing
