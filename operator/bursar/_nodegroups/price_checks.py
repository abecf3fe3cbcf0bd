"""Keeps bursar from buying at a price that it cannot rely on."""

import dataclasses
from collections.abc import Sequence

from bursar._nodegroups.groups import NodeGroup
from bursar._pricing.price_list import is_reserved
from bursar._pricing.quote import LOWEST_PRICE_ANNOTATION, users_quote
from bursar._pricing.suspects import Suspects
from bursar._pricing.terms import confirmations
from bursar.framework import Cluster

_RESERVED = "how much of its capacity reservation is left is not known"
_LOWEST_SPOT = (
    "its spot price is the region's lowest, and not its zone's; "
    "give a table of spot prices by zone, or set pricing.launchAtLowestSpotPrice"
)


def with_checked_prices(groups: Sequence[NodeGroup], cluster: Cluster) -> list[NodeGroup]:
    suspects = Suspects(cluster, (group.template for group in groups))
    accepts_lowest = confirmations(cluster).launch_at_lowest_spot_price
    checked = []
    for group in groups:
        if suspect := suspects.of(group.template):
            checked.append(dataclasses.replace(_unavailable(group, suspect.reason), is_price_suspect=True))
        elif is_reserved(group.template):
            checked.append(_unavailable(group, _RESERVED))
        elif LOWEST_PRICE_ANNOTATION in group.template.annotations and not accepts_lowest and not _is_set(group):
            checked.append(_unavailable(group, _LOWEST_SPOT))
        else:
            checked.append(group)
    return checked


def _is_set(group: NodeGroup) -> bool:
    return users_quote(group.template) is not None


def _unavailable(group: NodeGroup, reason: str) -> NodeGroup:
    return dataclasses.replace(group, unavailable=group.unavailable or reason)
