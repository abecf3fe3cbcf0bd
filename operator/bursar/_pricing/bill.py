"""What a set of nodes costs. A saving is the difference of two bills, never a sum of prices."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

from bursar._api.pricing import Commitment
from bursar._cluster.cluster import Cluster
from bursar._cluster.commitments import Coverage, Eligibility, Pools, Spend, pools_of
from bursar._cluster.node import Node


class PoolUse(NamedTuple):
    commitment: Commitment
    """It has `name`, `per_hour`, `end` and `ends_at`."""
    used: float
    """From 0 to 1."""

    @property
    def stranded(self) -> float:
        """By the hour: what is paid, and covers no node."""
        return self.commitment.per_hour * (1 - self.used)


class Bill:
    """Amounts are by the hour. A node with no known price is left out, and a prepaid one costs nothing."""

    def __init__(self, pools: Pools, eligible: Spend, ineligible: float) -> None:
        self._pools = pools
        self._eligible = eligible
        self._ineligible = ineligible
        self.total = ineligible + pools.cost(eligible) if pools.commitments else ineligible
        """Every commitment in force, used or not, and the list price of what they do not cover."""

    def after(self, removed: Iterable[Node] = (), added: Iterable[Node] = ()) -> "Bill":
        """Its time depends on the nodes that change, so that a search can ask often."""
        eligible = dict(self._eligible)
        ineligible = [self._ineligible]
        for sign, nodes in ((-1, removed), (1, added)):
            for node in nodes:
                if math.isnan(price := node.price):
                    continue
                if eligibility := self._pools.eligibility(node):
                    eligible[eligibility] = eligible.get(eligibility, 0) + sign * price
                else:
                    ineligible.append(sign * price)
        return Bill(self._pools, eligible, math.fsum(ineligible))

    def room(self, eligibility: Eligibility | None) -> float:
        return self._pools.room(self._eligible, eligibility)

    def excess(self, eligibility: Eligibility | None) -> float:
        return self._pools.excess(self._eligible, eligibility)

    @property
    def has_commitments(self) -> bool:
        return bool(self._pools.commitments)

    @property
    def pools(self) -> list[PoolUse]:
        """The commitments in force, in the order in which they apply."""
        return [
            PoolUse(each, min(max(math.fsum(covered.values()) / each.covers, 0), 1))
            for each, covered in zip(self._pools.commitments, self._coverage.covered, strict=True)
        ]

    @property
    def stranded(self) -> float:
        return math.fsum(pool.stranded for pool in self.pools)

    def cost_of(self, node: Node) -> float:
        """The part of the bill that one of its nodes bears. Those of all its nodes and `stranded` add up to `total`."""
        eligibility = self._pools.eligibility(node)
        if not (whole := self._eligible.get(eligibility)):
            return node.price
        committed = math.fsum(
            self._coverage.covered[at][eligibility] * (1 - self._pools.commitments[at].discount_percent / 100)
            for at in eligibility
        )
        return node.price * committed / whole + self.uncovered(node)

    def uncovered(self, node: Node) -> float:
        """The part of one of its nodes' list price that no commitment covers."""
        eligibility = self._pools.eligibility(node)
        if not (whole := self._eligible.get(eligibility)):
            return node.price
        return node.price * self._coverage.on_demand[eligibility] / whole

    @functools.cached_property
    def _coverage(self) -> Coverage:
        return self._pools.cover(self._eligible)


def bill(nodes: Iterable[Node], cluster: Cluster) -> Bill:
    """`cluster` gives the commitments, as they stand at `cluster.now`. The nodes need not be its own.

    Every bill holds all the commitments. So what some nodes add is a difference of two, and not a bill of those alone.
    """
    return Bill(pools_of(cluster), {}, 0).after(added=nodes)
