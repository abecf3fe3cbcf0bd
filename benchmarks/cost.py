"""The bills of bursar and of the stock autoscalers, beside the least that any scheduler could pay.

python -m benchmarks.cost [DATA...] [--seeds N] [--fleet FLEET]...

Each DATA is a folder with pods.csv, and groups.csv or nodes.csv. The generated workloads follow them.
"""

import argparse
import math
import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from bursar._analysis.simulate.bill import HOUR
from bursar._analysis.simulate.comparison import replay_of
from bursar._analysis.simulate.files import read_trace
from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.generated import WORKLOADS
from bursar._analysis.simulate.policies import BASELINES, MOST_ALLOCATED, baseline
from bursar._analysis.simulate.replay import Outcome
from bursar._analysis.simulate.trace import Trace
from bursar._engine.profile import Profile
from bursar._errors import BursarError

PERIOD = 600
PLACING, IN_CHARGE = "bursar", "bursar --rebalance"


def lower_bound(trace: Trace) -> float:
    """For every period, its mean demand bought as the cheapest fractions of nodes. NaN if the fleet is too small."""
    from scipy.optimize import linprog  # Here, so that it stays out of a baseline's memory.

    resources, groups = sorted({name for each in trace.arrivals for name in each.pod.requests}), trace.as_groups()
    supply = np.array([[group.usable.get(name, 0) for group in groups] for name in resources], dtype=float)
    prices, bounds = [group.price for group in groups], [(0, group.can_add) for group in groups]
    # Bytes beside devices would be too much for the solver's tolerances.
    scale = np.maximum(supply.max(axis=1), 1)
    requests = np.array([[each.pod.requests.get(name, 0) for name in resources] for each in trace.arrivals]) / scale
    starts, ends = np.array([(each.start, each.end) for each in trace.arrivals]).T
    total, last = 0.0, trace.end
    for start in np.arange(trace.start, last, PERIOD):
        end = min(start + PERIOD, last)
        demand = (ends.clip(start, end) - starts.clip(start, end)) @ requests / (end - start)
        cheapest = linprog(prices, -supply / scale[:, None], -demand, bounds=bounds)
        total += cheapest.fun * (end - start) / HOUR if cheapest.success else math.nan
    return float(total)


def _read(data: Path, fleet: Fleet) -> Trace:
    """Where a folder has both files, the fleets that drain nodes take its groups."""
    grouped = (data / "groups.csv").exists() and (fleet.evicts or not (data / "nodes.csv").exists())
    supply = data / ("groups.csv" if grouped else "nodes.csv")
    return read_trace(str(supply), str(data / "pods.csv"), lambda text: print(text, file=sys.stderr), grouped=grouped)


def _replay(trace: Trace, fleet: Fleet, policy: str) -> Outcome:
    profile = baseline(policy) if policy in BASELINES else Profile()
    return replay_of(trace, profile, fleet, rebalance=policy == IN_CHARGE).run()


def _measure(data: Path, fleet: Fleet, policy: str) -> tuple[float, int, int, int, float, float]:
    """The bill, unplaced pods, evictions, launches, CPU seconds to read and replay, and this process's peak MiB."""
    began = time.process_time()
    outcome = _replay(_read(data, fleet), fleet, policy)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    counts = outcome.unplaced, outcome.evictions or 0, outcome.launches
    return outcome.bill.total, *counts, time.process_time() - began, peak


def on_trace(data: Path, fleets: list[Fleet]) -> None:
    # A fresh process for each replay, so that its peak memory is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        bound = pool.submit(lower_bound_of, data, fleets[0]).result()
        print(f"{data}: the bound is {bound:,.0f}\n")
        print(f"{'fleet':18} {'policy':18} {'bill':>9}  to bound  unplaced  evictions  launches  CPU s  MiB")
        for fleet in fleets:
            for name in (*BASELINES, PLACING, IN_CHARGE):
                bill, unplaced, evictions, launches, seconds, peak = pool.submit(_measure, data, fleet, name).result()
                print(
                    f"{fleet:18} {name:18} {bill:9,.0f} {bill / bound if bound else math.nan:9.3f} {unplaced:9} "
                    f"{evictions:10} {launches:9} {seconds:6.1f} {peak:4.0f}",
                    flush=True,
                )
    print()


def lower_bound_of(data: Path, fleet: Fleet) -> float:
    return lower_bound(_read(data, fleet))


def on_generated(seeds: int, fleets: list[Fleet]) -> None:
    print(f"Generated workloads, {seeds} of each kind: the bill of {IN_CHARGE} as a share of MostAllocated's\n")
    print(f"{'workload':9} {'fleet':18} {'mean':>6} {'worst':>6}  to bound  unplaced  evictions  MostAllocated's")
    for name, generate in WORKLOADS.items():
        traces = [generate(seed) for seed in range(seeds)]
        bound = sum(map(lower_bound, traces))
        for fleet in fleets:
            ours, peer = ([_replay(trace, fleet, policy) for trace in traces] for policy in (IN_CHARGE, MOST_ALLOCATED))
            ratios = [one.bill.total / other.bill.total for one, other in zip(ours, peer, strict=True)]
            evictions = [sum(each.evictions or 0 for each in outcomes) // seeds for outcomes in (ours, peer)]
            print(
                f"{name:9} {fleet:18} {statistics.mean(ratios):6.3f} {max(ratios):6.3f} "
                f"{sum(each.bill.total for each in ours) / bound:9.2f} {sum(each.unplaced for each in ours):9} "
                f"{evictions[0]:10} {evictions[1]:16}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="*", type=Path, metavar="DATA")
    parser.add_argument("--seeds", type=int, default=3, help="generated workloads of each kind; 0 for none")
    parser.add_argument("--fleet", action="append", type=Fleet, choices=Fleet, help="default: the two that drain nodes")
    arguments = parser.parse_args()
    fleets = arguments.fleet or [fleet for fleet in Fleet if fleet.evicts]
    try:
        for data in arguments.data:
            on_trace(data, fleets)
    except BursarError as error:
        sys.exit(f"Error: {error}")
    if arguments.seeds > 0:
        on_generated(arguments.seeds, fleets)


if __name__ == "__main__":
    main()
