"""What the planner is given, and what it returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement
from bursar._nodegroups.groups import NodeGroup
from bursar.framework import Cluster, Mask, Node, Pod

BOOT_SECONDS = 120
"""How long a new node is paid for before it is Ready."""


@dataclass(frozen=True)
class Limits:
    """How far one plan may go. Money is by the hour."""

    max_moves: int = 200
    min_saving: float = 0.01
    max_launch_price: float = math.inf
    """The most that all of the plan's new nodes may cost together."""
    max_work: int = 60_000
    """In passes over an array. It bounds the time that planning takes."""


class MoveRules:
    """What becomes of an evicted pod. Extend it with rules beyond the filters."""

    def __init__(self, profiles: Mapping[str, Profile]) -> None:
        self.profiles = profiles
        """By scheduler name."""

    def replacement_of(self, pod: Pod, cluster: Cluster) -> Pod:
        return as_replacement(pod, cluster)

    def destinations(self, replacement: Pod, origin: str, cluster: Cluster) -> Mask:
        """The nodes that it may move to. The evicted pod has just been taken off the node `origin`."""
        return cluster.present


class Launch(NamedTuple):
    name: str
    """Stands for the node in `moves`, until it has a real name."""
    group: NodeGroup


class Move(NamedTuple):
    pod: Pod
    """As it was before the move."""
    to: str


class Replacement(NamedTuple):
    """The new nodes come first, and then the moves in their order. There may be no launch at all."""

    launches: list[Launch]
    emptied: list[Node]
    moves: list[Move]
    saving: float
    """By the hour: the emptied nodes' price, less that of the new nodes and of the empty ones that come into use.

    It can be negative for a step that buys ahead of growth, which only a planner with a History does.
    """
    room_gained: float
    """By the hour: the change in the value of the free room that the expected growth will fill."""
    overlap: float
    """Paid once, while the new nodes boot and the old ones wait for removal."""

    @property
    def payback_seconds(self) -> float:
        return 3600 * self.overlap / self.saving if self.saving > 0 else math.inf
