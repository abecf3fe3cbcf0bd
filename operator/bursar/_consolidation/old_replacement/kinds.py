"""Sorts the pods that might move into kinds, and asks the filters once for each kind where it may go."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from bursar._consolidation.old_replacement.plan import MoveRules
from bursar._consolidation.old_replacement.repacking import Kind
from bursar._engine.nominated import filter_nodes
from bursar._nodegroups.groups import NodeGroup
from bursar._nodegroups.packing import Resources, size_of
from bursar.framework import ZONE, Cluster, Pod


class Kinds:
    def __init__(self, cluster: Cluster, groups: Sequence[NodeGroup], rules: MoveRules, resources: Resources) -> None:
        self._cluster, self._groups, self._rules, self._resources = cluster, groups, rules, resources
        self.known: dict[Hashable, Kind] = {}
        self.on_row: dict[int, Counter[Kind]] = {}

    def of(self, pod: Pod) -> Kind:
        return self.known[self._key(pod)]

    def learn(self, pods_by_row: Mapping[int, Sequence[Pod]]) -> None:
        new = {row: pods for row, pods in pods_by_row.items() if row not in self.on_row}
        if unknown := {key: pod for pods in new.values() for pod in pods if (key := self._key(pod)) not in self.known}:
            self._ask_filters(unknown.items())
        self.on_row |= {row: Counter(map(self.of, pods)) for row, pods in new.items()}

    def _key(self, pod: Pod) -> Hashable:
        """Where a replica may go depends on the zone and the capacity type that it leaves."""
        node = self._cluster.nodes[pod.node]
        return pod.spec, pod.owner or pod.uid, node.labels.get(ZONE), node.is_spot

    def _ask_filters(self, pods: Iterable[tuple[Hashable, Pod]]) -> None:
        cluster, rules = self._cluster, self._rules
        names = [f"template/{number}" for number in range(len(self._groups))]
        with cluster.transaction():
            for name, group in zip(names, self._groups, strict=True):
                group.add_node(cluster, name)
            templates = np.array([cluster.row_of[name] for name in names], np.intp)
            not_running = ~cluster.present | cluster.named(names)
            for key, pod in pods:
                with cluster.without([pod]):
                    replacement, profile = rules.replacement_of(pod, cluster), rules.profiles[pod.spec.scheduler_name]
                    among = cluster.present & rules.destinations(replacement, pod.node, cluster)
                    feasible = filter_nodes(profile.filters, replacement, cluster, among).feasible
                (request,) = self._resources.requests([replacement])
                self.known[key] = Kind(request, size_of(replacement), feasible[templates], feasible | not_running)
