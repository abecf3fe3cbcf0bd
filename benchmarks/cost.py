"""The bills of bursar's default policy and its peers, beside the least that any scheduler could pay.

python -m benchmarks.cost [DATA] [--seeds N]

DATA is a folder with nodes.csv and pods.csv. The generated workloads follow it.
"""

import argparse
import math
import multiprocessing
import resource
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from bursar._analysis.simulate.bill import HOUR
from bursar._analysis.simulate.comparison import replay_of
from bursar._analysis.simulate.files import read_trace
from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.generated import WORKLOADS
from bursar._analysis.simulate.policies import KUBE_DEFAULT, MOST_ALLOCATED, baseline
from bursar._analysis.simulate.trace import Trace
from bursar._engine.profile import Profile
from bursar._errors import BursarError

PERIOD = 600
REBALANCED = "bursar, rebalanced"
POLICIES = {
    KUBE_DEFAULT: lambda: baseline(KUBE_DEFAULT),
    MOST_ALLOCATED: lambda: baseline(MOST_ALLOCATED),
    "CheapestNode": lambda: Profile({"scores": [{"name": "CheapestNode"}]}),
    "bursar": Profile,
    REBALANCED: Profile,
}


def lower_bound(trace: Trace) -> float:
    """For every period, its mean demand bought as the cheapest fractions of nodes. NaN if the fleet is too small."""
    from scipy.optimize import linprog  # Here, so that it stays out of a replay's memory.

    resources = sorted({name for each in trace.arrivals for name in each.pod.requests})
    types = Counter((node.price, *(node.allocatable.get(name, 0) for name in resources)) for node in trace.nodes)
    table = np.array(list(types), dtype=float)
    prices, supply = table[:, 0], table[:, 1:].T
    # Bytes beside devices would be too much for the solver's tolerances.
    scale = np.maximum(supply.max(axis=1), 1)
    requests = np.array([[each.pod.requests.get(name, 0) for name in resources] for each in trace.arrivals]) / scale
    starts, ends = np.array([(each.start, each.end) for each in trace.arrivals]).T
    total, last = 0.0, trace.end
    for start in np.arange(trace.start, last, PERIOD):
        end = min(start + PERIOD, last)
        demand = (ends.clip(start, end) - starts.clip(start, end)) @ requests / (end - start)
        cheapest = linprog(prices, -supply / scale[:, None], -demand, bounds=[(0, count) for count in types.values()])
        total += cheapest.fun * (end - start) / HOUR if cheapest.success else math.nan
    return float(total)


def _read(data: Path) -> Trace:
    return read_trace(str(data / "nodes.csv"), str(data / "pods.csv"), lambda text: print(text, file=sys.stderr))


def _measure(data: Path, fleet: Fleet, policy: str) -> tuple[float, int, int, float, float]:
    """The bill, the unplaced pods, the evictions, the CPU seconds to read and replay, and this process's peak MiB."""
    began = time.process_time()
    outcome = replay_of(_read(data), POLICIES[policy](), fleet, rebalance=policy == REBALANCED).run()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return outcome.bill.total, outcome.unplaced, outcome.evictions or 0, time.process_time() - began, peak


def on_trace(data: Path) -> None:
    # A fresh process for each replay, and before scipy is loaded: a child inherits its parent's peak memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = {
            (fleet, name): pool.submit(_measure, data, fleet, name).result() for fleet in Fleet for name in POLICIES
        }
    bound = lower_bound(_read(data))
    print(f"{data}: the bound is {bound:,.0f}\n")
    print(f"{'fleet':11} {'policy':18} {'bill':>9}  to bound  to MostAllocated  unplaced  evictions  CPU s  MiB")
    for (fleet, name), (bill, unplaced, evictions, seconds, peak) in rows.items():
        to_bound, to_peer = _ratio(bill, bound), _ratio(bill, rows[fleet, MOST_ALLOCATED][0])
        print(
            f"{fleet:11} {name:18} {bill:9,.0f} {to_bound:9.2f} {to_peer:17.3f} {unplaced:9} {evictions:10} "
            f"{seconds:6.1f} {peak:4.0f}"
        )
    print()


def on_generated(seeds: int) -> None:
    print(f"Generated workloads, {seeds} of each kind: bursar's bill as a share of MostAllocated's\n")
    print(f"{'workload':9} {'fleet':11} {'best':>6} {'mean':>6} {'worst':>6}  to bound  unplaced")
    for name, generate in WORKLOADS.items():
        traces = [generate(seed) for seed in range(seeds)]
        bound = sum(map(lower_bound, traces))
        for fleet in Fleet:
            ours = [replay_of(trace, Profile(), fleet).run() for trace in traces]
            peer = [replay_of(trace, baseline(MOST_ALLOCATED), fleet).run() for trace in traces]
            ratios = [one.bill.total / other.bill.total for one, other in zip(ours, peer, strict=True)]
            print(
                f"{name:9} {fleet:11} {min(ratios):6.3f} {statistics.mean(ratios):6.3f} {max(ratios):6.3f} "
                f"{sum(each.bill.total for each in ours) / bound:9.2f} {sum(each.unplaced for each in ours):9}",
                flush=True,
            )


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA")
    parser.add_argument("--seeds", type=int, default=3, help="generated workloads of each kind; 0 for none")
    arguments = parser.parse_args()
    try:
        if arguments.data:
            on_trace(arguments.data)
    except BursarError as error:
        sys.exit(f"Error: {error}")
    if arguments.seeds > 0:
        on_generated(arguments.seeds)


if __name__ == "__main__":
    main()
