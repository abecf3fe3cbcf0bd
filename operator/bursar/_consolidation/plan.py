"""What the planner returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bursar._api.memory import History
from bursar._cluster.blockers import Blocker
from bursar._nodegroups.groups import NodeGroup
from bursar.framework import Node, Pod


class Launch(NamedTuple):
    name: str
    """Stands for the node in `moves`, until it has a real name."""
    group: NodeGroup


class Move(NamedTuple):
    pod: Pod
    """As it is before the move. If an earlier command moves it too, `pod.node` is where that one put it."""
    to: str
    starts_first: bool = False
    """Whether its replacement is to be Ready before it is evicted."""


@dataclass(frozen=True)
class Command:
    """The launches come first, and then the moves in their order. It counts on the commands before it."""

    launches: Sequence[Launch] = ()
    moves: Sequence[Move] = ()
    emptied: Sequence[Node] = ()
    saving: float = 0
    """By the hour: the bill before, less the bill after. An empty node is on the bill only once a pod moves to it.

    It is negative for a repair that needs a node, and for a command that buys ahead of growth.
    """
    overlap: float = 0
    """Paid once, while the new nodes boot and the old ones wait for removal."""
    repairs: str = ""
    """The broken rules of Availability that it mends, in words. Empty for a command that is made to save."""
    alternatives: Mapping[str, Sequence[NodeGroup]] = field(default_factory=dict)
    """By a launch's name: the other groups that its node may come from, the cheapest first. Each holds its pods."""
    vacated: Sequence[Node] = ()
    """The nodes whose last pod a repair takes. `saving` counts on their autoscaler to remove them."""


class Unmet(NamedTuple):
    """A rule of Availability that a workload breaks, and that the plan does not mend."""

    workload: str
    rule: str
    reason: str


@dataclass
class Plan:
    commands: list[Command] = field(default_factory=list)
    kept: dict[str, Blocker] = field(default_factory=dict)
    """Why each of the other nodes that have pods stays."""
    closed: list[str] = field(default_factory=list)
    """All the nodes that are to be closed to new pods, because they wait only for Jobs to end."""
    unmet: list[Unmet] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pools_to_take_over: list[str] = field(default_factory=list)
    """The NodePools for which `notes` advise WhenEmpty."""
    history: History = field(default_factory=History)
    """For the next plan, once `after` has added the evictions that were really made."""
    once_handed_over: "Plan | None" = None
    """For a plan with no commands: what it would be if bursar scheduled kube-scheduler's pods."""

    @property
    def saving(self) -> float:
        """Of the commands that are made to save."""
        return math.fsum(command.saving for command in self.commands if not command.repairs)

    @property
    def repair_cost(self) -> float:
        return math.fsum(-command.saving for command in self.commands if command.repairs)

    @property
    def moves(self) -> list[Move]:
        return [move for command in self.commands for move in command.moves]

    @property
    def launches(self) -> list[Launch]:
        return [launch for command in self.commands for launch in command.launches]

    @property
    def emptied(self) -> list[Node]:
        return [node for command in self.commands for node in command.emptied]

    def with_launches(self, nodes: Mapping[str, Node]) -> dict[str, Node]:
        """These nodes and the new ones, by the names that `moves` use."""
        return {**nodes, **{name: group.template for name, group in self.launches}}
