"""Prices for commands that run without the operator."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from bursar._api.pricing import Pricing
from bursar._capacity.prices.default_rates import default_rates
from bursar._capacity.prices.formats import read_table
from bursar._capacity.prices.lookup import Lookup, price_by_rates, price_by_tables
from bursar._capacity.prices.quote import Quote, annotation_changes, kept_quote, quote
from bursar._capacity.prices.table import Table
from bursar._cluster.node import Node
from bursar._cluster.types import Json

_MOST_PROBLEMS = 10


@dataclass(frozen=True, slots=True)
class PricedNodes:
    nodes: list[Json]
    """Copies, annotated as the operator would annotate them."""
    notes: list[str]
    """What a reader of the figures should know."""
    estimated: bool
    """Whether no node had a price, so that OpenCost's default rates were used."""


def read_prices(path: str | os.PathLike[str] | None) -> Table | None:
    return None if path is None else read_table(path)


def price_nodes(nodes: Iterable[Json], *, table: Table | None = None, pricing: Pricing | None = None) -> PricedNodes:
    """A user's annotation wins; then the table; the price that the operator left on the node; the policy's rates."""
    raws, pricing = list(nodes), pricing or Pricing()
    records = [Node.parse(raw) for raw in raws]
    from_table: list[tuple[str, Lookup]] = [("table", partial(price_by_tables, [table]))] if table else []
    from_rates = [("rates", partial(price_by_rates, source.rates)) for source in pricing.sources if source.rates]
    notes = [f"price table, {problem}" for problem in table.problems[:_MOST_PROBLEMS]] if table else []
    if table and len(table.problems) > _MOST_PROBLEMS:
        notes.append(f"price table: {len(table.problems) - _MOST_PROBLEMS} more rows cannot be read")
    if table and records and all(price_by_tables([table], node) is None for node in records):
        notes.append("no row of the price table matches a node")

    adjustments = pricing.adjustments
    quotes = [
        quote(node, from_table, adjustments) or kept_quote(node) or quote(node, from_rates, adjustments)
        for node in records
    ]
    estimated = bool(records) and not any(map(_is_known, quotes))
    if estimated:
        default = [("default rates", partial(price_by_rates, default_rates()))]
        quotes = [quote(node, default, adjustments) for node in records]
        notes.append("no node has a price, so these are estimates from OpenCost's default rates; give --prices FILE")
    if unknown := len(quotes) - sum(map(_is_known, quotes)):
        notes.append(f"{unknown} of {len(quotes)} nodes have no price")
    return PricedNodes(list(map(_annotated, raws, records, quotes)), notes, estimated)


def _is_known(found: Quote | None) -> bool:
    return found is not None and not math.isnan(found.price)


def _annotated(raw: Json, node: Node, found: Quote | None) -> Json:
    merged = (raw["metadata"].get("annotations") or {}) | annotation_changes(node, found)
    annotations = {key: value for key, value in merged.items() if value is not None}
    return raw | {"metadata": raw["metadata"] | {"annotations": annotations}}
