"""Which nodes are best kept. The most expensive node is often the cheapest for what it can hold."""

import numpy as np

from bursar._cluster.types import Floats
from bursar.framework import Cluster, Mask


class Value:
    """What the room on each of `rows` is worth: the scarcer a resource is among them, the more it counts."""

    def __init__(self, cluster: Cluster, rows: list[int]) -> None:
        resources = sorted(name for name, column in cluster.requested.items() if column[rows].any())
        self._size, self._rows = cluster.size, np.array(rows, np.intp)
        self._room = np.array([cluster.allocatable[name][rows] for name in resources], float).reshape(-1, len(rows))
        self._demand = np.array([cluster.requested[name][rows].sum(dtype=float) for name in resources])
        supply = np.maximum(self._room.sum(axis=1), self._demand)
        self._weights = self._demand / supply**2
        self._price = np.maximum(np.nan_to_num(cluster.price[rows]), 1e-12)

    def for_money(self) -> Floats:
        """For each row of the cluster."""
        value = np.zeros(self._size)
        value[self._rows] = self._weights @ self._room / self._price
        return value

    def cheapest_cover(self, given: Mask) -> Mask:
        """The given nodes, and the best buys of the rest until all that is requested would fit. Later rows win ties."""
        chosen = given[self._rows]
        missing = self._demand - self._room[:, chosen].sum(axis=1)
        while (missing > 0).any() and not chosen.all():
            # Room beyond what is missing is worth nothing, so the last node is a small one if that will do.
            worth = self._weights @ np.minimum(self._room, missing.clip(0)[:, None]) / self._price * ~chosen
            if not worth.any():
                break
            best = (worth >= worth.max() * (1 - 1e-9)).nonzero()[0][-1]
            chosen[best] = True
            missing -= self._room[:, best]
        cover = given.copy()
        cover[self._rows] = chosen
        return cover
