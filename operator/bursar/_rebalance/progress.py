"""A plan's commands and moves while they are carried out, and which waits for which."""

import asyncio
import itertools
import math
import socket
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from bursar._cluster.workloads import Workload, workload_of
from bursar._consolidation.plan import Command, Move, Plan
from bursar._consolidation.pools import disruptions_left, pool_of
from bursar._errors import BursarError
from bursar._rebalance.replacement import Replacement
from bursar._rebalance.run import Run
from bursar.framework import Node, Pod


@dataclass(eq=False)
class LiveMove:
    pod: Pod
    """As it was before the move. If an earlier command moves the same pod, that one puts its replacement here."""
    source: str
    to: str
    """For a node that is still to be launched, the plan's name for it."""
    starts_first: bool
    is_steered: bool
    """False for another scheduler's pod, whose replacement goes wherever that scheduler likes."""
    is_leader: bool
    """Whether the pod is this very process. Its eviction ends the run, so it comes after all others."""
    after: list["LiveMove"] = field(default_factory=list)
    tried: asyncio.Event = field(default_factory=asyncio.Event)
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    is_under_way: bool = False
    replacement: Replacement | None = None
    """Set as the pod is evicted or released."""
    evicted: bool = False
    landed_on: str = ""

    @property
    def workload(self) -> Workload | None:
        return workload_of(self.pod)

    @property
    def is_waiting(self) -> bool:
        return not self.is_under_way and not self.finished.is_set()

    def finish(self) -> None:
        self.tried.set()
        self.finished.set()


@dataclass(eq=False)
class LiveCommand:
    planned: Command
    moves: list[LiveMove]
    pool_share: Counter[str]
    """How many nodes of each NodePool it drains at once."""
    after: list[asyncio.Event] = field(default_factory=list)
    counts_on: list["LiveCommand"] = field(default_factory=list)
    """The earlier commands whose new nodes it also fills."""
    started: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once its moves may begin, or it has ended."""
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once it has ended, or has only the leader's own pod left to move."""
    error: BursarError | None = None
    """Why it was given up."""
    culprit: LiveMove | None = None
    missed: tuple[BursarError, LiveMove] | None = None
    """The first move of a repair that could not be made. It is given up for that once the others have ended."""
    left: dict[str, str] = field(default_factory=dict)
    """The nodes that it goes on without, each with the reason."""

    @property
    def emptied(self) -> list[str]:
        return [node.name for node in self.planned.emptied if node.name not in self.left]

    @property
    def waiting(self) -> list[LiveMove]:
        return [move for move in self.moves if move.is_waiting and move.source not in self.left]

    @property
    def lost_node(self) -> BursarError | None:
        """Why an earlier command's new node, which it counts on, was never put to use."""
        failed = (each for each in self.counts_on if not any(move.landed_on for move in each.moves))
        return next((each.error for each in failed if each.error), None)

    def leave(self, name: str, error: BursarError) -> None:
        """Goes on without this node. Raises the error if the rest is not worth finishing."""
        if name in self.left:
            return
        rest = [node for node in self.planned.emptied if node.name in self.emptied and node.name != name]
        price = math.fsum(launch.group.price for launch in self.planned.launches)
        # Once a pod has moved, the new nodes are paid for in any case.
        is_worth_it = any(move.landed_on for move in self.moves) or math.fsum(node.price for node in rest) > price
        if not rest or not is_worth_it:
            raise error
        self.left[name] = str(error)

    def miss(self, move: LiveMove, error: BursarError) -> None:
        """Goes on without the move's node or, in a repair, without the move."""
        if self.planned.repairs:
            self.missed = self.missed or (error, move)
        else:
            self.leave(move.source, error)

    def give_up(self, error: BursarError, culprit: LiveMove | None = None) -> None:
        if not self.error:
            self.error = error
            self.culprit = culprit

    def finish(self) -> None:
        for move in self.moves:
            move.finish()
        self.started.set()
        self.finished.set()


