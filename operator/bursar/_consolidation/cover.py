"""Empties the nodes that lie outside the cheapest cover: the nodes that would hold all the pods for the least money.

It launches nothing. It finds what a search by waste misses: that a large, half-empty node is the one to keep.
"""

from collections import Counter

import numpy as np

from bursar._cluster.blockers import Blocker, Cause
from bursar._consolidation.draft import Draft
from bursar._consolidation.placer import in_order, no_room
from bursar._consolidation.plan import Move
from bursar._nodegroups.growth import worth_of_room
from bursar._nodegroups.packing import Resources, first_fit, largest_first
from bursar.framework import CPU, MEMORY, Cluster, Floats, Mask, Node, Pod, Spec

_BASIC = Resources(())
_UNSEARCHED = Blocker(Cause.SEARCH_LIMIT, "the search reached its limit before it came to this node")
_PAID_FOR = Blocker(Cause.SMALL_SAVING, "it is paid for already, so its going saves nothing")
_FOR_GROWTH = Blocker(Cause.SMALL_SAVING, "its room is kept while demand is rising")
_NOT_REPAID = Blocker(Cause.SMALL_SAVING, "it would not save enough to repay moving its pods")


class Value:
    """What the room on each of `rows` is worth: the scarcer a resource is among them, the more it counts."""

    def __init__(self, cluster: Cluster, rows: list[int], price: Floats) -> None:
        resources = sorted(name for name, column in cluster.requested.items() if column[rows].any())
        self._size = cluster.size
        self._rows = np.array(rows, np.intp)
        self._room = np.array([cluster.allocatable[name][rows] for name in resources], float).reshape(-1, len(rows))
        self._demand = np.array([cluster.requested[name][rows].sum(dtype=float) for name in resources])
        supply = np.maximum(self._room.sum(axis=1), self._demand)
        self._weights = self._demand / supply**2
        self._price = np.maximum(np.nan_to_num(price[rows]), 1e-12)

    def for_money(self) -> Floats:
        """For each row of the cluster."""
        value = np.zeros(self._size)
        value[self._rows] = self._weights @ self._room / self._price
        return value.round(12)

    def cheapest_cover(self, given: Mask) -> Mask:
        """The given nodes, and the best buys of the rest until all that is requested would fit. Later rows win ties."""
        chosen = given[self._rows]
        missing = self._demand - self._room[:, chosen].sum(axis=1)
        while (missing > 0).any() and not chosen.all():
            # Room beyond what is missing is worth nothing, so the last node is a small one if that will do.
            worth = self._weights @ np.minimum(self._room, missing.clip(0)[:, None]) / self._price * ~chosen
            if not worth.any():
                break
            best = (worth >= worth.max() * (1 - 1e-9)).nonzero()[0][-1]
            chosen[best] = True
            missing -= self._room[:, best]
        cover = given.copy()
        cover[self._rows] = chosen
        return cover


class _SpareRoom:
    """What the free room is worth while demand grows. An emptied node takes its own away, and its pods fill more."""

    def __init__(self, draft: Draft) -> None:
        cluster = draft.cluster
        demand = draft.problem.demand
        self._growth = draft.problem.growth
        self._lost_with = np.zeros(cluster.size)
        self._total = 0.0
        if self._growth:
            free = demand.use_for(demand.resources.free(cluster), demand.admitted(cluster))
            self._lost_with = free + demand.value_on(cluster)
            self._total = float(free[draft.destinations()[0]].sum())

    def worth_of(self, row: int) -> float:
        left = max(self._total - self._lost_with.item(row), 0)
        return float(worth_of_room(self._total, self._growth) - worth_of_room(left, self._growth))

    def give_up(self, row: int) -> None:
        self._total = max(self._total - self._lost_with.item(row), 0)


def empty_outside_cover(draft: Draft) -> None:
    """One pass over the nodes."""
    if draft.movable - draft.filled:
        _Pass(draft).run()


