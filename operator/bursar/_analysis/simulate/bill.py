"""What the nodes cost, given when each one ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

HOUR = 3600


class Run(NamedTuple):
    """One stretch of time for which a node is paid."""

    node: str
    price: float
    start: float
    stop: float


@dataclass(frozen=True, slots=True)
class Bill:
    runs: Sequence[Run]
    start: float
    end: float

    @property
    def total(self) -> float:
        return sum(run.price * (run.stop - run.start) for run in self.runs) / HOUR

    @property
    def node_hours(self) -> float:
        return sum(run.stop - run.start for run in self.runs) / HOUR

    def over_time(self, points: int = 200) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Evenly spaced times from start to end, and the bill so far at each."""
        times = np.linspace(self.start, self.end, points)
        price, start, stop = np.array([run[1:] for run in self.runs], dtype=np.float64).reshape(-1, 3).T
        return times, np.array([price @ (np.clip(time, start, stop) - start) / HOUR for time in times])
