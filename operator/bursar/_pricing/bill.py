"""What a set of nodes costs. A saving is the difference of two bills, never a sum of prices."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from bursar._cluster.cluster import Cluster
from bursar._cluster.node import Node


@dataclass(frozen=True)
class Bill:
    total: float
    """By the hour. A node with no known price is left out."""

    def after(self, removed: Iterable[Node] = (), added: Iterable[Node] = ()) -> "Bill":
        """Its time depends on the nodes that change, so that a search can ask often."""
        return Bill(self.total - _priced(removed) + _priced(added))


def bill(nodes: Iterable[Node], cluster: Cluster) -> Bill:
    """`cluster` gives the terms on which nodes are bought. They need not be its own."""
    return Bill(0).after(added=nodes)


def _priced(nodes: Iterable[Node]) -> float:
    return math.fsum(price for node in nodes if not math.isnan(price := node.price))
