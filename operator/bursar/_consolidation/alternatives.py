"""The other instance types that a launch offers Karpenter. The cloud then picks one that it has plenty of."""

import dataclasses
from collections.abc import Collection, Sequence

from bursar._cluster.blockers import Blocker, Cause
from bursar._cluster.labels import INSTANCE_TYPE
from bursar._cluster.markets import market_of
from bursar._consolidation.draft import Draft
from bursar._consolidation.placer import in_order
from bursar._consolidation.plan import Command, Launch, Move
from bursar._nodegroups.groups import KARPENTER, NodeGroup
from bursar.framework import CPU, Node, Pod

_MOST_TYPES = 60
"""Karpenter asks the cloud for no more."""
_SHARE_OF_SAVING = 0.5
"""A command keeps at least the rest of its saving, whichever types come."""
_MOST_FOR_MIN_VALUES = 2
"""Times the planned price, for a command that is not made to save."""
_NAME = "alternative"


def meet_min_values(
    draft: Draft, launches: Sequence[Launch], moves: Sequence[Move], emptied: Collection[Node]
) -> Blocker | None:
    """For a command that has been carried out on the cluster, just before it is accepted."""
    if not any(group.min_values for _, group in launches):
        return None
    saving = draft.saving(emptied, launches, {move.to for move in moves})
    offering = _Offering(draft, moves, launches, emptied)
    found = {}
    for launch in launches:
        if launch.group.min_values:
            found[launch.name] = offering.choose(launch, saving / len(launches))
            if unmet := _unmet([launch.group, *found[launch.name]]):
                least = launch.group.min_values[unmet[0]]
                reason = f"the NodePool {launch.group.pool} has minValues {least} for {unmet[0]}"
                return Blocker(Cause.NODE_POOL, f"{reason}, and too few types would hold its pods at a price that pays")
    draft.alternatives |= found
    return None


def with_alternatives(draft: Draft) -> list[Command]:
    """The other spot launches get theirs last, since later commands may move more pods to a new node."""
    wanting = [
        (launch, command.saving / len(command.launches))
        for command in draft.commands
        for launch in command.launches
        if launch.group.template.is_spot and launch.name not in draft.alternatives
    ]
    if wanting:
        offering = _Offering(draft, [move for command in draft.commands for move in command.moves])
        draft.alternatives |= {launch.name: offering.choose(launch, saving) for launch, saving in wanting}
    return [
        dataclasses.replace(each, alternatives={name: draft.alternatives.get(name, []) for name, _ in each.launches})
        for each in draft.commands
    ]


class _Offering:
    """Each limit must hold whichever types come, so an offer counts against it as a launch does."""

    def __init__(
        self, draft: Draft, moves: Sequence[Move], pending: Sequence[Launch] = (), emptied: Collection[Node] = ()
    ) -> None:
        self._draft = draft
        self._moves = moves
        self._margin = draft.problem.settings.spot.price_margin_percent / 100
        self._holdings = draft.spot.holdings.after(emptied, (group.template for _, group in pending))
        self._groups = draft.groups
        self._spend_left = draft.spend_left - sum(group.price for _, group in pending)
        for _, group in pending:
            self._groups = [each.after_launch(group) for each in self._groups]
        planned = {name: group for command in draft.commands for name, group in command.launches}
        for name, offered in draft.alternatives.items():
            self._count(planned[name], offered)

    def choose(self, launch: Launch, saving: float) -> list[NodeGroup]:
        """The cheapest first. `saving` is this launch's part of its command's."""
        planned = launch.group
        if not (siblings := self._siblings(planned)):
            return []
        most = saving * _SHARE_OF_SAVING if saving > 0 else planned.price * (_MOST_FOR_MIN_VALUES - 1)
        pods = in_order(move.pod for move in self._moves if move.to == launch.name)
        full = self._holdings.full()
        offered = [planned]
        for group in siblings:
            extra = round(group.price - planned.price, 9)
            if extra > min(most, self._spend_left) or len(offered) == _MOST_TYPES:
                break
            is_close = planned.template.is_spot and extra <= round(planned.price * self._margin, 9)
            is_wanted = is_close or len(_unmet([*offered, group])) < len(_unmet(offered))
            if is_wanted and market_of(group.template) not in full and self._holds(group, launch.name, pods):
                offered.append(group)
        self._count(planned, offered[1:])
        return offered[1:]

    def _siblings(self, planned: NodeGroup) -> list[NodeGroup]:
        """Those that differ only in their type."""
        if planned.autoscaler != KARPENTER or INSTANCE_TYPE not in planned.selector:
            return []
        # On demand the cheapest type comes, and a commitment may be why the plan chose another.
        least = 0 if planned.template.is_spot else planned.price
        place = _place(planned)
        found = (each for each in self._groups if each.name != planned.name and _place(each) == place)
        return sorted((each for each in found if each.can_add and each.price >= least), key=lambda each: each.price)

    def _holds(self, group: NodeGroup, in_place_of: str, pods: Sequence[Pod]) -> bool:
        """The pods go back to where they were, and move again."""
        cluster = self._draft.cluster
        placer = self._draft.placer
        with cluster.transaction():
            for pod in pods:
                cluster.put_pod(pod)
            cluster.drop_node(in_place_of)
            self._draft.drain([cluster.nodes[name] for name in {pod.node for pod in pods}], pods)
            placer.add_node(group, _NAME)
            return all(placer.move(pod, cluster.named([_NAME])) for pod in pods)

    def _count(self, planned: NodeGroup, offered: Sequence[NodeGroup]) -> None:
        if not offered:
            return
        for group in offered:
            self._holdings.suppose(group.template)
        self._spend_left -= max(offered[-1].price - planned.price, 0)
        largest = max(offered, key=lambda group: group.template.capacity.get(CPU, 0))
        if largest.pool_room:
            self._groups = [each.after_launch(largest) for each in self._groups]


def _place(group: NodeGroup) -> dict[str, str]:
    return {key: value for key, value in group.selector.items() if key != INSTANCE_TYPE}


def _unmet(offered: Sequence[NodeGroup]) -> list[str]:
    """The key of a requirement, once for each value that it is short of."""
    keys = []
    for key, least in offered[0].min_values.items():
        values = {group.template.labels.get(key) for group in offered} - {None}
        keys += [key] * (least - len(values))
    return keys