class Progress:
    """Nothing waits for a move whose command has not started, or that comes later in the plan: so nothing deadlocks."""

    def __init__(self, plan: Plan, run: Run) -> None:
        self._run = run
        self.commands = [self._live(command) for command in plan.commands]
        self.launched: dict[str, Node] = {}
        """The new nodes that have come, by their real names: what each was expected to be."""
        self._order()

    @property
    def moves(self) -> Iterator[LiveMove]:
        return (move for command in self.commands for move in command.moves)

    def live(self, move: Move) -> LiveMove:
        is_steered = move.pod.spec.scheduler_name in self._run.settings.profiles
        is_leader = (move.pod.namespace, move.pod.name) == (self._run.namespace, socket.gethostname())
        return LiveMove(move.pod, move.pod.node, move.to, move.starts_first, is_steered, is_leader)

    def has_bought(self, command: LiveCommand) -> bool:
        """Whether a node has come for it. Until then, giving it up loses nothing."""
        return any(move.to in self.launched for move in command.moves)

    def under_way(self) -> list[LiveMove]:
        return [move for move in self.moves if move.is_under_way]

    def untried(self) -> list[LiveMove]:
        """The moves that nothing holds back but a turn."""
        return [
            move
            for move in self._started_moves()
            if not move.tried.is_set() and all(each.finished.is_set() for each in move.after)
        ]

    def before(self, move: LiveMove) -> list[LiveMove]:
        return list(itertools.takewhile(lambda each: each is not move, self._started_moves()))

    def destinations(self) -> set[str]:
        """Of the moves that are still to end."""
        return {move.to for move in self.moves if not move.finished.is_set()}

    def _started_moves(self) -> list[LiveMove]:
        started = (command for command in self.commands if command.started.is_set())
        return [move for command in started for move in command.moves if not move.is_leader]

    def _live(self, command: Command) -> LiveCommand:
        # A pod that cannot be steered goes last, where it can spoil no other's place.
        moves = sorted(map(self.live, command.moves), key=lambda move: not move.is_steered)
        share = Counter(pool for node in command.emptied if (pool := pool_of(node)))
        if any(count > max(disruptions_left(pool, self._run.cluster), 1) for pool, count in share.items()):
            return LiveCommand(command, _node_by_node(moves), Counter(share.keys()))
        return LiveCommand(command, moves, share)

    def _order(self) -> None:
        last: dict[Workload | None, tuple[LiveCommand, LiveMove]] = {}
        launched_by: dict[str, LiveCommand] = {}
        filling: dict[str, set[LiveCommand]] = {}
        clearing: dict[str, set[LiveCommand]] = {}
        for command in self.commands:
            sources = {*command.emptied, *(move.source for move in command.moves)}
            destinations = {move.to for move in command.moves}
            command.counts_on = [launched_by[name] for name in destinations if name in launched_by]
            command.after += [each.started for each in command.counts_on]
            command.after += [each.finished for name in sources for each in filling.get(name, ())]
            command.after += [each.finished for name in destinations for each in clearing.get(name, ())]
            for move in command.moves:
                if move.is_leader:
                    continue
                if move.workload in last:
                    earlier_command, earlier = last[move.workload]
                    move.after.append(earlier)
                    if earlier_command is not command:
                        command.after.append(earlier_command.started)
                last[move.workload] = command, move
            launched_by |= {launch.name: command for launch in command.planned.launches}
            for name in destinations:
                filling.setdefault(name, set()).add(command)
            for name in sources:
                clearing.setdefault(name, set()).add(command)


def _node_by_node(moves: list[LiveMove]) -> list[LiveMove]:
    """For a command with more nodes than their pool's budget lets be drained at once."""
    ordered: list[LiveMove] = []
    for source in dict.fromkeys(move.source for move in moves):
        own = [move for move in moves if move.source == source]
        for move in own:
            move.after += [each for each in ordered if not each.is_leader]
        ordered += own
    return ordered


async def all_finished(moves: Iterable[LiveMove]) -> None:
    for move in list(moves):
        await move.finished.wait()
