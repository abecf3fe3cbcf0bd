"""Node groups for people and for scripts."""

import math
from collections.abc import Iterable
from typing import Any

from bursar._nodegroups.discovery.karpenter import LeftOut
from bursar._nodegroups.groups import NodeGroup
from bursar._pricing.money import format_price
from bursar._pricing.price_list import some_of
from bursar.framework import CPU, MEMORY

_UNITS = {CPU: 1000, MEMORY: 2**30}


def _usable(group: NodeGroup, resource: str) -> float:
    return group.usable.get(resource, 0) / _UNITS[resource]


def _price_per(group: NodeGroup, resource: str) -> float | None:
    usable = _usable(group, resource)
    return round(group.price / usable, 6) if usable and not math.isnan(group.price) else None


def by_value(groups: Iterable[NodeGroup]) -> list[NodeGroup]:
    return sorted(groups, key=lambda group: ((price := _price_per(group, CPU)) is None, price or 0, group.name))


def as_json(group: NodeGroup) -> dict[str, Any]:
    """Amounts are in millicores for `cpu`, and whole units for the rest."""
    template = group.template
    return {
        "name": group.name,
        "autoscaler": group.autoscaler or None,
        "nodePool": group.pool or None,
        "nodes": group.size,
        "minSize": group.min_size,
        "maxSize": group.max_size,
        "price": None if math.isnan(group.price) else group.price,
        "pricePerCPU": _price_per(group, CPU),
        "pricePerGiB": _price_per(group, MEMORY),
        "spot": template.is_spot,
        "allocatable": dict(template.allocatable),
        "overhead": dict(group.overhead),
        "hostPorts": [f"{each.port}/{each.protocol}" for each in group.host_ports],
        "volumeLimits": dict(group.volume_limits),
        "preference": group.preference,
        "labels": dict(template.labels),
        "taints": [taint._asdict() for taint in template.taints],
        "unavailable": group.unavailable or None,
        "sources": list(group.sources),
    }


def as_row(group: NodeGroup) -> list[str]:
    per_unit = (_price_per(group, resource) for resource in _UNITS)
    return [
        group.name,
        group.autoscaler or "<none>",
        *("<none>" if size is None else str(size) for size in (group.size, group.min_size, group.max_size)),
        *(f"{round(_usable(group, resource), 2):g}" for resource in _UNITS),
        "<none>" if math.isnan(group.price) else format_price(group.price),
        *("<none>" if price is None else f"{price:.4f}" for price in per_unit),
        group.unavailable or _note(group),
    ]


def _note(group: NodeGroup) -> str:
    notes = {
        "spot": group.template.is_spot,
        f"preference {group.preference}": group.preference,
        "estimated": "prices" in group.sources,
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def as_sentence(left_out: LeftOut) -> str:
    return f"NodePool {left_out.pool}: left out the {left_out.what} {some_of(left_out.names)}: {left_out.reason}"
