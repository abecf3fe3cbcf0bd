"""Amounts rounded for print, such that every column adds up to its total to the last digit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from bursar._analysis.report.costs import Costs, Part
from bursar._pricing.money import HOURS_IN_A_MONTH

_FINE_BELOW = 10
"""A cluster that costs less than this an hour needs more than two decimals."""


_AMOUNTS = ("hour", "month", "idle_month", "percent")


def rounded(amount: float, decimals: int) -> Decimal:
    return Decimal(round(amount * 10**decimals)).scaleb(-decimals)


def apportion(parts: Sequence[float], total: Decimal, decimals: int) -> list[Decimal]:
    """Rounds each part down, and then those up that lost most by it, until they add up to `total`."""
    exact = [part * 10**decimals for part in parts]
    units = [math.floor(each) for each in exact]
    missing = int(total.scaleb(decimals)) - sum(units)
    by_loss = sorted(range(len(units)), key=lambda n: units[n] - exact[n])
    for n in by_loss[: max(missing, 0)]:
        units[n] += 1
    if units:  # Rounding elsewhere can leave a unit more to settle; the largest part bears it.
        units[units.index(max(units))] += int(total.scaleb(decimals)) - sum(units)
    return [Decimal(each).scaleb(-decimals) for each in units]


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    count: int
    hour: Decimal
    month: Decimal
    idle_month: Decimal
    percent: Decimal

    @classmethod
    def sum(cls, name: str, lines: Sequence["Line"]) -> "Line":
        amounts = (sum((getattr(line, key) for line in lines), Decimal(0)) for key in _AMOUNTS)
        return cls(name, sum(line.count for line in lines), *amounts)


class Ledger:
    def __init__(self, costs: Costs) -> None:
        self.decimals, self._total = 4 if costs.total < _FINE_BELOW else 2, costs.total
        self.total = self._line("Total", costs.total, costs.idle)
        self.idle = self._line("Idle", costs.idle, costs.idle)
        used = Line("Used", 0, *(getattr(self.total, key) - getattr(self.idle, key) for key in _AMOUNTS))
        self._used = used
        self.namespaces, self.types = self.of_pods(costs.namespaces), self._lines(costs.types, self.total)
        nodes = [Part(node.name, node.pods, node.price, node.idle) for node in costs.nodes]
        stranded = [part for part in costs.types if not part.count]
        self.nodes = self._lines([*nodes, *stranded], self.total)[: len(nodes)]

    def of_pods(self, parts: Sequence[Part]) -> list[Line]:
        """For any grouping of the pods. With `idle`, the lines add up to the total."""
        return self._lines(parts, self._used)

    def _exact(self, cost: float, idle: float) -> list[tuple[float, int]]:
        """Each of a line's amounts, with its decimals."""
        percent = 100 * cost / self._total if self._total else 0
        return [(cost, self.decimals), (cost * HOURS_IN_A_MONTH, 2), (idle * HOURS_IN_A_MONTH, 2), (percent, 0)]

    def _line(self, name: str, cost: float, idle: float) -> Line:
        return Line(name, 0, *(rounded(*each) for each in self._exact(cost, idle)))

    def _lines(self, parts: Sequence[Part], total: Line) -> list[Line]:
        exact = zip(*(self._exact(part.cost, part.idle) for part in parts), strict=True)
        columns = [
            apportion([amount for amount, _ in column], getattr(total, key), decimals=column[0][1])
            for key, column in zip(_AMOUNTS, exact, strict=False)
        ]
        return [Line(part.name, part.count, *amounts) for part, *amounts in zip(parts, *columns, strict=True)]


def shortened(lines: Sequence[Line], most: int, noun: str) -> list[Line]:
    """The first lines, and one for all the rest."""
    if len(lines) <= most + 1:
        return list(lines)
    return [*lines[:most], Line.sum(f"{len(lines) - most:,} other {noun}", lines[most:])]
