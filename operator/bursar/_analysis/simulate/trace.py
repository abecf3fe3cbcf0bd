"""A workload to replay: nodes that can be had, and pods that come and go."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bursar._analysis.simulate.workloads import Traits, make_pod
from bursar._api.pricing import Pricing
from bursar._cluster.capacity_type import as_spot
from bursar._cluster.labels import HOSTNAME, INSTANCE_TYPE, ZONE
from bursar._cluster.node import PRICE_ANNOTATION, Node
from bursar._cluster.pod import Pod
from bursar._cluster.quantity import PODS
from bursar._nodegroups.groups import NodeGroup

PODS_PER_NODE = 110
_NO_TRAITS = Traits()


class Arrival(NamedTuple):
    """The end stays out of the pod's record, which is all that a policy sees."""

    pod: Pod
    start: float
    end: float


@dataclass(frozen=True)
class Trace:
    nodes: Sequence[Node]
    """Each with a known price."""
    arrivals: Sequence[Arrival]
    groups: Sequence[NodeGroup] = ()
    """In place of `nodes`."""
    pricing: Pricing | None = None
    """For its commitments."""
    interruptions: Mapping[str, float] = field(default_factory=dict)
    """For each spot market that has any: how many times a day the cloud takes back all of its nodes."""
    seed: int = 0
    """For the times of the interruptions."""

    @property
    def most_nodes(self) -> int:
        return len(self.nodes) + sum(group.can_add for group in self.groups)

    def under(self, pricing: Pricing | None) -> "Trace":
        """Commitments select by instance type, for which a group's name stands."""
        groups = list(map(_typed, self.groups)) if pricing and pricing.commitments else self.groups
        return replace(self, groups=groups, pricing=pricing)

    def as_groups(self) -> Sequence[NodeGroup]:
        """Nodes of one shape and price are a group, which is named after the first of them."""
        alike = defaultdict(list)
        for node in self.nodes:
            alike[node.price, frozenset(node.allocatable.items()), node.taints, _shared_labels(node)].append(node)
        return [*self.groups, *(NodeGroup(each[0].name, each[0], max_size=len(each)) for each in alike.values())]

    @property
    def start(self) -> float:
        return min((each.start for each in self.arrivals), default=0.0)

    @property
    def end(self) -> float:
        return max((each.end for each in self.arrivals), default=0.0)


def _typed(group: NodeGroup) -> NodeGroup:
    labels = {INSTANCE_TYPE: group.name, **group.template.labels}
    return replace(group, template=replace(group.template, labels=labels))


def _shared_labels(node: Node) -> frozenset[tuple[str, str]]:
    return frozenset(label for label in node.labels.items() if label[0] != HOSTNAME)


def priced_node(name: str, amounts: Mapping[str, int], price: float, zone: str = "") -> Node:
    """Amounts are in millicores for `cpu`, and whole units for the rest."""
    allocatable = {PODS: PODS_PER_NODE, **amounts}
    return Node(
        name,
        uid=name,
        labels={HOSTNAME: name, ZONE: zone} if zone else {HOSTNAME: name},
        annotations={PRICE_ANNOTATION: np.format_float_positional(price, trim="-")},
        allocatable=allocatable,
        capacity=allocatable,
    )


def as_spot_node(node: Node, instance_type: str) -> Node:
    return replace(node, labels=as_spot({**node.labels, INSTANCE_TYPE: instance_type}))


def arrival(name: str, start: float, end: float, amounts: Mapping[str, int], traits: Traits = _NO_TRAITS) -> Arrival:
    return Arrival(make_pod(name, start, amounts, traits), start, end)
