"""Carries a packing out on the cluster, pod by pod, under each pod's own policy."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from bursar._consolidation.old_replacement.kinds import Kinds
from bursar._consolidation.old_replacement.plan import Launch, Move, MoveRules
from bursar._consolidation.old_replacement.repacking import Kind, Packing
from bursar._engine.decision import decide
from bursar._engine.reservation import reserve
from bursar._nodegroups.groups import NodeGroup
from bursar.framework import Cluster, Ints, Mask, Pod, Unschedulable


class Trial:
    """Use it in a transaction. Where the filters refuse a pod, its Kind is corrected for the next packing."""

    def __init__(self, cluster: Cluster, kinds: Kinds, rules: MoveRules) -> None:
        self._cluster, self._kinds, self._rules = cluster, kinds, rules
        self.launches: list[Launch] = []
        self.moves: list[Move] = []
        self._homes: defaultdict[Kind, list[str]] = defaultdict(list)
        self._group_of: dict[str, int] = {}
        self._placed: Counter[tuple[Kind, str]] = Counter()

    def launch(self, packing: Packing, groups: Sequence[NodeGroup], idle_rows: Ints, names: Iterator[str]) -> None:
        cluster = self._cluster
        for kind, rows, counts in packing.onto_rows:
            self._homes[kind] += [cluster.node_at(row).name for row in np.repeat(rows, counts.astype(np.intp)).tolist()]
        for offer, held in packing.onto_offers:
            if offer < len(groups):
                name = groups[offer].add_node(cluster, next(names)).name
                self.launches.append(Launch(name, groups[offer]))
                self._group_of[name] = offer
            else:
                name = cluster.node_at(idle_rows[offer - len(groups)]).name
            for kind, count in held.items():
                self._homes[kind] += [name] * count

    def move(self, pods: Sequence[Pod], staying: Sequence[str]) -> bool:
        """True if every pod found a place: the planned one or, failing that, on a node that is `staying` or planned."""
        others = self._cluster.named([*staying, *(name for names in self._homes.values() for name in names)])
        # A pod that must be near another goes after it.
        ordered = sorted(pods, key=lambda pod: any(t.weight is None and not t.anti for t in pod.spec.pod_terms))
        refused = [pod for pod in ordered if not self._move(pod, others)]
        return not refused

    def _move(self, pod: Pod, others: Mask) -> bool:
        cluster, kind, profile = self._cluster, self._kinds.of(pod), self._rules.profiles[pod.spec.scheduler_name]
        planned = self._homes[kind].pop()
        cluster.drop_pod(pod.uid)
        replacement = self._rules.replacement_of(pod, cluster)
        allowed = self._rules.destinations(replacement, pod.node, cluster)
        home = decide(profile, replacement, cluster, among=allowed & cluster.named([planned])).node
        if home is None:
            self._correct(kind, planned)
            home = decide(profile, replacement, cluster, among=allowed & others).node
        if home is not None:
            with contextlib.suppress(Unschedulable):
                reserve(profile, replacement, home, cluster)
                self.moves.append(Move(pod, home.name))
                self._placed[kind, home.name] += 1
                return True
        return False

    def _correct(self, kind: Kind, refusing: str) -> None:
        if held := self._placed[kind, refusing]:
            kind.per_node = min(kind.per_node, held)
        elif refusing in self._group_of:
            kind.groups[self._group_of[refusing]] = False
        elif (row := self._cluster.row_of[refusing]) < len(kind.rows):
            kind.rows[row] = False
