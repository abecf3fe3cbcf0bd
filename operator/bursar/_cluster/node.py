"""A node, cut down to what scheduling reads."""

import functools
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from bursar._cluster.accelerators import Accelerators, count_accelerators
from bursar._cluster.capacity_type import is_spot, is_virtual
from bursar._cluster.quantity import QuantityError, amount
from bursar._cluster.shapes.kinds import NODE, NODE_SPEC, NODE_STATUS
from bursar._cluster.shapes.structs import ShapeError, read
from bursar._cluster.types import Json, Labels

USER_PRICE_ANNOTATIONS = ("bursar.dev/cost-override", "hightower.com/cost")
PRICE_ANNOTATION = "bursar.dev/cost"
PRICE_SOURCE_ANNOTATION = "bursar.dev/cost-source"
AMORTIZED_PRICE_ANNOTATION = "bursar.dev/amortized-cost"
# What a policy's pricing says about a node is kept on the node, so that plugins and snapshots need no policy for it.
SPOT_ANNOTATION = "bursar.dev/spot-node"
ACCELERATORS_ANNOTATION = "bursar.dev/accelerators"

_LONGEST_ANNOTATION = 1024
_PRICE = re.compile(r"\+?(\d{1,12}(\.\d*)?|\.\d+)([eE](-\d{1,2}|\+?0?\d))?", re.ASCII)


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Image(NamedTuple):
    name: str
    size: int


@functools.lru_cache(maxsize=4096)
def annotated_price(text: str) -> float:
    """An annotation's hourly price. One that is negative or not a number is NaN: unknown, and never free."""
    return float(text) if _PRICE.fullmatch(text.strip()) else math.nan


def shared_labels(labels: Labels | None) -> dict[str, str]:
    return {sys.intern(key): sys.intern(value) for key, value in (labels or {}).items()}


def short_annotations(annotations: Labels | None) -> dict[str, str]:
    return shared_labels({key: value[:_LONGEST_ANNOTATION] for key, value in (annotations or {}).items()})


_shared_image = functools.lru_cache(maxsize=8192)(Image)


@dataclass(frozen=True, slots=True)
class Node:
    """Amounts are in millicores for `cpu`, and whole units (bytes, devices, pods) for the rest."""

    name: str
    uid: str = ""
    labels: Labels = field(default_factory=dict)
    annotations: Labels = field(default_factory=dict)
    allocatable: Mapping[str, int] = field(default_factory=dict)
    capacity: Mapping[str, int] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    images: tuple[Image, ...] = ()
    provider_id: str = ""
    system_uuid: str = ""
    declared_features: tuple[str, ...] = ()
    ready: bool = True
    """False if its condition Ready is False or Unknown. A node written by hand may have none."""
    deleting: bool = False

    @classmethod
    def parse(cls, raw: Json) -> Self:
        """Raises ShapeError."""
        node = read(raw, NODE)
        meta = node.metadata
        spec = node.spec or NODE_SPEC()
        status = node.status or NODE_STATUS()
        allocatable = _amounts(status.allocatable, "allocatable")
        capacity = _amounts(status.capacity, "capacity")
        images = [_shared_image(name, each.sizeBytes or 0) for each in status.images or () for name in each.names or ()]
        return cls(
            name=sys.intern(meta.name),
            uid=meta.uid or "",
            labels=shared_labels(meta.labels),
            annotations=short_annotations(meta.annotations),
            allocatable=allocatable or capacity,
            capacity=capacity or allocatable,
            taints=tuple(Taint(taint.key, taint.value or "", taint.effect) for taint in spec.taints or ()),
            unschedulable=bool(spec.unschedulable),
            images=tuple(images),
            provider_id=spec.providerID or "",
            system_uuid=(status.nodeInfo and status.nodeInfo.systemUUID) or "",
            declared_features=tuple(map(sys.intern, status.declaredFeatures or ())),
            ready=all(each.status in ("True", True) for each in status.conditions or () if each.type == "Ready"),
            deleting=bool(meta.deletionTimestamp),
        )

    @property
    def price(self) -> float:
        """By the hour; NaN when unknown. A user's annotation wins over the one that bursar keeps."""
        for key in (*USER_PRICE_ANNOTATIONS, PRICE_ANNOTATION):
            if key in self.annotations:
                return annotated_price(self.annotations[key])
        return math.nan

    @property
    def is_spot(self) -> bool:
        """By a well-known label, or by one that the policy's pricing names."""
        return self.annotations.get(SPOT_ANNOTATION) == "true" or is_spot(self.labels)

    @property
    def is_virtual(self) -> bool:
        """A virtual-kubelet or Fargate node. Its pods are billed and it is not, so it is no saving and no target."""
        return is_virtual(self.labels, self.taints)

    @property
    def accelerators(self) -> Accelerators:
        added = self.annotations.get(ACCELERATORS_ANNOTATION, "").split(",")
        return count_accelerators(self.labels, self.capacity, added)


def _amounts(quantities: Json | None, field: str) -> dict[str, int]:
    try:
        return {sys.intern(name): amount(name, quantity) for name, quantity in (quantities or {}).items()}
    except QuantityError as error:
        raise ShapeError(f"status.{field}: {error}") from None
