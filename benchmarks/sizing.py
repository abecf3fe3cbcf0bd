"""Compares bursar's rule for requests with copies of VPA's and KRR's, on traces of usage.

Each day after the seventh is sized from all the days before it. A "node" is eight jobs, in order, packed exactly full.
DATA are usage files, or traces with a row for each VM's `cpu_usage_m` and `memory_usage_mib`; or folders of them.
"""

import argparse
import csv
import gzip
import lzma
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.markdown import detail, grouped, table
from bursar._cluster.quantity import amount
from bursar._sizing.rule import advised_cpu, advised_memory
from bursar._sizing.summary import DAY, Summary

STEP = 300
A_DAY = DAY // STEP
FIRST_DAY = 7
JOBS_ON_A_NODE = 8


def read(path):
    """Millicores and bytes, with a row for each job and a column for each five minutes. NaN is a missing sample."""
    opener = {".gz": gzip.open, ".xz": lzma.open}.get(path.suffix, open)
    with opener(path, "rt", newline="") as file:
        header, *rows = csv.reader(file)
    if header[1] == "series":
        return [
            np.array([[float(cell or "nan") for cell in row[2:]] for row in rows if row[1] == series]) * unit
            for series, unit in (("cpu_usage_m", 1), ("memory_usage_mib", 2**20))
        ]
    jobs = defaultdict(dict)
    for time, namespace, pod, container, cpu, memory in rows:
        jobs[namespace, pod, container][int(time)] = amount("cpu", cpu), amount("memory", memory)
    times = range(min(map(min, jobs.values())), max(map(max, jobs.values())) + 1, STEP)
    samples = np.array([[job.get(time, (np.nan, np.nan)) for time in times] for job in jobs.values()])
    return samples[:, :, 0], samples[:, :, 1]


def weighted_quantile(values, ages_in_days, share):
    """With VPA's half-life of a day."""
    known = np.isfinite(values)
    return np.quantile(values[known], share, weights=0.5 ** ages_in_days[known], method="inverted_cdf")


def daily_peaks(memory):
    return np.fmax.reduce(memory.reshape(*memory.shape[:-1], -1, A_DAY), axis=-1)


def vpa(cpu, memory):
    peaks = daily_peaks(memory)[-8:]
    return (
        1.15 * weighted_quantile(cpu, np.arange(len(cpu))[::-1] / A_DAY, 0.9),
        1.15 * weighted_quantile(peaks, np.arange(len(peaks))[::-1], 0.9),
    )


def krr(cpu, memory):
    return np.nanquantile(cpu[-14 * A_DAY :], 0.95), 1.15 * np.nanmax(memory[-14 * A_DAY :])


def bursar(cpu, memory):
    summary = Summary()
    summary.add(DAY + STEP * np.arange(len(cpu)), cpu, memory)
    return advised_cpu(summary), advised_memory(summary)


RULES = {"VPA": vpa, "KRR": krr, "bursar": bursar}


def by_node(values):
    nodes = len(values) // JOBS_ON_A_NODE
    return np.nansum(values[: nodes * JOBS_ON_A_NODE].reshape(nodes, JOBS_ON_A_NODE, -1), axis=1)


def score(rule, cpu, memory):
    """CPU requested for each used, the share of overloaded samples, and the same two for memory and its days."""
    requested, overloads, overruns = [], [], []
    for day in range(FIRST_DAY, cpu.shape[1] // A_DAY):
        before, today = slice(day * A_DAY), slice(day * A_DAY, (day + 1) * A_DAY)
        sizes = np.array([rule(*job) for job in zip(cpu[:, before], memory[:, before], strict=True)])
        requested.append(sizes.sum(axis=0))
        overloads.append((by_node(cpu[:, today]) > by_node(sizes[:, :1])).mean())
        overruns.append((daily_peaks(memory[:, today]) > sizes[:, 1:]).mean())
    used = [np.nanmean(each[:, FIRST_DAY * A_DAY :], axis=1).sum() for each in (cpu, memory)]
    cpu_ratio, memory_ratio = np.mean(requested, axis=0) / used
    return cpu_ratio, np.mean(overloads), memory_ratio, np.mean(overruns)


def compare(path):
    """The rows of a trace, which is named by the first word of its file's name."""
    cpu, memory = read(path)
    days = (np.isfinite(cpu).any(axis=0).nonzero()[0][-1] + 1) // A_DAY
    cpu, memory = cpu[:, : days * A_DAY], memory[:, : days * A_DAY]
    # Every rule needs samples on each day.
    whole = np.isfinite(daily_peaks(cpu + memory)).all(axis=1)
    scores = {name: score(rule, cpu[whole], memory[whole]) for name, rule in RULES.items()}
    detail(f"{path.name}: {whole.sum()} of {len(whole)} jobs, days {FIRST_DAY + 1} to {days}")
    judge(scores)
    trace = re.split(r"[-.]", path.name)[0].capitalize()
    return [
        [trace, "**bursar**" if rule == "bursar" else rule, f"{a:.3f}", f"{b:.2%}", f"{c:.3f}", f"{d:.1%}"]
        for rule, (a, b, c, d) in scores.items()
    ]


def judge(scores):
    ours = scores["bursar"]
    targets = {
        "CPU at most 3% above VPA's": ours[0] <= 1.03 * scores["VPA"][0],
        "at most half of VPA's overloads": ours[1] <= scores["VPA"][1] / 2,
        "memory no more than KRR's": ours[2] <= scores["KRR"][2],
        "at most half of VPA's overruns": ours[3] <= scores["VPA"][3] / 2,
    }
    for target, is_met in targets.items():
        detail(f"{'met' if is_met else 'MISSED':8}{target}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA")
    rows = []
    for path in parser.parse_args().data:
        for each in sorted(path.glob("*.csv*")) if path.is_dir() else [path]:
            rows += compare(each)
    header = ["trace", "rule", "CPU requested ÷ used", "overloaded nodes", "memory requested ÷ used", "overruns"]
    print(table(header, grouped(rows)))


if __name__ == "__main__":
    main()
