"""Prices that are far from those of similar nodes: a slipped decimal point, or a monthly price taken as hourly."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from statistics import median

FACTOR = 10
_FEWEST_PEERS = 3


def outliers(nodes: Iterable[tuple[str, Hashable, float]]) -> dict[str, float]:
    """Takes each node's name, kind and price. Gives the usual price of its kind for each node that is far from it."""
    kinds: dict[Hashable, dict[str, float]] = defaultdict(dict)
    for name, kind, price in nodes:
        kinds[kind][name] = price
    found: dict[str, float] = {}
    for prices in kinds.values():
        if len(prices) >= _FEWEST_PEERS and (usual := median(prices.values())) > 0:
            found |= {name: usual for name, price in prices.items() if is_far(price, usual)}
    return found


def is_far(price: float, usual: float) -> bool:
    # A point that slipped by one place is a factor of exactly ten, give or take rounding.
    return not usual / FACTOR * 1.001 < price < usual * FACTOR / 1.001
