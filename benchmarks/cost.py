"""The bills of bursar and of the stock autoscalers, as ratios to the least that any scheduler could pay.

Each DATA is a folder with pods.csv, and groups.csv or nodes.csv, or a folder of such folders. Without any, the
generated workloads are replayed. The table is Markdown, and each replay's details go to standard error.
"""

import argparse
import functools
import math
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.markdown import AUTOSCALER_NAMES, detail, grouped, table
from bursar._analysis.simulate.bill import HOUR
from bursar._analysis.simulate.comparison import replay_of, stock_replay
from bursar._analysis.simulate.files import read_trace
from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.generated import WORKLOADS
from bursar._analysis.simulate.policies import BALANCED, BASELINES, KUBE_DEFAULT
from bursar._analysis.simulate.trace import Trace
from bursar._engine.profile import Profile
from bursar._errors import BursarError
from bursar._nodegroups.linear_program import cheapest_fractions

PERIOD = 600
IN_CHARGE = "bursar"
POLICIES = {fleet: (*baselines, IN_CHARGE) for fleet, baselines in BASELINES.items()}
_LABELS = {
    KUBE_DEFAULT: "LeastAllocated, kube-scheduler's default",
    BALANCED: "MostAllocated, consolidating as `Balanced`",
    IN_CHARGE: "**bursar, buying and replacing**",
}


class Source(NamedTuple):
    name: str
    folder: Path | None = None
    """None for a generated workload."""
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.name} {self.seed}" if self.seed else self.name


def lower_bound(trace: Trace) -> float:
    """For every period, its mean demand bought as the cheapest fractions of nodes. NaN if the fleet is too small."""
    resources = sorted({name for each in trace.arrivals for name in each.pod.requests})
    groups = trace.as_groups()
    supply = np.array([[group.usable.get(name, 0) for group in groups] for name in resources], dtype=float)
    prices = np.array([group.price for group in groups])
    most = np.array([group.can_add for group in groups], float)
    requests = np.array([[each.pod.requests.get(name, 0) for name in resources] for each in trace.arrivals], float)
    starts, ends = np.array([(each.start, each.end) for each in trace.arrivals]).T
    total, last = 0.0, trace.end
    for start in np.arange(trace.start, last, PERIOD):
        end = min(start + PERIOD, last)
        demand = (ends.clip(start, end) - starts.clip(start, end)) @ requests / (end - start)
        cheapest = cheapest_fractions(prices, most, supply, demand)
        total += cheapest.cost * (end - start) / HOUR if cheapest else math.nan
    return float(total)


@functools.cache
def _trace(source: Source) -> Trace:
    if source.folder is None:
        return WORKLOADS[source.name](source.seed)
    has_groups = (source.folder / "groups.csv").exists()
    supply = source.folder / ("groups.csv" if has_groups else "nodes.csv")
    return read_trace(str(supply), str(source.folder / "pods.csv"), detail, grouped=has_groups)


@functools.cache
def _bound(source: Source) -> float:
    return lower_bound(_trace(source))


def _cell(source: Source, fleet: Fleet, policy: str) -> str:
    trace, bound = _trace(source), _bound(source)
    began = time.process_time()
    if policy == IN_CHARGE:
        outcome = replay_of(trace, Profile(), fleet, rebalance=True).run()
    else:
        outcome = stock_replay(trace, policy, fleet).run()
    ratio = outcome.bill.total / bound if bound else math.nan
    detail(
        f"{source}, {fleet}, {policy}: {outcome.bill.total:,.2f} is {ratio:.4f} of {bound:,.2f}, with "
        f"{outcome.evictions:,} evictions and {outcome.launches:,} launches, in {time.process_time() - began:.1f} CPU s"
    )
    figure = f"**{ratio:.3f}**" if policy == IN_CHARGE else f"{ratio:.3f}"
    cell = f"{figure} ({outcome.evictions:,})"
    return f"{cell}, {outcome.unplaced:,} unplaced" if outcome.unplaced else cell


def print_table(sources: list[Source], rows: list[tuple[Fleet, str]], jobs: int) -> None:
    with ProcessPoolExecutor(jobs) as pool:
        cells = {row: [pool.submit(_cell, source, *row) for source in sources] for row in rows}
    lines = [
        [AUTOSCALER_NAMES[fleet], _LABELS.get(policy, policy), *(cell.result() for cell in cells[fleet, policy])]
        for fleet, policy in rows
    ]
    print(table(["autoscaler", "scheduler", *map(str, sources)], grouped(lines)))


def _traces_in(data: Path) -> list[Source]:
    found = [*data.glob("pods.csv")] or sorted(data.glob("*/pods.csv"))
    if not found:
        raise BursarError(f"there is no pods.csv in {data}, nor in its folders")
    return [Source(pods.resolve().parent.name, pods.parent) for pods in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="*", type=Path, metavar="DATA")
    parser.add_argument("--seeds", type=int, help="generated workloads of each kind; default: 1, or 0 with DATA")
    parser.add_argument("--fleet", action="append", choices=list(map(str, POLICIES)), help="default: both")
    parser.add_argument("--policy", action="append", choices=POLICIES[Fleet.KARPENTER], help="default: all")
    parser.add_argument("--jobs", type=int, default=1, help="replays at once; default: 1")
    arguments = parser.parse_args()
    seeds = int(not arguments.data) if arguments.seeds is None else arguments.seeds
    rows = [
        (fleet, policy)
        for fleet in map(Fleet, arguments.fleet or POLICIES)
        for policy in POLICIES[fleet]
        if not arguments.policy or policy in arguments.policy
    ]
    try:
        sources = [source for data in arguments.data for source in _traces_in(data)]
        sources += [Source(name, seed=seed) for name in WORKLOADS for seed in range(seeds)]
        print_table(sources, rows, max(arguments.jobs, 1))
    except BursarError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
