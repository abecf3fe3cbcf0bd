"""The labels of a NodePool's next node that its instance type does not decide."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bursar._cluster.capacity_type import is_spot
from bursar._cluster.labels import AWS_ZONE_ID, OS
from bursar._nodegroups.discovery.labels import CAPACITY_TYPE, NODE_POOL, SYNONYMS, is_given, is_of_type, is_of_zone
from bursar._nodegroups.discovery.node_pool import NodePool
from bursar._nodegroups.discovery.requirements import is_chosen, is_the_providers
from bursar._pricing.lookup import capacity_type, well_known
from bursar._pricing.table import ON_DEMAND, SPOT
from bursar.framework import REGION, ZONE, Labels, Node

_AZURE_PRIORITIES = ("kubernetes.azure.com/scalesetpriority", "kubernetes.azure.com/priority")
_NOT_SHARED = ("/capacity-reservation-", "/placement-group-")


class Placement(NamedTuple):
    zone: str
    capacity_type: str
    choices: tuple[tuple[str, str], ...]
    """The values of the user's own keys, where the pool leaves them open, as it does to keep teams apart."""


class Placements:
    def __init__(self, pool: NodePool, own: Sequence[Node], alike: Sequence[Node], others: Sequence[Node]) -> None:
        """`own` have run in the pool, and `alike` with its node class. `others` show the region and its zones."""
        self._pool = pool
        self._own = own
        self._chosen = {each.key: min(each.values) for each in pool.requirements if is_chosen(each)}
        self._open_keys = sorted(
            {each.key for each in pool.requirements if not is_the_providers(each.key) and len(each.values) != 1}
            - {OS, *pool.labels}
        )
        self._zone_ids = {well_known(n, "zone"): n.labels[AWS_ZONE_ID] for n in others if AWS_ZONE_ID in n.labels}
        self._zone_keys = {key for node in alike for key in node.labels if is_of_zone(key)} - {AWS_ZONE_ID}
        self._synonyms = {key for node in alike for key in SYNONYMS.keys() & node.labels.keys()} - self._zone_keys
        self._shared = _shared(own or alike, is_own=bool(own))
        if region := next(filter(None, (well_known(node, "region") for node in (*alike, *others))), ""):
            self._shared[REGION] = region
        has_zone_rule = any(is_of_zone(each.key) for each in pool.requirements)
        showing = others if has_zone_rule else alike or [node for node in others if NODE_POOL in node.labels]
        self._zones = pool.values(ZONE) or sorted({well_known(node, "zone") for node in showing}) or [""]

    def of(self, node: Node) -> Placement:
        choices = tuple((key, node.labels[key]) for key in self._open_keys if key in node.labels)
        return Placement(well_known(node, "zone"), node.labels.get(CAPACITY_TYPE, capacity_type(node)), choices)

    def all(self) -> Iterator[Placement]:
        kinds = [each for each in self._pool.values(CAPACITY_TYPE) or [ON_DEMAND] if each != "reserved"]
        choices = sorted({self.of(node).choices for node in self._own}) or [()]
        return itertools.starmap(Placement, itertools.product(self._zones, kinds, choices))

    def labels(self, placement: Placement) -> dict[str, str]:
        labels = {OS: "linux", **self._shared, **self._chosen, **dict(placement.choices), **self._pool.labels}
        labels[CAPACITY_TYPE] = placement.capacity_type
        if placement.zone:
            labels |= dict.fromkeys((ZONE, *self._zone_keys), placement.zone)
        if placement.zone in self._zone_ids:
            labels[AWS_ZONE_ID] = self._zone_ids[placement.zone]
        if any(key in node.labels for node in self._own[:1] for key in _AZURE_PRIORITIES):
            labels |= dict.fromkeys(_AZURE_PRIORITIES, SPOT if placement.capacity_type == SPOT else "regular")
        return labels

    def with_synonyms(self, labels: Labels) -> dict[str, str]:
        """With the older spellings that the kubelet still sets."""
        return {**labels, **{key: labels[SYNONYMS[key]] for key in self._synonyms if SYNONYMS[key] in labels}}


def _shared(nodes: Sequence[Node], *, is_own: bool) -> dict[str, str]:
    """What all of them got as they joined, wherever they are and whatever their type."""
    values: defaultdict[str, list[str]] = defaultdict(list)
    for node in nodes:
        for key, value in node.labels.items():
            values[key].append(value)
    return {
        key: each[0]
        for key, each in values.items()
        if each.count(each[0]) == len(nodes) and _is_shared(key, each[0]) and (is_own or key != OS)
    }


def _is_shared(key: str, value: str) -> bool:
    if is_of_type(key) or is_of_zone(key) or key in SYNONYMS or is_spot({key: value}):
        return False
    return is_given(key) and not any(part in key for part in _NOT_SHARED)
