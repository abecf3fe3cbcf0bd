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

PREPAID = "prepaid"


class Quote(NamedTuple):
    price: float
    """NaN if a user's annotation is garbled."""
    source: str
    amortized: float | None = None
    """What a prepaid node's hour has cost, if that is known."""


def is_known(found: Quote | None) -> bool:
    return found is not None and not math.isnan(found.price)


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
    return Quote(price, source, None if math.isnan(amortized) else amortized)


def price_annotations(node: Node, wanted: Quote | None) -> dict[str, str | None]:
    """What bursar's annotations should say. None stands for one that should not be there."""
    if wanted is None or math.isnan(wanted.price):
        # A price with no source beside it was put there by someone else, and is not bursar's to remove.
        is_ours = PRICE_SOURCE_ANNOTATION in node.annotations
        return dict.fromkeys((PRICE_ANNOTATION, PRICE_SOURCE_ANNOTATION, AMORTIZED_PRICE_ANNOTATION)) if is_ours else {}
    return {
        PRICE_ANNOTATION: format_price(wanted.price),
        PRICE_SOURCE_ANNOTATION: wanted.source,
        AMORTIZED_PRICE_ANNOTATION: None if wanted.amortized is None else format_price(wanted.amortized),
    }


def with_annotations(node: Node, changes: Mapping[str, str | None]) -> Node:
    if all(node.annotations.get(key) == value for key, value in changes.items()):
        return node
    merged = {**node.annotations, **changes}
    return replace(node, annotations={key: value for key, value in merged.items() if value is not None})