class _Pass:
    """Pods go to the nodes that are staying, among which their policy chooses, so that a pod is seldom moved twice."""

    def __init__(self, draft: Draft) -> None:
        cluster = draft.cluster
        self._draft = draft
        self._cluster = cluster
        self._price = draft.margins()
        movable = cluster.named(draft.movable - draft.filled)
        rows = self._most_expensive_first(draft.destinations()[0] | movable)
        value = Value(cluster, rows, self._price)
        self._staying = value.cheapest_cover(~movable)
        self._rank = np.zeros(cluster.size, np.intp)
        """Higher for a node that is better value."""
        self._rank[sorted(rows, key=value.for_money().item)] = np.arange(len(rows))
        self._order = [row for row in rows if movable[row]]
        self._free = _BASIC.free(cluster)
        self._spare = _SpareRoom(draft)
        self._hard_to_place: set[Spec] = set()

    def run(self) -> None:
        draft = self._draft
        for node in self._in_turn():
            if node.name in draft.filled:
                continue
            with self._cluster.transaction() as attempt:
                blocker = self._empty(node)
                if not blocker:
                    attempt.commit()
            if blocker:
                draft.kept[node.name] = blocker
                self._staying[self._cluster.row_of[node.name]] = True

    def _most_expensive_first(self, nodes: Mask) -> list[int]:
        cluster = self._cluster
        shares = [cluster.requested[name] / np.maximum(cluster.allocatable[name], 1) for name in (CPU, MEMORY)]
        price = np.nan_to_num(self._price).tolist()
        fullness = np.maximum(*shares).tolist()
        rows = nodes.nonzero()[0].tolist()
        return sorted(rows, key=lambda row: (-price[row], fullness[row], cluster.node_at(row).name))

    def _price_of(self, node: Node) -> float:
        return self._price.item(self._cluster.row_of[node.name])

    def _in_turn(self) -> list[Node]:
        """The nodes outside the cover, and then those inside it."""
        outside = [self._cluster.node_at(row) for row in self._order if not self._staying[row]]
        inside = [self._cluster.node_at(row) for row in self._order if self._staying[row]]
        moves = {node.name: len(self._draft.pods_on(node.name)) for node in outside}
        if sum(moves.values()) > self._draft.moves_left:  # Then each move should save as much as it can.
            outside.sort(key=lambda node: -self._price_of(node) / max(moves[node.name], 1))
        return [*outside, *inside]

    def _empty(self, node: Node) -> Blocker | None:
        draft = self._draft
        row = self._cluster.row_of[node.name]
        pods = draft.pods_on(node.name)
        at_best = draft.saving([node], (), ())
        if round(at_best, 9) == 0:
            return _PAID_FOR
        if blocker := draft.check_saving(at_best) or draft.check_emptying([node], len(pods)):
            return blocker
        if draft.is_exhausted:
            return _UNSEARCHED
        in_use, idle = (nodes.copy() for nodes in draft.destinations())
        in_use[row] = False
        idle &= self._price < self._price_of(node)
        if blocker := self._lacks_room(pods, in_use | idle) or self._check_gain(node, pods, at_best):
            return blocker
        draft.drain([node], pods)
        moves: list[Move] = []
        for pod in sorted(in_order(pods), key=lambda pod: pod.spec not in self._hard_to_place):
            move = self._move(pod, in_use, idle)
            if not move:
                self._hard_to_place.add(pod.spec)
                return draft.placer.blocker(pod, in_use | idle)
            moves.append(move)
            in_use[self._cluster.row_of[move.to]] = True
        saving = draft.saving([node], (), {move.to for move in moves})
        if blocker := draft.check_saving(saving) or self._check_gain(node, pods, saving):
            return blocker
        draft.accept((), moves, [node])
        draft.room_gained -= self._spare.worth_of(row)
        self._spare.give_up(row)
        self._free = _BASIC.free(self._cluster)
        self._staying |= self._cluster.named(move.to for move in moves)
        return None

    def _check_gain(self, node: Node, pods: list[Pod], saving: float) -> Blocker | None:
        room = self._spare.worth_of(self._cluster.row_of[node.name])
        if self._draft.gain(saving - room, [node], (), pods) > 0:
            return None
        return _FOR_GROWTH if self._draft.gain(saving, [node], (), pods) > 0 else _NOT_REPAID

    def _lacks_room(self, pods: list[Pod], nodes: Mask) -> Blocker | None:
        """By first fit of CPU, memory and pod slots. Most nodes that must stay fail here, and cheaply."""
        draft = self._draft
        free = self._free[nodes]
        alike = Counter(pod.spec for pod in pods)
        for pod in largest_first({pod.spec: pod for pod in pods}.values()):
            draft.work += 1
            (request,) = _BASIC.requests([draft.problem.candidates.replacement_of(pod)])
            if first_fit(free, request, alike[pod.spec]).sum() < alike[pod.spec]:
                return no_room(pod)
        return None

    def _move(self, pod: Pod, in_use: Mask, idle: Mask) -> Move | None:
        placer = self._draft.placer
        if move := placer.move(pod, in_use & self._staying):
            return move
        feasible = placer.feasible(pod, (in_use & ~self._staying) | idle)
        if (undecided := feasible & in_use).any():
            return placer.move(pod, undecided & (self._rank == self._rank[undecided].max()))
        if feasible.any():
            return placer.move(pod, feasible & (self._price == self._price[feasible].min()))
        return None
