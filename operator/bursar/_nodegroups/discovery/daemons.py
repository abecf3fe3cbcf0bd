"""What DaemonSets will request on a node that does not exist yet."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bursar._errors import BursarError
from bursar._nodegroups.demand import allowed_nodes
from bursar._nodegroups.groups import NodeGroup, templates_of
from bursar.framework import PODS, Cluster, Index, Mask, Pod, Requests, Spec, matching_selector, untolerated


class _DaemonPods(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.by_owner: dict[str, dict[str, Pod]] = {}

    def count_pod(self, pod: Pod, row: int, step: int) -> None:
        if pod.is_daemon:
            owner = _owner(pod)
            if step > 0:
                self.by_owner.setdefault(owner, {})[pod.uid] = pod
            elif self.by_owner[owner].pop(pod.uid) and not self.by_owner[owner]:
                del self.by_owner[owner]


def _owner(pod: Pod) -> str:
    """A static pod is named after its manifest and its node."""
    is_static = pod.owner is None or pod.owner.kind != "DaemonSet"
    return f"{pod.namespace}/{pod.name.removesuffix(pod.node) if is_static or not pod.owner else pod.owner.name}"


def overheads(groups: Sequence[NodeGroup], cluster: Cluster) -> list[Mapping[str, int]]:
    totals: list[Counter[str]] = [Counter() for _ in groups]
    for requests, rows in _daemons(groups, cluster):
        for row in np.flatnonzero(rows[: len(groups)]).tolist():
            totals[row].update({**requests, PODS: 1})
    return [dict(each) for each in totals]


def _daemons(groups: Sequence[NodeGroup], cluster: Cluster) -> Iterator[tuple[Requests, Mask]]:
    """Each one's requests, and the groups that it runs on."""
    templates, daemon_sets = templates_of(groups), cluster.objects["DaemonSet"]
    for raw in daemon_sets.values():
        with contextlib.suppress(BursarError, LookupError, TypeError, AttributeError):
            spec = Spec.parse(raw["spec"]["template"]["spec"], {}, raw["metadata"]["namespace"])
            yield spec.requests, allowed_nodes(spec, templates)
    for owner, pods in cluster.index(_DaemonPods).by_owner.items():
        if owner not in daemon_sets:
            yield _from_pods(list(pods.values()), groups, templates, cluster)


def _from_pods(
    pods: Sequence[Pod], groups: Sequence[NodeGroup], templates: Cluster, cluster: Cluster
) -> tuple[Requests, Mask]:
    """A DaemonSet's pod has lost the node affinity of its template, so it must be seen on most nodes that admit it."""
    spec, nodes = pods[0].spec, {pod.node for pod in pods}

    def admitting(of: Cluster) -> Mask:
        return matching_selector(of, spec.node_rules.selector) & ~untolerated(of, spec).astype(np.bool_)

    rows = admitting(templates) & (2 * len(nodes) >= np.count_nonzero(admitting(cluster)))
    for row, group in enumerate(groups):
        if group.nodes:
            rows[row] = not nodes.isdisjoint(group.nodes)
    return spec.requests, rows
