"""Prices that are too unlikely to act on until a person confirms them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median_high, median_low
from typing import NamedTuple

from bursar._api.pricing import ConfirmedPrice
from bursar._cluster.cluster import Cluster
from bursar._cluster.node import PRICE_SOURCE_ANNOTATION, Node, annotated_price
from bursar._cluster.quantity import CPU, MEMORY
from bursar._pricing.default_rates import PER_CPU, PER_GIB
from bursar._pricing.lookup import kind_of
from bursar._pricing.quote import LAST_PRICE_ANNOTATION, is_from_a_source, users_quote
from bursar._pricing.terms import confirmations

# Real types differ by up to ten times for their size. A price that is 100 times off is still beyond this.
_FAR_FROM_ITS_SIZE = 25
# About what the cheapest cost by the hour. Only a price that is too low is judged by it.
_LEAST_PER_ACCELERATOR = 0.25
# Spot costs from a tenth of the on-demand price to all of it.
_USUAL_SPOT_SHARE = 0.35
# A live price drifts, which needs no new confirmation.
_DRIFT = 2
_MOST_NOTES = 5


class Suspect(NamedTuple):
    kind: str
    """The instance type or, with none, the size."""
    price: float
    cause: str

    def __str__(self) -> str:
        return f"the price of {self.kind}, {self.price:.4g}, {self.cause}"

    @property
    def reason(self) -> str:
        """Why a node stays, or why nothing is bought from a group."""
        return f"{self}, and is not confirmed"


class _Offer(NamedTuple):
    """All that is judged of a node."""

    kind: str
    price: float
    size: float
    """What its CPU, memory and accelerators cost at the usual rates. 0 if it has reported none."""


class Suspects:
    """Judges the running nodes together with `templates`, those that can be bought: each is evidence on the others."""

    def __init__(self, cluster: Cluster, templates: Iterable[Node] = ()) -> None:
        confirmed = confirmations(cluster).confirmed
        nodes: defaultdict[_Offer, list[Node]] = defaultdict(list)
        for node in (*cluster.nodes.values(), *templates):
            if offer := _offer(node):
                nodes[offer].append(node)
        jumps = _jumps(nodes)
        last = {offer: _last_price(offer, jumps[offer.kind]) for offer in nodes}
        # Accelerators may cost many times what the rest of a node does.
        plain = {offer for offer, alike in nodes.items() if not alike[0].accelerators.total}
        steady = [offer for offer in plain if offer.size and offer.price and last[offer] is None]
        usual = _usual_rate({offer: len(nodes[offer]) for offer in steady})
        # Only a running node shows that a price has been steady. A whole table may have jumped.
        witnessed = _usual_rate({offer: len(nodes[offer]) for offer in steady if _runs(nodes[offer][0], cluster)})
        self._found: dict[_Offer, Suspect] = {}
        for offer in nodes:
            cause = _cause(offer, last[offer], usual, witnessed, has_accelerators=offer not in plain)
            if cause and not is_confirmed(offer.kind, offer.price, confirmed):
                self._found[offer] = Suspect(offer.kind, offer.price, cause)
        self.nodes = {
            node.name: suspect
            for offer, suspect in self._found.items()
            for node in nodes[offer]
            if _runs(node, cluster)
        }
        """The running nodes whose price is suspect, by name."""

    def of(self, node: Node) -> Suspect | None:
        offer = _offer(node) if self._found else None
        return self._found.get(offer) if offer else None

    def all(self) -> list[Suspect]:
        """One for each kind and price."""
        return sorted({each[:2]: each for each in sorted(self._found.values())}.values())

    def notes(self) -> list[str]:
        found = self.all()
        if not found:
            return []
        named = "; ".join(map(str, found[:_MOST_NOTES]))
        if len(found) > _MOST_NOTES:
            named += f"; and {len(found) - _MOST_NOTES} more"
        return [
            f"{named[0].upper()}{named[1:]}. No such node is launched, emptied or moved to until the price is "
            "corrected, or confirmed with `bursar prices confirm`."
        ]


def is_confirmed(kind: str, price: float, confirmed: Sequence[ConfirmedPrice]) -> bool:
    return any(each.type.lower() == kind.lower() and _is_near(price, each.price) for each in confirmed)


def _is_near(price: float, other: float) -> bool:
    return other / _DRIFT <= price <= other * _DRIFT


def _offer(node: Node) -> _Offer | None:
    """None if it is prepaid, or has no price, or one that a person set on it."""
    if not is_from_a_source(node.annotations.get(PRICE_SOURCE_ANNOTATION)) or users_quote(node):
        return None
    price = node.price
    if math.isnan(price):
        return None
    size = node.capacity.get(CPU, 0) / 1000 * PER_CPU + node.capacity.get(MEMORY, 0) / 2**30 * PER_GIB
    size += node.accelerators.total * _LEAST_PER_ACCELERATOR
    if node.is_spot:
        size *= _USUAL_SPOT_SHARE
    return _Offer(kind_of(node), price, round(size, 3))


def _jumps(nodes: dict[_Offer, list[Node]]) -> defaultdict[str, set[tuple[float, float]]]:
    """Each kind's prices that are far from their last, with that last one."""
    found = defaultdict(set)
    for offer, alike in nodes.items():
        for text in {node.annotations.get(LAST_PRICE_ANNOTATION, "") for node in alike}:
            if (last := annotated_price(text)) > 0:
                found[offer.kind].add((offer.price, last))
    return found


def _last_price(offer: _Offer, jumps: set[tuple[float, float]]) -> float | None:
    """The one that it has jumped from. A new node has none, so the others of its kind speak for it."""
    return min((last for price, last in jumps if _is_near(offer.price, price)), default=None)


def _cause(offer: _Offer, last: float | None, usual: float, witnessed: float, *, has_accelerators: bool) -> str:
    def is_far_from_its_size(price: float, rate: float) -> bool:
        expected = rate * offer.size
        is_high = price > expected * _FAR_FROM_ITS_SIZE and not has_accelerators
        return expected > 0 and (is_high or price < expected / _FAR_FROM_ITS_SIZE)

    if offer.price == 0:
        return "would make it free"
    # A jump from a price that did not suit the size is a correction.
    if last is not None and not is_far_from_its_size(last, witnessed):
        return f"is far from its last price, {last:.4g}"
    if is_far_from_its_size(offer.price, usual):
        return f"is far from the {usual * offer.size:.2g} that other nodes cost for its size"
    return ""


def _runs(node: Node, cluster: Cluster) -> bool:
    return cluster.nodes.get(node.name) is node


def _usual_rate(counts: dict[_Offer, int]) -> float:
    """A price over a size, in whatever currency; 0 if unknown. A kind has one vote: one row prices all its nodes."""
    rates: defaultdict[str, list[float]] = defaultdict(list)
    for offer, count in counts.items():
        rates[offer.kind] += [offer.price / offer.size] * count
    votes = [_middle(each) for each in rates.values()]
    return _middle(votes) if votes else 0


def _middle(rates: list[float]) -> float:
    """Of two in the middle, the one that is likelier in dollars."""
    return min(median_low(rates), median_high(rates), key=lambda rate: abs(math.log(rate)))
