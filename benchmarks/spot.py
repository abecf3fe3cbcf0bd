"""The bill and the outages on generated days with spot interruptions, beside always buying the cheapest.

A day's harm is the time for which its worst-hit service had no replica. The table is Markdown and has the means of
the days. Each replay's details go to standard error.
"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from benchmarks.markdown import AUTOSCALER_NAMES, detail, grouped, table
from bursar._analysis.simulate import generated
from bursar._analysis.simulate.comparison import replay_of, stock_replay
from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.policies import CHEAPEST, MOST_ALLOCATED
from bursar._engine.profile import Profile

_DEFAULTS = {"rebalance": {"interval": "5m", "replace": {}, "allow": {"spot": True}}}
# With 99, one replica of each service stays on demand. With 100, only the rules about markets are left.
_SPECS = {"bursar": _DEFAULTS} | {
    f"spotPercent={most}": _DEFAULTS | {"adjustScores": [{"name": "Availability", "args": {"spotPercent": most}}]}
    for most in (99, 100)
}
POLICIES = (CHEAPEST, MOST_ALLOCATED, *_SPECS)
_SHOWN = ("bursar", "spotPercent=100")
_LABELS = {
    CHEAPEST: "`Cheapest`",
    "bursar": "**bursar**",
    "spotPercent=99": "bursar with `spotPercent: 99`",
    "spotPercent=100": "bursar with `spotPercent: 100`",
}


class Day(NamedTuple):
    bill: float
    longest_outage: float
    all_outages: float
    interrupted: float
    evictions: float
    unplaced: float


def replay(seed: int, fleet: Fleet, policy: str) -> Day:
    trace = generated.spot(seed)
    if policy in _SPECS:
        outcome = replay_of(trace, Profile(_SPECS[policy]), fleet, rebalance=True).run()
    else:
        outcome = stock_replay(trace, policy, fleet).run()
    harm = outcome.longest_outage, sum(outcome.outages), outcome.interrupted
    day = Day(round(outcome.bill.total, 2), *harm, outcome.evictions, outcome.unplaced)
    detail(f"{seed}, {fleet}, {policy}: {day}")
    return day


def _mean(days: list[Day]) -> Day:
    return Day(*map(statistics.fmean, zip(*days, strict=True)))


def _cells(day: Day, cheapest: Day) -> list[str]:
    bill = f"{day.bill:,.2f}"
    if day is not cheapest:
        bill += f" ({day.bill / cheapest.bill - 1:+.0%})"
    if day.unplaced:
        bill += f", {day.unplaced:g} pods unplaced"
    return [bill, f"{day.longest_outage:,.0f} s", f"{day.all_outages:,.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=2, help="days to replay; default: 2")
    parser.add_argument("--fleet", action="append", choices=list(map(str, Fleet)), help="default: both")
    parser.add_argument(
        "--policy", action="append", choices=POLICIES[1:], help=f"beside Cheapest; default: {', '.join(_SHOWN)}"
    )
    parser.add_argument("--jobs", type=int, default=1, help="replays at once; default: 1")
    arguments = parser.parse_args()
    policies = [CHEAPEST, *(arguments.policy or _SHOWN)]
    rows = [(fleet, policy) for fleet in map(Fleet, arguments.fleet or Fleet) for policy in policies]
    seeds = range(max(arguments.seeds, 1))
    with ProcessPoolExecutor(max(arguments.jobs, 1)) as pool:
        days = {row: [pool.submit(replay, seed, *row) for seed in seeds] for row in rows}
        means = {row: _mean([day.result() for day in each]) for row, each in days.items()}
    lines = [
        [AUTOSCALER_NAMES[fleet], _LABELS.get(policy, policy), len(seeds), *_cells(day, means[fleet, CHEAPEST])]
        for (fleet, policy), day in means.items()
    ]
    print(table(["autoscaler", "policy", "days", "bill", "longest outage", "all outages"], grouped(lines)))


if __name__ == "__main__":
    main()
