"""What nodes that really came show of the next one. It overrules every guess."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from bursar._cluster.disruption import is_being_removed
from bursar._cluster.markets import has_notice
from bursar._cluster.node import ACCELERATORS_ANNOTATION, SPOT_ANNOTATION
from bursar._nodegroups.discovery.labels import is_of_zone
from bursar.framework import HOSTNAME, Json, Node, Taint, is_extended

_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "bursar.dev/", "karpenter.sh/unreg")
_JOINING_TAINTS = (
    "node.kubernetes.io/not-ready",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
)
_OF_ONE_NODE = re.compile(r".*(node|host)[-_]?(name|id)?", re.IGNORECASE)

VolumeLimits = Mapping[str, int | None]


class Sample(NamedTuple):
    node: Node
    volume_limits: VolumeLimits
    day: int = 0
    """When such a node last ran, in days since the epoch. Only a remembered sample has it."""


def as_template(node: Node, name: str) -> Node:
    """Without what belongs to that one node, or to this moment: above all, its price."""
    classes = (SPOT_ANNOTATION, ACCELERATORS_ANNOTATION)
    return Node(
        name,
        labels={key: value for key, value in node.labels.items() if key != HOSTNAME},
        annotations={key: node.annotations[key] for key in classes if key in node.annotations},
        allocatable=node.allocatable,
        capacity=node.capacity,
        taints=tuple(filter(_lasts, node.taints)),
        declared_features=node.declared_features,
    )


def _lasts(taint: Taint) -> bool:
    return not (taint.key.startswith(_PASSING_TAINTS) or is_being_removed((taint,)) or has_notice((taint,)))


def has_joined(node: Node) -> bool:
    """Until then it lacks some of its labels and devices."""
    is_starting = "karpenter.sh/registered" in node.labels and "karpenter.sh/initialized" not in node.labels
    return bool(node.allocatable) and not is_starting and not any(each.key in _JOINING_TAINTS for each in node.taints)


def sample_of(name: str, nodes: Sequence[Node], csi_nodes: Mapping[str, Json]) -> Sample:
    """What all of them have: the least room, and no label or taint that one lacks. Its zone is the first one's."""
    nodes = list(filter(has_joined, nodes)) or nodes
    first = min(nodes, key=lambda node: node.name)
    shared = set(first.labels.items()).intersection(*(node.labels.items() for node in nodes))
    template = as_template(first, name)
    labels = {
        key: value
        for key, value in template.labels.items()
        if is_of_zone(key) or ((key, value) in shared and not _names(first, key))
    }
    node = Node(
        name,
        labels=labels,
        annotations=template.annotations,
        allocatable=least([node.allocatable for node in nodes]),
        capacity=least([node.capacity for node in nodes]),
        taints=tuple(taint for taint in template.taints if all(taint in node.taints for node in nodes)),
        declared_features=template.declared_features,
    )
    return Sample(node, lowest_limits(_limits(csi_nodes[each.name]) for each in nodes if each.name in csi_nodes))


def _names(node: Node, key: str) -> bool:
    """Drivers of local disks label a node with its own name."""
    return node.labels[key] in (node.name, node.labels.get(HOSTNAME)) and bool(_OF_ONE_NODE.fullmatch(key))


def least(rooms: Collection[Mapping[str, int]]) -> dict[str, int]:
    """A node that shows none of a device is passed over: its plugin has not started, or has failed."""
    found: dict[str, int] = {}
    for room in rooms:
        for name, value in room.items():
            if value or not is_extended(name):
                found[name] = min(value, found.get(name, value))
    return found


def lowest_limits(limits: Iterable[VolumeLimits]) -> dict[str, int | None]:
    found: dict[str, int | None] = {}
    for each in limits:
        for driver, most in each.items():
            found[driver] = min((n for n in (most, found.get(driver)) if n is not None), default=None)
    return found


def _limits(csi_node: Json) -> VolumeLimits:
    drivers = (csi_node.get("spec") or {}).get("drivers") or ()
    return {each["name"]: (each.get("allocatable") or {}).get("count") for each in drivers}
