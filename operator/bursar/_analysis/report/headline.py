"""The saving by where it comes from, and what of it an autoscaler would make without bursar."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from bursar._consolidation.plan import Command, Plan
from bursar._consolidation.pools import consolidating, pool_of
from bursar.framework import CPU, MEMORY, Cluster, Node

# cluster-autoscaler drains a node whose requests are below this share.
_UNNEEDED_BELOW = 0.5


class Part(NamedTuple):
    """By the hour."""

    amount: float
    anyway: float
    """What of it an autoscaler would save without bursar."""


@dataclass(frozen=True)
class Headline:
    packing: Part
    """With the empty nodes."""
    types: Part
    """What leave to launch nodes adds."""
    sizes: float = 0.0
    """What smaller requests add, where resizing is on. No autoscaler of nodes does that."""

    @classmethod
    def of(cls, empty: float, packing: Plan, best: Plan, cluster: Cluster) -> "Headline":
        """`cluster` is as it was found, before any NodePool is taken over."""
        in_packing = saved_anyway(packing, cluster)
        anyway = max(in_packing, saved_anyway(best, cluster))
        added = best.saving - packing.saving
        in_types = min(anyway - in_packing, added)
        return cls(Part(empty + packing.saving, empty + min(anyway - in_types, packing.saving)), Part(added, in_types))

    @property
    def total(self) -> float:
        return self.packing.amount + self.types.amount + self.sizes

    @property
    def anyway(self) -> float:
        return self.packing.anyway + self.types.anyway


def saved_anyway(plan: Plan, cluster: Cluster) -> float:
    """What an autoscaler would save of the plan. Each of a command's nodes has its part of the saving, by price."""
    pools = set(consolidating(cluster))
    amounts = []
    for command in plan.commands:
        whole = sum(node.price for node in command.emptied)
        if whole > 0 and not command.repairs:
            going = sum(node.price for node in command.emptied if _would_go(node, command, pools, cluster))
            amounts.append(command.saving * going / whole)
    return max(math.fsum(amounts), 0)


def _would_go(node: Node, command: Command, consolidating_pools: set[str], cluster: Cluster) -> bool:
    if pool := pool_of(node):
        # A pool that the data lacks is taken to consolidate, as pools do by default.
        return pool in consolidating_pools or pool not in cluster.objects["NodePool"]
    if command.launches or node.name not in cluster.nodes:
        return False
    row = cluster.row_of[node.name]
    resources = node.accelerators.per_unit.keys() or (CPU, MEMORY)
    return all(
        cluster.requested.exact(each, row) < _UNNEEDED_BELOW * node.allocatable.get(each, 0) for each in resources
    )
