"""A plan while it is being made: the cluster as its commands leave it, and what is left of each limit."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from bursar._cluster.blockers import Blocker, Cause
from bursar._cluster.disruption import EMPTIED, EMPTIED_UNTIL, evictable_pods
from bursar._consolidation import tuning
from bursar._consolidation.placer import Placer
from bursar._consolidation.plan import Command, Launch, Move
from bursar._consolidation.problem import Problem
from bursar._consolidation.spot import SpotLimits
from bursar._engine.steering import DRAINING
from bursar._nodegroups.groups import BOOT_SECONDS, NodeGroup
from bursar._pricing.bill import bill
from bursar._pricing.margins import running_margins
from bursar.framework import Floats, Mask, Node, Pod

_HOUR = 3600


class Draft:
    """It changes the cluster, so use it in a transaction."""

    def __init__(self, problem: Problem) -> None:
        cluster = problem.cluster
        self.problem = problem
        self.cluster = cluster
        self.limits = problem.settings.limits
        self._group_of = {name: group for group in problem.groups for name in group.nodes}
        self.spot = SpotLimits(cluster, problem.settings, (cluster.nodes[name] for name in problem.blocked))
        self.placer = Placer(cluster, problem.candidates, problem.groups, self.spot)
        self.commands: list[Command] = []
        self.alternatives: dict[str, list[NodeGroup]] = {}
        """By a launch's name. No more pods move to its node, since these might not hold them."""
        self.kept = {name: blocker for name, blocker in problem.blocked.items() if blocker}
        self.movable = {name for name, blocker in problem.blocked.items() if not blocker}
        """The nodes that may still be emptied."""
        self.filled: set[str] = set()
        """The nodes that pods have moved to. They are not emptied in the same pass, so that a pod moves once."""
        self.groups = [group for group in problem.groups if group.can_add] if self.limits.replace else []
        """Those that can be bought from. Each keeps its place in the list as it runs out."""
        self.moves_left = self.limits.max_moves
        self.room_gained = 0.0
        self.work = 0.0
        self._running = set(cluster.nodes)
        self._in_use = set(problem.blocked)
        self._emptied: list[str] = []
        self._masks: tuple[tuple[int, int], Mask, Mask] | None = None
        self.bill = bill((cluster.nodes[name] for name in self._in_use), cluster)
        # Nodes that are empty already will be the first to go.
        self._above_minimum = Counter(group.name for name, group in self._group_of.items() if name in self._in_use)
        self._above_minimum.subtract({group.name: group.min_size for group in problem.groups})
        idle = (node for name, node in cluster.nodes.items() if name not in self._in_use)
        lingering = (node for node in idle if EMPTIED in node.taints or EMPTIED_UNTIL in node.annotations)
        self._extra_spend = self.bill.after(added=lingering).total - self.bill.total
        self._default_spend = tuning.SPEND_SHARE * self.bill.total

    # Reading

    @property
    def worth(self) -> float:
        """By the hour: what it saves, and what the spare room that it buys is worth."""
        return round(math.fsum(each.saving for each in self.commands if not each.repairs) + self.room_gained, 9)

    @property
    def is_exhausted(self) -> bool:
        per_pass = 1 + len(self.cluster.nodes) / tuning.NODES_A_PASS
        return (self.work + self.placer.work) * per_pass > self.problem.work

    @property
    def spend_left(self) -> float:
        """Of a `maxExtraSpend` that the user has set."""
        cap = self.limits.replace.max_extra_spend if self.limits.replace else 0
        return math.inf if cap is None else cap - self._extra_spend

    def allow_more_work(self) -> None:
        self.work = self.placer.work = 0

    def pods_on(self, name: str) -> list[Pod]:
        return sorted(evictable_pods(name, self.cluster), key=lambda pod: pod.key)

    def destinations(self) -> tuple[Mask, Mask]:
        """The nodes that pods may move to: those in use, and the empty ones, which then come onto the bill."""
        cluster = self.cluster
        version = len(self.commands), cluster.size
        if self._masks is None or self._masks[0] != version:
            in_service = self.problem.candidates.in_service() & ~cluster.named([*self._emptied, *self.alternatives])
            in_use = cluster.named(self._in_use)
            # Not the new nodes of a trial, which may be rolled back while this is still remembered.
            idle = cluster.named(self._running - self._in_use) & ~np.isnan(cluster.price) & ~self.spot.in_full_markets()
            self._masks = version, in_service & in_use, in_service & idle
        return self._masks[1], self._masks[2]

    def margins(self) -> Floats:
        """Each row's price, as far as commitments leave it to be paid."""
        return running_margins(self.bill, self.cluster, self.cluster.named(self._in_use))

    def new_names(self) -> Iterator[str]:
        names = (f"new-{number}" for number in itertools.count(1))
        return (name for name in names if name not in self._running and name not in self._in_use)

    def saving(self, emptied: Collection[Node], launches: Sequence[Launch], homes: Collection[str]) -> float:
        """`homes` are the nodes that the pods move to."""
        return self.bill.total - self.bill.after(emptied, self._added(launches, homes)).total

    def overlap(self, emptied: Collection[Node], launches: Sequence[Launch]) -> float:
        """What is paid once, while the new nodes boot and the old ones wait for removal."""
        lingering = sum(node.price * self._linger_seconds(node) for node in emptied)
        booting = sum(launch.group.price for launch in launches) * BOOT_SECONDS
        return (lingering + booting) / _HOUR

    def gain(self, worth: float, emptied: Collection[Node], launches: Sequence[Launch], pods: Sequence[Pod]) -> float:
        """All that a command is worth while it lasts, less its overlap and the price of its moves."""
        return worth * tuning.HORIZON_HOURS - self.overlap(emptied, launches) - self.price_of_moving(pods)

    def price_of_moving(self, pods: Sequence[Pod]) -> float:
        prices = self.problem.move_prices
        starting_first = sum(map(self.problem.candidates.starts_first, pods))
        return starting_first * prices.starting_first + (len(pods) - starting_first) * prices.evicting_first

    # The limits. Each gives what forbids the command, if anything does.

    def check_emptying(self, emptied: Collection[Node], moves: int) -> Blocker | None:
        going = Counter(self._group_of[node.name].name for node in emptied if node.name in self._group_of)
        for node in emptied:
            group = self._group_of.get(node.name)
            if group and group.min_size and going[group.name] > self._above_minimum[group.name]:
                return Blocker(Cause.MINIMUM_SIZE, f"its group {group.name} has a minimum size of {group.min_size}")
        if moves > self.moves_left:
            reason = f"its pods would pass the limit of {self.limits.max_moves} moves"
            return Blocker(Cause.MOVE_LIMIT, reason, "maxMoves")
        return None

    def check_saving(self, saving: float) -> Blocker | None:
        if round(saving, 9) > 0 and round(saving, 9) >= self.limits.min_saving:
            return None
        reason = f"it would save less than the least saving of {self.limits.min_saving:g}"
        return Blocker(Cause.SMALL_SAVING, reason, "minSaving" if round(saving, 9) > 0 else "")

    def check_launches(self, launches: Sequence[Launch], emptied: Collection[Node] = ()) -> Blocker | None:
        if not launches:
            return None
        if blocker := self.spot.check(emptied, launches):
            return blocker
        if not _have_room([launch.group for launch in launches]):
            return Blocker(Cause.NO_ROOM, "the groups that would take its pods are at their maximum size or limits")
        cap = self.limits.replace.max_extra_spend if self.limits.replace else 0
        if cap is None:  # The default lets one command pass it, however large its nodes are.
            cap = self._default_spend
            is_within = self._extra_spend <= cap
        else:
            is_within = round(self._extra_spend + self._price_of(launches), 9) <= cap
        reason = f"new nodes would pass the limit of {cap:.4g} an hour on extra spending"
        return None if is_within else Blocker(Cause.SPEND_LIMIT, reason, "replace.maxExtraSpend")

    # Writing

    def next_pass(self) -> None:
        """As if a new run began: a filled node may be emptied, and an emptied one filled."""
        self._in_use -= set(self._emptied)
        self._emptied = []
        self._masks = None
        self.movable |= {name for name in self.filled - self.kept.keys() if self._may_go(name)}
        self.filled.clear()

    def drain(self, nodes: Sequence[Node], pods: Sequence[Pod]) -> None:
        """Taints the nodes as the executor will. Only a spread that honours taints can tell, and it is slow."""
        if any(spread.honours_taints for pod in pods for spread in pod.spec.spread):
            for node in nodes:
                self.cluster.put_node(dataclasses.replace(node, taints=(*node.taints, DRAINING)))

    def accept(
        self, launches: Sequence[Launch], moves: Sequence[Move], emptied: Sequence[Node], repairs: str = ""
    ) -> None:
        """Records a command that has been carried out on the cluster."""
        homes = {move.to for move in moves}
        before = self.bill
        vacated = self._vacated(moves) if repairs else []
        going = [*emptied, *vacated]
        self.bill = before.after(going, self._added(launches, homes))
        saving = before.total - self.bill.total
        overlap = self.overlap(emptied, launches)
        self.commands.append(Command(launches, moves, emptied, saving, overlap, repairs, vacated=vacated))
        self.moves_left -= len(moves)
        self._extra_spend += self._price_of(launches)
        self._above_minimum.update(self._group_of[n].name for n in homes - self._in_use if n in self._group_of)
        self._in_use |= homes
        self.filled |= homes
        self.spot.note_command(going, (self.cluster.nodes[name] for name in homes))
        for launch in launches:
            self.groups = [group.after_launch(launch.group) for group in self.groups]
        for node in going:
            self.cluster.put_node(node)
            self._emptied.append(node.name)
            self.movable.discard(node.name)
            self.kept.pop(node.name, None)
            if group := self._group_of.get(node.name):
                self._above_minimum[group.name] -= 1

    def _may_go(self, name: str) -> bool:
        return name in self._in_use and not self.problem.candidates.node_blocker(self.cluster.nodes[name])

    def _vacated(self, moves: Sequence[Move]) -> list[Node]:
        """The nodes whose last pod a repair has taken. Their autoscaler removes them."""
        origins = sorted({move.pod.node for move in moves} & self.movable)
        return [self.cluster.nodes[name] for name in origins if not self.pods_on(name)]

    def _added(self, launches: Sequence[Launch], homes: Collection[str]) -> list[Node]:
        woken = set(homes) - self._in_use - {launch.name for launch in launches}
        return [*(launch.group.template for launch in launches), *(self.cluster.nodes[name] for name in woken)]

    def _price_of(self, launches: Sequence[Launch]) -> float:
        return math.fsum(launch.group.price for launch in launches)

    def _linger_seconds(self, node: Node) -> float:
        return self._group_of.get(node.name, NodeGroup).linger_seconds


def _have_room(bought: list[NodeGroup]) -> bool:
    """Groups of one pool share its limits."""
    while bought and bought[0].can_add:
        bought = [group.after_launch(bought[0]) for group in bought[1:]]
    return not bought
