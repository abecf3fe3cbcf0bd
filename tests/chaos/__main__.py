"""`make chaos`."""

import sys
import time
from random import Random

import click

from benchmarks.markdown import detail, table
from tests.chaos.run import has_karpenter, plan, run
from tests.operator.faults.bugs import BUGS

_MOST_SHOWN = 30
_COLUMNS = {
    "pods": "pods",
    "binds": "binds",
    "preempted": "preempted",
    "evictions": "evicted",
    "started first": "of those, started first",
    "launches": "launches",
}


@click.command()
@click.option(
    "--seed",
    "seeds",
    multiple=True,
    default=[1],
    show_default=True,
    help="Fixes the pods and the faults, but not their timing. An even one has Karpenter. Repeat it for more runs.",
)
@click.option("--pods", default=10_000, show_default=True, type=click.IntRange(1))
@click.option("--faults", default=100, show_default=True, type=click.IntRange(1))
@click.option("--nodes", default=40, show_default=True, type=click.IntRange(5))
@click.option(
    "--bug", "bugs", multiple=True, type=click.Choice(list(BUGS)), help="Put this bug in, to see the checker catch it."
)
def main(seeds, pods, faults, nodes, bugs):
    """Run two replicas through injected faults, and check the API server's history."""
    results = {seed: _run(seed, pods, faults, nodes, bugs) for seed in seeds}
    rows = [_row(seed, result) for seed, result in results.items()]
    click.echo(table(["seed", "nodes bought through", *_COLUMNS.values(), "violations"], rows))
    sys.exit(any(result.violations for result in results.values()))


def _run(seed, pods, faults, nodes, bugs):
    began = time.monotonic()
    result = run(seed=seed, pods=pods, faults=plan(faults, Random(seed)), nodes=nodes, bugs=bugs, say=detail)
    for violation in result.violations[:_MOST_SHOWN]:
        detail(f"VIOLATION: {violation}")
    detail(", ".join(f"{count} {what}" for what, count in result.counts.items()))
    detail(f"Seed {seed}: {faults} faults of {len(result.faults)} kinds, {time.monotonic() - began:.0f} s")
    return result


def _row(seed, result):
    autoscaler = "Karpenter" if has_karpenter(seed) else "cluster-autoscaler"
    counts = (f"{result.counts[key]:,}" for key in _COLUMNS)
    return [seed, f"a stand-in for {autoscaler}", *counts, len(result.violations)]


main()
