"""How much more room the pods will soon need, judged by the last hours."""

from collections import deque

import numpy as np

from bursar._capacity.demand import Demand

_AHEAD_SECONDS, _MEMORY_SECONDS = 1800, 7200
_QUANTILE = 0.6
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
        """The value by which the demand has often risen within half an hour. It is 0 for a steady workload."""
        if not self._samples:
            return 0
        times = np.array([time for time, _ in self._samples])
        totals = np.array([[total.get(name, 0) for name in demand.resources.names] for _, total in self._samples])
        values = (totals @ demand.unit_prices).tolist()
        ends = np.searchsorted(times, times + _AHEAD_SECONDS, side="right").tolist()
        return float(np.quantile([max(values[start:end]) - values[start] for start, end in enumerate(ends)], _QUANTILE))
