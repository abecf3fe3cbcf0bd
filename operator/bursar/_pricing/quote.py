"""A node's price with its source, and the annotations that hold it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from bursar._cluster.node import (
    AMORTIZED_PRICE_ANNOTATION,
    PRICE_ANNOTATION,
    PRICE_SOURCE_ANNOTATION,
    USER_PRICE_ANNOTATIONS,
    Node,
    annotated_price,
)
from bursar._pricing.money import format_price
from bursar._pricing.outliers import is_far

PREPAID = "prepaid"
LAST_PRICE_ANNOTATION = "bursar.dev/cost-before"
"""The price from which a node's has jumped, until the jump is confirmed or undone. It outlasts a leader."""
LOWEST_PRICE_ANNOTATION = "bursar.dev/cost-is-lowest"
"""Present if the price is the lowest of the region's zones, so that the node may cost more."""

_OURS = (
    PRICE_ANNOTATION,
    PRICE_SOURCE_ANNOTATION,
    AMORTIZED_PRICE_ANNOTATION,
    LAST_PRICE_ANNOTATION,
    LOWEST_PRICE_ANNOTATION,
)


class Quote(NamedTuple):
    price: float
    """NaN if a user's annotation is garbled."""
    source: str
    amortized: float | None = None
    """What a prepaid node's hour has cost, if that is known."""
    is_lowest: bool = False
    """Whether it is the lowest of the region's zones."""


def is_known(found: Quote | None) -> bool:
    return found is not None and not math.isnan(found.price)


def is_from_a_source(source: str | None) -> bool:
    """Whether a price with this `bursar.dev/cost-source` is neither prepaid nor set by a person."""
    return source not in (None, PREPAID, PRICE_ANNOTATION, *USER_PRICE_ANNOTATIONS)


def users_quote(node: Node) -> Quote | None:
    key = next((key for key in USER_PRICE_ANNOTATIONS if key in node.annotations), None)
    return Quote(annotated_price(node.annotations[key]), key) if key else None


def kept_quote(node: Node) -> Quote | None:
    """What bursar's own annotations say now."""
    price = annotated_price(node.annotations.get(PRICE_ANNOTATION, ""))
    if math.isnan(price):
        return None
    amortized = annotated_price(node.annotations.get(AMORTIZED_PRICE_ANNOTATION, ""))
    source = node.annotations.get(PRICE_SOURCE_ANNOTATION, PRICE_ANNOTATION)
    is_lowest = LOWEST_PRICE_ANNOTATION in node.annotations
    return Quote(price, source, None if math.isnan(amortized) else amortized, is_lowest)


def price_annotations(node: Node, wanted: Quote | None) -> dict[str, str | None]:
    """What bursar's annotations should say. None stands for one that should not be there."""
    if wanted is None or math.isnan(wanted.price):
        # A price with no source beside it was put there by someone else, and is not bursar's to remove.
        is_ours = PRICE_SOURCE_ANNOTATION in node.annotations
        return dict.fromkeys(_OURS) if is_ours else {}
    last = _jumped_from(node, wanted)
    return {
        PRICE_ANNOTATION: format_price(wanted.price),
        PRICE_SOURCE_ANNOTATION: wanted.source,
        AMORTIZED_PRICE_ANNOTATION: None if wanted.amortized is None else format_price(wanted.amortized),
        LAST_PRICE_ANNOTATION: None if last is None else format_price(last),
        LOWEST_PRICE_ANNOTATION: "true" if wanted.is_lowest else None,
    }


def _jumped_from(node: Node, wanted: Quote) -> float | None:
    if not (is_from_a_source(wanted.source) and is_from_a_source(node.annotations.get(PRICE_SOURCE_ANNOTATION))):
        return None
    last = annotated_price(node.annotations.get(LAST_PRICE_ANNOTATION) or node.annotations.get(PRICE_ANNOTATION, ""))
    return last if last > 0 and is_far(wanted.price, last) else None


def with_annotations(node: Node, changes: Mapping[str, str | None]) -> Node:
    if all(node.annotations.get(key) == value for key, value in changes.items()):
        return node
    merged = {**node.annotations, **changes}
    return replace(node, annotations={key: value for key, value in merged.items() if value is not None})
