"""Which node group to grow for pods that are pending. It does no I/O, and leaves the cluster as it was."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bursar._cluster.commitments import pools_of
from bursar._nodegroups.demand import Demand
from bursar._nodegroups.groups import NodeGroup, templates_of
from bursar._nodegroups.growth import Growth, worth_of_room
from bursar._pricing.bill import bill
from bursar._pricing.margins import Offered
from bursar.framework import Cluster, Floats, Pod

# The part of the leftover room that will find a use.
_FINDS_A_USE = 0.5
# Even with no growth, pods come and go, so room up to this share of the demand has some chance of a use.
_TURNOVER = 0.15


class Option(NamedTuple):
    """What an autoscaler offers to launch."""

    group: NodeGroup
    nodes: int
    pods: Sequence[Pod]
    covered: float = 0
    """By the hour: the part of the nodes' price that commitments take. `rank` works it out."""

    @property
    def cost(self) -> float:
        """By the hour."""
        return self.group.price * self.nodes - self.covered


class Ranked(NamedTuple):
    option: Option
    value: float
    """By the hour: of its pods, and of the use that its leftover room will find."""

    @property
    def cost_per_value(self) -> float:
        return round(self.option.cost / self.value, 9)


def rank(options: Sequence[Option], cluster: Cluster, groups: Sequence[NodeGroup], growth: Growth) -> list[Ranked]:
    """The best first. Each option has a price and at least one node; `groups` are all that can be bought."""
    batches = {id(option.pods): option.pods for option in options}  # Most options share one list.
    position = {pod: number for number, pod in enumerate({pod: None for pods in batches.values() for pod in pods})}
    demand = Demand(cluster, groups, position)
    requests = demand.resources.requests(position)
    totals = {key: requests[[position[pod] for pod in pods]].sum(axis=0) for key, pods in batches.items()}
    used = np.array([totals[id(option.pods)] for option in options])
    room = demand.resources.rooms(option.group for option in options)
    # An autoscaler's count may leave out DaemonSets.
    needed = np.ceil(np.where(room > 0, used / np.maximum(room, 1), 0).max(axis=1))
    nodes = np.maximum([option.nodes for option in options], needed)
    # First fit leaves the room that can be used on the last node.
    left = np.clip(room * nodes[:, None] - used, 0, room)
    admitted = demand.admitted(templates_of(option.group for option in options))[: len(options)]
    growth.observe(cluster.now, demand)
    share = max(_TURNOVER, growth.expected(demand) / max(demand.value, 1e-12))
    later = _FINDS_A_USE * worth_of_room(demand.use_for(left, admitted), share * demand.fitting(left, admitted))
    values = np.maximum(used @ demand.unit_prices + later, 1e-12).tolist()
    covered = _covered(options, nodes, cluster, groups)
    ranked = [
        Ranked(option._replace(nodes=int(count), covered=part), value)
        for option, count, part, value in zip(options, nodes.tolist(), covered, values, strict=True)
    ]
    return sorted(ranked, key=lambda each: (each.cost_per_value, each.option.cost, -each.value))


def _covered(options: Sequence[Option], nodes: Floats, cluster: Cluster, groups: Sequence[NodeGroup]) -> list[float]:
    if not pools_of(cluster).commitments:
        return [0] * len(options)
    booting = [group.template for group in groups for _ in range(group.size - len(group.nodes))]
    offered = Offered([option.group.template for option in options], cluster)
    margins = offered.margins(bill([*cluster.nodes.values(), *booting], cluster), nodes)
    return list((np.array([option.group.price for option in options]) * nodes - margins).tolist())
