"""A node's price: the user's annotation, else the first source that knows the node, adjusted."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bursar._api.pricing import MAX_PRICE, Adjustment
from bursar._capacity.prices.lookup import Lookup
from bursar._capacity.prices.money import format_price
from bursar._cluster.node import (
    PRICE_ANNOTATION,
    PRICE_SOURCE_ANNOTATION,
    USER_PRICE_ANNOTATIONS,
    Node,
    annotated_price,
)

PREPAID = "prepaid"
_ADJUSTED = " (adjusted)"


class Quote(NamedTuple):
    price: float
    """NaN if a user's annotation is garbled."""
    source: str


def quote(node: Node, sources: Iterable[tuple[str, Lookup | None]], adjustments: Sequence[Adjustment]) -> Quote | None:
    """A source with no lookup has never answered: the nodes that it priced before a restart keep their price."""
    if by_user := users_quote(node):
        return by_user
    selecting = [each for each in adjustments if each.node_selector.items() <= node.labels.items()]
    if any(each.prepaid for each in selecting):
        return Quote(0.0, PREPAID)
    for name, lookup in sources:
        if lookup is None:
            if (kept := kept_quote(node)) and kept.source.removesuffix(_ADJUSTED) == name:
                return kept
        elif (price := lookup(node)) is not None:
            for each in selecting:
                price = price * (1 - each.discount_percent / 100) * (1 + each.surcharge_percent / 100) + each.surcharge
                price = min(price, MAX_PRICE)
            return Quote(min(price, MAX_PRICE), name + _ADJUSTED if selecting else name)
    return None


def users_quote(node: Node) -> Quote | None:
    key = next((key for key in USER_PRICE_ANNOTATIONS if key in node.annotations), None)
    return Quote(annotated_price(node.annotations[key]), key) if key else None


def kept_quote(node: Node) -> Quote | None:
    """What bursar's own annotations say now."""
    price = annotated_price(node.annotations.get(PRICE_ANNOTATION, ""))
    return None if math.isnan(price) else Quote(price, node.annotations.get(PRICE_SOURCE_ANNOTATION, PRICE_ANNOTATION))


def annotation_changes(node: Node, wanted: Quote | None) -> dict[str, str | None]:
    """The merge patch that makes bursar's annotations say this. Empty if they do."""
    if wanted is None or math.isnan(wanted.price):
        # A price with no source beside it was put there by someone else, and is not bursar's to remove.
        is_ours = PRICE_SOURCE_ANNOTATION in node.annotations
        return dict.fromkeys((PRICE_ANNOTATION, PRICE_SOURCE_ANNOTATION)) if is_ours else {}
    changes: dict[str, str | None] = {
        PRICE_ANNOTATION: format_price(wanted.price),
        PRICE_SOURCE_ANNOTATION: wanted.source,
    }
    return {} if changes.items() <= node.annotations.items() else changes
