"""The price of a group's next node. What was set on one running node, or sent in a template, never lowers it."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence

from bursar._cluster.node import USER_PRICE_ANNOTATIONS
from bursar._nodegroups.discovery.labels import is_given
from bursar._pricing.lookup import well_known
from bursar._pricing.price_list import PriceList
from bursar._pricing.quote import PREPAID, Quote, kept_quote, price_annotations, users_quote, with_annotations
from bursar.framework import Node


def priced(template: Node, price_list: PriceList, stated: Collection[str] = ()) -> Node:
    """By the price sources. A label that may have been set by hand can raise the price, but not lower it.

    `stated` are keys that the group is known to give its nodes.
    """
    with_all = price_list.priced(template)

    def is_sure(key: str, value: str) -> bool:
        if is_given(key) or key in stated or value == template.name:
            return True
        return with_all.is_spot and price_list.priced(Node("", labels={key: value})).is_spot

    sure = {key: value for key, value in template.labels.items() if is_sure(key, value)}
    if len(sure) == len(template.labels):
        return with_all
    without = price_list.priced(dataclasses.replace(template, labels=sure))
    return dataclasses.replace(without, labels=template.labels) if without.price > with_all.price else with_all


def or_as_nodes(template: Node, nodes: Sequence[Node]) -> Node:
    """If no source prices it: the median price of the nodes that run, and of their most expensive type."""
    if template.price >= 0 or not nodes:
        return template
    by_hand = list(map(users_quote, nodes))
    quotes = by_hand if all(by_hand) else [from_a_source(node) for node in nodes]
    by_type = defaultdict(list)
    for node, quote in zip(nodes, quotes, strict=True):
        if quote and quote.price >= 0:
            by_type[well_known(node, "instanceType")].append(quote)
    medians = (sorted(each, key=lambda quote: quote.price)[len(each) // 2] for each in by_type.values())
    return with_quote(template, max(medians, key=lambda quote: quote.price, default=None))


def from_a_source(node: Node) -> Quote | None:
    """What the operator has left on it, unless that is the node's alone."""
    quote = kept_quote(node)
    if quote is None or users_quote(node) or quote.source in USER_PRICE_ANNOTATIONS:
        return None
    if quote.source == PREPAID:
        return None if quote.amortized is None else Quote(quote.amortized, "kept")
    return quote


def with_quote(template: Node, quote: Quote | None) -> Node:
    return with_annotations(template, price_annotations(template, quote))
