"""What each of many nodes adds to a bill, for a search to rank them by. What it then saves is the bill's to say."""

from collections.abc import Iterable, Sequence

import numpy as np

from bursar._cluster.cluster import Cluster
from bursar._cluster.columns import Domains
from bursar._cluster.commitments import Eligibility, eligibilities, pools_of
from bursar._cluster.node import Node
from bursar._cluster.types import Floats, Mask
from bursar._pricing.bill import Bill

# What a node takes of a pool is not there for the next. So of two covered nodes, the better buy still leads.
_COVERED_SHARE = 0.01


def running_margins(bill: Bill, cluster: Cluster, on_bill: Mask) -> Floats:
    """For each row, what the bill would fall by without its node or, for one that is not on it, rise by with it."""
    if not bill.has_commitments:
        return cluster.price
    alike = eligibilities(cluster)
    without = np.minimum(cluster.price, alike.map(bill.excess))
    return _ranked(np.where(on_bill, without, cluster.price - alike.map(bill.room)), cluster.price)


class Offered:
    """Nodes that may be added to a bill."""

    def __init__(self, nodes: Sequence[Node], cluster: Cluster) -> None:
        pools = pools_of(cluster)
        self._nodes = nodes
        self._prices = np.array([node.price for node in nodes])
        self._alike: Domains[Eligibility] = Domains(len(nodes))
        for at, node in enumerate(nodes):
            self._alike.set(at, pools.eligibility(node) or None)

    def margins(self, bill: Bill, counts: Floats | float = 1) -> Floats:
        """Of adding so many of each, and none of the others."""
        listed = self._prices * counts
        return _ranked(listed - self._alike.map(bill.room), listed)

    def margins_after(self, bill: Bill, removed: Iterable[Node], taken: Iterable[int]) -> Floats:
        """Once those at the positions `taken` have been added."""
        if not bill.has_commitments:
            return self._prices
        return self.margins(bill.after(removed, [self._nodes[at] for at in taken]))

    def most_covered(self, bill: Bill) -> float:
        """From 0 to 1: the largest part of one's price that commitments would take."""
        return float((1 - self.margins(bill) / np.maximum(self._prices, 1e-12))[self._prices > 0].max(initial=0))


def _ranked(margins: Floats, listed: Floats) -> Floats:
    return np.maximum(margins, _COVERED_SHARE * listed)
