"""The time and memory of `bursar resize` on a real Prometheus. Filling that with history takes some minutes."""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import urllib3

from benchmarks.markdown import detail, table
from bursar._sizing.summary import DAY, DAYS, HOUR
from tests.analysis.report.clusters import deployed
from tests.sizing.backfill import CPU, MEMORY, backfill, serving
from tests.support import node
from tests.support.operator import SCRIPTS

BLOCK = 18 * HOUR
PODS_ON_A_NODE = 30
MEAN_CORES = 0.2
# Each holds a block's text on disk, which is half a GB at the default size.
FILLERS = min(os.cpu_count(), 4)


def fill(folder, containers, interval):
    """promtool parses every sample as text, twice and on one core, so the blocks are made side by side."""
    now = int(time.time())
    first = (now - DAYS * DAY) // BLOCK * BLOCK
    # It goes an hour ahead, so that the history is still current once it is written.
    spans = [range(at + 7, min(at + BLOCK, now + HOUR + 8), interval) for at in range(first, now + HOUR, BLOCK)]
    with tempfile.TemporaryDirectory(dir=folder) as scratch, ProcessPoolExecutor(FILLERS) as pool:
        made = [pool.submit(fill_block, Path(scratch, str(times.start)), containers, times, first) for times in spans]
        for number, each in enumerate(made, start=1):
            each.result()
            detail(f"block {number} of {len(made)}")
        (folder / "data").mkdir()
        for block in Path(scratch).glob("*/data/*/meta.json"):
            block.parent.rename(folder / "data" / block.parent.name)


def fill_block(folder, containers, times, first):
    dice = np.random.default_rng(times.start - first)
    stamps = list(map(str, times))
    elapsed = np.array(times) - first

    def series():
        for number in range(containers):
            labels = f'{{namespace="default",pod="app{number}-x-0",container="main"}}'
            # The noise is less than a step, so the counter never falls, in a block or between two.
            seconds = MEAN_CORES * (elapsed + dice.uniform(0, times.step, len(times)))
            yield CPU + labels, stamps, seconds.astype(int).tolist()
            yield MEMORY + labels, stamps, (dice.integers(50_000, 60_000, len(times)) * 4096).tolist()

    folder.mkdir()
    backfill(folder, series())


def cluster(containers):
    nodes = [node(f"n{n}", cpu=32, memory="128Gi", price=1.5) for n in range(containers // PODS_ON_A_NODE + 1)]
    pods = (deployed(f"app{n}", f"n{n // PODS_ON_A_NODE}", cpu="1", memory="2Gi")[0] for n in range(containers))
    return [*nodes, *pods]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--containers", type=int, default=10_000, help="Each is a workload of its own.")
    parser.add_argument("--interval", type=int, default=300, help="The seconds between scrapes.")
    parser.add_argument("--folder", type=Path, help="Keep the history here, or use the one that is here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(exist_ok=True)
        if not (folder / "data").exists():
            fill(folder, options.containers, options.interval)
        (folder / "cluster.json").write_text(json.dumps(cluster(options.containers)))
        with serving(folder) as url, (folder / "advice.json").open("w") as printed:
            began = time.perf_counter()
            arguments = ["resize", "--snapshot", folder / "cluster.json", "--usage", url, "-o", "json"]
            _, status, used = os.wait4(subprocess.Popen([SCRIPTS / "bursar", *arguments], stdout=printed).pid, 0)
            seconds = time.perf_counter() - began
            metrics = urllib3.request("GET", f"{url}/metrics").data.decode()
            server = float(re.search(r"(?m)^process_cpu_seconds_total (.*)", metrics)[1])
        if status:
            raise SystemExit("bursar resize failed")
        advised = len(json.loads((folder / "advice.json").read_text())["containers"])
    cpu = used.ru_utime + used.ru_stime
    label = f"{options.containers:,} containers, {DAYS} days, a scrape every {options.interval} s"
    if advised < options.containers:
        label += f"; only {advised:,} got advice"
    row = [label, f"{seconds:.0f}", f"{cpu:.0f} / {server:.0f}", f"{cpu / server:.2f}", f"{used.ru_maxrss / 1024:.0f}"]
    print(table(["`bursar resize` on", "seconds", "CPU seconds, bursar / Prometheus", "ratio", "peak MiB"], [row]))


if __name__ == "__main__":
    main()
