"""How a cluster's spot nodes are shared among markets, and the markets that should get no more."""

from collections import Counter
from collections.abc import Iterable, Mapping

from bursar._api.memory import Backoff, backing_off
from bursar._cluster.markets import Markets, market_of
from bursar.framework import CPU, Cluster, Node


def interrupted_markets(cluster: Cluster, backoffs: Mapping[str, Backoff]) -> set[str]:
    """Now or lately."""
    return cluster.index(Markets).interrupted | backing_off(backoffs, cluster.now).keys()


class Holdings:
    """By CPUs. A market is full once it is past the share, so a small cluster can always have one node in each."""

    def __init__(self, percent: float, nodes: Iterable[Node] = ()) -> None:
        self._percent = percent
        self._cpus: Counter[str] = Counter()
        """The spot nodes of no known type are under ""."""
        for node in nodes:
            self.count(node, 1)

    def count(self, node: Node, step: int) -> None:
        if node.is_spot:
            self._cpus[market_of(node)] += step * _cpus(node)

    def after(self, removed: Iterable[Node] = (), added: Iterable[Node] = ()) -> "Holdings":
        changed = Holdings(self._percent)
        changed._cpus = self._cpus.copy()
        for node in removed:
            changed.count(node, -1)
        for node in added:
            changed.count(node, 1)
        return changed

    def suppose(self, node: Node) -> None:
        """The node may come in another's place, so its market counts it and the total does not."""
        if node.is_spot:
            self.count(node, 1)
            self._cpus[""] -= _cpus(node)

    def full(self) -> set[str]:
        most = self._percent / 100 * self._cpus.total()
        return {market for market, cpus in self._cpus.items() if market and cpus > most}

    def crowded(self, nodes: Iterable[Node]) -> set[str]:
        """The markets that would be full even without the largest of their `nodes`."""
        full = self.full()
        largest = {market_of(node): node for node in sorted(nodes, key=_cpus)} if full else {}
        return {market for market in full & largest.keys() if market in self.after([largest[market]]).full()}


def _cpus(node: Node) -> int:
    return node.capacity.get(CPU, 0)
