"""How nominated pods count for another pod's filters: as in kube-scheduler, a node must pass with them and without."""

import contextlib
from collections.abc import Sequence
from typing import Any

from bursar._engine.filtering import Verdict, blaming, run_filters
from bursar.framework import Cluster, Filter, Mask, Pod


def outranked_nominees_gone(pod: Pod, cluster: Cluster) -> contextlib.AbstractContextManager[None]:
    """A nomination holds room against pods of the same or lower priority, but not against its own pod."""
    if not cluster.nominees:
        return contextlib.nullcontext()
    priority, uid = pod.priority, pod.uid
    return cluster.without([n for n in cluster.nominees.values() if n.spec.priority < priority or n.uid == uid])


def filter_nodes(filters: Sequence[Filter[Any]], pod: Pod, cluster: Cluster, nodes: Mask) -> Verdict:
    """Runs the filters. Those that may need another pod run twice, because a nominated pod may never arrive."""
    verdict = run_filters(filters, pod, cluster, nodes)
    if cluster.nominees and (again := needing_other_pods(filters, pod, cluster)) and verdict.feasible.any():
        with cluster.without(n for n in cluster.nominees.values() if any(f.minds(pod, n, cluster) for f in again)):
            for plugin, refusals in run_filters(again, pod, cluster, verdict.feasible.copy()).refusals.items():
                for refusal in refusals:
                    verdict.refuse(plugin, refusal)
    return verdict


def needing_other_pods(filters: Sequence[Filter[Any]], pod: Pod, cluster: Cluster) -> list[Filter[Any]]:
    needing = []
    for plugin in filters:
        with blaming(plugin):
            if plugin.needs_other_pods(pod, cluster):
                needing.append(plugin)
    return needing
