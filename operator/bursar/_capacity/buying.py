"""Which node group to grow for pods that are pending. It does no I/O, and leaves the cluster as it was."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bursar._capacity.demand import Demand
from bursar._capacity.groups import NodeGroup, templates_of
from bursar._capacity.growth import Growth
from bursar.framework import Cluster, Pod

# How much of the room that is left over will find a use, and the most that can, as a share of the pods that fit there.
_FINDS_A_USE, _MOST_GROWTH = 0.8, 0.05
_GROWTH = 1.0


class Option(NamedTuple):
    """What an autoscaler offers to launch."""

    group: NodeGroup
    nodes: int
    pods: Sequence[Pod]

    @property
    def cost(self) -> float:
        """By the hour."""
        return self.group.price * self.nodes


class Ranked(NamedTuple):
    option: Option
    cost_per_value: float
    """What it costs, over the value of its pods and of the use that its leftover room will find. Less is better."""


def rank(options: Sequence[Option], cluster: Cluster, groups: Sequence[NodeGroup], growth: Growth) -> list[Ranked]:
    """The best first. Each option has a price and at least one node; `groups` are all that can be bought."""
    pending = {pod.uid: pod for option in options for pod in option.pods}
    demand = Demand(cluster, groups, pending.values())
    resources, position = demand.resources, {uid: number for number, uid in enumerate(pending)}
    requests = resources.requests(pending.values())
    used = np.array([requests[[position[pod.uid] for pod in option.pods]].sum(axis=0) for option in options])
    room, nodes = resources.of(option.group.usable for option in options), np.array([o.nodes for o in options])
    # First fit leaves the room that can be used on the last node.
    left = np.clip(room * nodes[:, None] - used, 0, room)
    admitted = demand.admitted(templates_of(option.group for option in options))[: len(options)]
    growth.observe(cluster.now, demand)
    share = max(_MOST_GROWTH, _GROWTH * growth.expected(demand) / max(demand.value, 1e-12))
    later = np.minimum(_FINDS_A_USE * demand.use_for(left, admitted), share * demand.fitting(left, admitted))
    values = np.maximum(used @ demand.unit_prices + later, 1e-12).tolist()
    ranked = [Ranked(option, round(option.cost / value, 9)) for option, value in zip(options, values, strict=True)]
    return sorted(ranked, key=lambda each: (each.cost_per_value, each.option.cost, -len(each.option.pods)))
