"""How much more room the pods will soon need, judged by the last hours."""

from collections import deque

import numpy as np

from bursar._nodegroups.demand import Demand
from bursar.framework import Floats

_AHEAD_SECONDS, _MEMORY_SECONDS = 1800, 7200
_QUANTILE = 0.85
# The room that has some chance of a use is this many such rises, and at most this share of the present demand.
_RISES, _MOST = 4, 0.5
# Room that is at hand spares a hurried purchase of small nodes, and the evictions that would correct it.
_PREMIUM = 1.3
_SAMPLE_SECONDS = 30


class Growth:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, dict[str, float]]] = deque()

    def observe(self, now: float, demand: Demand) -> None:
        while self._samples and self._samples[0][0] < now - _MEMORY_SECONDS:
            self._samples.popleft()
        if not self._samples or now >= self._samples[-1][0] + _SAMPLE_SECONDS:
            self._samples.append((now, dict(zip(demand.resources.names, demand.running.tolist(), strict=True))))

    def expected(self, demand: Demand) -> float:
        """The value of the room that may soon find a use. It is 0 for a steady workload."""
        if not self._samples:
            return 0
        times = np.array([time for time, _ in self._samples])
        totals = np.array([[total.get(name, 0) for name in demand.resources.names] for _, total in self._samples])
        values = (totals @ demand.unit_prices).tolist()
        ends = np.searchsorted(times, times + _AHEAD_SECONDS, side="right").tolist()
        rise = np.quantile([max(values[start:end]) - values[start] for start, end in enumerate(ends)], _QUANTILE)
        return min(_RISES * float(rise), _MOST * demand.value)


def worth_of_room(room: Floats | float, expected: Floats | float) -> Floats:
    """Each further unit waits longer for its pod, so its worth falls evenly, to nothing at the `expected` growth."""
    filled = np.minimum(room, expected)
    return np.asarray(_PREMIUM * filled * (1 - filled / np.maximum(2 * expected, 1e-12)))
