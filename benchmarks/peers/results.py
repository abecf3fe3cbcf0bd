"""The saved results of runs, and their totals."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.peers.options import BURSAR, STOCK, Options


@dataclass(frozen=True)
class Result:
    options: Options
    void: list[str]
    phases: dict[str, dict]
    versions: dict[str, str]
    seconds: int
    cpu_seconds: dict[str, float]

    @property
    def bill(self) -> float:
        """Dollars an hour, with each phase counting alike."""
        return fmean(phase["bill"] for phase in self.phases.values())

    def listed(self, key: str) -> list[str]:
        """The `outages`, `one_zone` or `broken_rules` of all phases."""
        return [f"{each} ({name})" for name, phase in self.phases.items() for each in phase[key]]


def load(folder: Path) -> list[Result]:
    stored = [json.loads(path.read_text()) for path in folder.glob("*/results.json")]
    results = [Result(**each | {"options": Options(**each["options"])}) for each in stored]
    return sorted(results, key=lambda result: result.options)


def pairs(results: list[Result], autoscaler: str, spot: bool) -> list[tuple[Result, Result]]:
    """For each workload that has a sound run on both sides: the run without bursar, and the one with it."""
    sides: dict[str, dict[tuple[int, int], Result]] = {STOCK: {}, BURSAR: {}}
    for result in results:
        options = result.options
        if (options.autoscaler, options.spot) == (autoscaler, spot) and not result.void:
            sides[options.scheduler][options.seed, options.services] = result
    return [(stock, sides[BURSAR][key]) for key, stock in sides[STOCK].items() if key in sides[BURSAR]]


def saving(compared: list[tuple[Result, Result]]) -> float:
    """The share by which the bills with bursar are lower, taken together."""
    return 1 - sum(ours.bill for _, ours in compared) / sum(stock.bill for stock, _ in compared)
