"""A node group: a kind of node that an autoscaler can buy."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bursar._plugins.devices.what_if import copy_slices, slices_of
from bursar.framework import HOSTNAME, Cluster, Node

CLUSTER_AUTOSCALER, KARPENTER = "cluster-autoscaler", "karpenter"
NODE_GROUP_ANNOTATION = "bursar.dev/node-group"
"""On a placeholder pod: the group that the expander is to choose for it."""
_UNLIMITED = 1_000_000


@dataclass(frozen=True)
class NodeGroup:
    """Amounts are in millicores for `cpu`, and whole units for the rest."""

    name: str
    """cluster-autoscaler's id for it, where that is known."""
    template: Node
    """A new node's labels, taints, allocatable and price."""
    overhead: Mapping[str, int] = field(default_factory=dict)
    """What DaemonSets request on each node."""
    min_size: int = 0
    max_size: int | None = None
    """None if it is not known."""
    nodes: tuple[str, ...] = ()
    """The names of those that run now."""
    target: int = 0
    """How many nodes the autoscaler has asked the cloud for."""
    autoscaler: str = ""
    """CLUSTER_AUTOSCALER or KARPENTER; empty if neither is known to manage the group."""
    selector: Mapping[str, str] = field(default_factory=dict)
    """The labels that tell its nodes from those of other groups."""
    pool: str = ""
    """Karpenter's NodePool."""
    pool_room: Mapping[str, int] = field(default_factory=dict)
    """The capacity that the pool's limits still allow, for all of its groups together."""
    linger_seconds: float = 600
    """How long an emptied node is still paid for."""
    unavailable: str = ""
    """Why bursar does not buy from it now."""
    sources: tuple[str, ...] = ()
    """Where all this was learnt."""

    @property
    def price(self) -> float:
        """By the hour; NaN when unknown."""
        return self.template.price

    @property
    def size(self) -> int:
        return max(len(self.nodes), self.target)

    @functools.cached_property
    def usable(self) -> Mapping[str, int]:
        """The room that DaemonSets leave on a new node."""
        return {name: max(value - self.overhead.get(name, 0), 0) for name, value in self.template.allocatable.items()}

    @property
    def can_add(self) -> int:
        """How many more nodes may be bought."""
        if self.unavailable or math.isnan(self.price):
            return 0
        capacity = self.template.capacity
        in_pool = (room // capacity[name] for name, room in self.pool_room.items() if capacity.get(name))
        return max(min([(_UNLIMITED if self.max_size is None else self.max_size - self.size), *in_pool]), 0)

    def after_launch(self, of: "NodeGroup") -> "NodeGroup":
        """This group, once a node has been bought from `of`."""
        changed = dataclasses.replace(self, target=self.size + 1) if of.name == self.name else self
        if not self.pool_room or of.pool != self.pool:
            return changed
        room = {name: left - of.template.capacity.get(name, 0) for name, left in self.pool_room.items()}
        return dataclasses.replace(changed, pool_room=room)

    def new_node(self, name: str) -> Node:
        """A node that does not exist yet, for a what-if. Its DaemonSets are already taken off its allocatable."""
        labels = {**self.template.labels, HOSTNAME: name}
        return dataclasses.replace(self.template, name=name, uid=name, labels=labels, allocatable=self.usable)

    def add_node(self, cluster: Cluster, name: str) -> Node:
        """It has devices like those of the nodes that run. Call it in a transaction."""
        cluster.put_node(node := self.new_node(name))
        copy_slices(next(filter(None, (slices_of(each, cluster) for each in self.nodes)), []), name, cluster)
        return node


def templates_of(groups: Iterable[NodeGroup]) -> Cluster:
    """A cluster with one new node of each group, in the groups' order. It has spare rows after them."""
    cluster = Cluster()
    for number, group in enumerate(groups):
        cluster.put_node(group.new_node(str(number)))
    return cluster
