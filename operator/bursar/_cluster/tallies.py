"""Counts that follow objects as they come and go."""

from collections import Counter
from collections.abc import Hashable
from typing import Generic, TypeVar

from bursar._cluster.columns import Tallies
from bursar._cluster.types import Counts

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


def tally(table: dict[K, Counter[V]], key: K, item: V, step: int) -> None:
    """Leaves no zero and no empty Counter behind, so that `in` means "has some"."""
    counts = table.setdefault(key, Counter())
    counts[item] += step
    if not counts[item]:
        del counts[item]
        if not counts:
            del table[key]


class TalliesByName(Generic[K]):
    """Tallies fed by objects that name a node, which may come before that node does and outlast it."""

    def __init__(self, size: int) -> None:
        self._columns: Tallies[K] = Tallies(size)
        self._by_node: dict[str, Counter[K]] = {}
        self._rows: dict[str, int] = {}

    def __getitem__(self, key: K) -> Counts:
        return self._columns[key]

    def add(self, key: K, node: str, step: int) -> None:
        tally(self._by_node, node, key, step)
        if node in self._rows:
            self._columns.add(key, self._rows[node], step)

    def grow(self, size: int) -> None:
        self._columns.grow(size)

    def count_node(self, node: str, row: int, step: int) -> None:
        for key, count in self._by_node.get(node, {}).items():
            self._columns.add(key, row, step * count)
        if step > 0:
            self._rows[node] = row
        else:
            del self._rows[node]
