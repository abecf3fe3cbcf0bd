"""The hourly bill, added up over the time that each node ran."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bursar._api.pricing import Pricing
from bursar._pricing.bill import bill
from bursar._pricing.terms import put_terms
from bursar.framework import Cluster, Floats, Node

HOUR = 3600


class Run(NamedTuple):
    """The time for which a node is paid."""

    node: Node
    start: float
    stop: float


@dataclass(frozen=True)
class RunningBill:
    start: float
    end: float
    node_hours: float
    times: Floats
    """Each moment at which the hourly bill changes. The first may be before `start`, when a node booted."""
    paid: Floats
    """By each of those moments."""

    @classmethod
    def of(cls, runs: Sequence[Run], start: float, end: float, pricing: Pricing | None) -> Self:
        commitments = pricing.commitments if pricing else ()
        expiries = sorted(each.ends_at for each in commitments if start < each.ends_at < end)
        first = min([start, *(run.start for run in runs)])
        periods = itertools.pairwise([first, *expiries, end])
        rates = dict(rate for period in periods for rate in _hourly_rates(runs, *period, pricing))
        times = [*rates, end]
        paid = np.cumsum([0, *(np.diff(times) * list(rates.values()) / HOUR)])
        return cls(start, end, sum(run.stop - run.start for run in runs) / HOUR, np.array(times), paid)

    @property
    def total(self) -> float:
        return float(self.paid[-1])

    def over_time(self, points: int = 200) -> tuple[Floats, Floats]:
        """Evenly spaced times from start to end, and the bill so far at each."""
        times = np.linspace(self.start, self.end, points)
        return times, np.interp(times, self.times, self.paid)


def _hourly_rates(
    runs: Sequence[Run], start: float, end: float, pricing: Pricing | None
) -> Iterator[tuple[float, float]]:
    """Each moment at which the bill changes, with the new bill. No commitment may end within the period."""
    added: defaultdict[float, list[Node]] = defaultdict(list)
    removed: defaultdict[float, list[Node]] = defaultdict(list)
    for run in runs:
        added[max(run.start, start)].append(run.node)
        removed[max(run.stop, start)].append(run.node)
    terms = Cluster()
    terms.clock = lambda: start
    put_terms(terms, pricing)
    hourly = bill((), terms)
    for time in sorted(time for time in {start, *added, *removed} if time < end):
        hourly = hourly.after(removed[time], added[time])
        yield time, hourly.total
