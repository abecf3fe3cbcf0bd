"""Carries a layout out on the cluster, pod by pod. Only what passes here is planned."""

from collections import Counter
from collections.abc import Sequence

from bursar._cluster.pod import Owner
from bursar._consolidation.draft import Draft
from bursar._consolidation.kinds import Kinds, domain_of
from bursar._consolidation.layout import Layout, groups_holding
from bursar._consolidation.placer import in_order
from bursar._consolidation.plan import Launch, Move
from bursar.framework import Node, Pod


class Trial:
    """Use it in a transaction.

    A pod that its planned node refuses goes to another node, or else to a further new one. So a rule that the packing
    did not know of makes a layout cost more, and does not end it. The pod's Kind is corrected for the next packing.
    """

    def __init__(self, draft: Draft, kinds: Kinds, layout: Layout, emptied: Sequence[Node]) -> None:
        self._draft = draft
        self._cluster = draft.cluster
        self._kinds = kinds
        self._planned = layout
        self._emptied = emptied
        self._placed: Counter[tuple[Owner | None, str]] = Counter()
        self.launches = list(layout.launches)
        self.moves: list[Move] = []
        self.stuck: list[Pod] = []

    @property
    def layout(self) -> Layout:
        """As it came out."""
        return Layout(self.launches, {move.pod: move.to for move in self.moves})

    @property
    def is_as_planned(self) -> bool:
        """Whether it costs what the layout did."""
        homes = {move.to for move in self.moves}
        return self.launches == self._planned.launches and all(launch.name in homes for launch in self.launches)

    def run(self) -> None:
        for name, group in self.launches:
            self._draft.placer.add_node(group, name)
        pods = in_order(self._planned.homes)
        self._draft.drain(self._emptied, pods)
        # The refused go last, so that they take no room that is meant for another.
        refused = [pod for pod in pods if not self._to_planned_node(pod)]
        self.stuck = [pod for pod in refused if not self._to_any_node(pod) and not self._to_new_node(pod)]

    def _to_planned_node(self, pod: Pod) -> bool:
        name = self._planned.homes[pod]
        if self._move(pod, [name]):
            return True
        self._kinds.correct(pod, self._cluster.nodes[name], self._placed[pod.owner, name])
        return False

    def _to_any_node(self, pod: Pod) -> bool:
        in_use = self._draft.destinations()[0].nonzero()[0].tolist()
        names = {self._cluster.node_at(row).name for row in in_use} - {node.name for node in self._emptied}
        return self._move(pod, [*names, *self._planned.homes.values(), *(launch.name for launch in self.launches)])

    def _to_new_node(self, pod: Pod) -> bool:
        taken = {launch.name for launch in self.launches}
        name = next(name for name in self._draft.new_names() if name not in taken)
        holding = groups_holding([pod], self._draft, self._kinds, self._emptied, self.launches)
        # What an empty node refuses now, but not before, it refuses for its zone or its capacity type.
        cheapest = {domain_of(group.template): group for group in reversed(holding)}
        for group in sorted(cheapest.values(), key=lambda group: group.price):
            with self._cluster.transaction() as attempt:
                self._draft.placer.add_node(group, name)
                if self._move(pod, [name]):
                    attempt.commit()
                    self.launches.append(Launch(name, group))
                    return True
        return False

    def _move(self, pod: Pod, names: Sequence[str]) -> bool:
        move = self._draft.placer.move(pod, self._cluster.named(names))
        if move:
            self.moves.append(move)
            self._placed[pod.owner, move.to] += 1
        return move is not None
