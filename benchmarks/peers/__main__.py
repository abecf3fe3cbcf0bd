"""`make bench-peers`."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import click

from benchmarks.markdown import detail
from benchmarks.peers.options import AUTOSCALERS, BURSAR, CLUSTER_AUTOSCALER, KARPENTER, SCHEDULERS, Options
from benchmarks.peers.results import load
from benchmarks.peers.table import details, summary
from benchmarks.peers.targets import SEEDS, judge
from benchmarks.peers.workload import SERVICES
from bursar._sandbox.programs import kubernetes_program
from tests.support import ROOT

_VARIABLES = {KARPENTER: ("KARPENTER", "KARPENTER_CRDS"), CLUSTER_AUTOSCALER: ("CLUSTER_AUTOSCALER",)}
# Karpenter listens on every address, so each run gets a network with nothing but loopback.
_ISOLATED = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


@click.command(context_settings={"show_default": True})
@click.option("--autoscaler", "autoscalers", multiple=True, type=click.Choice(AUTOSCALERS), default=AUTOSCALERS)
@click.option("--scheduler", "schedulers", multiple=True, type=click.Choice(SCHEDULERS), default=SCHEDULERS)
@click.option("--seed", "seeds", multiple=True, type=int, default=range(1, SEEDS + 1))
@click.option("--spot/--no-spot", default=None, help="Default: without, and Karpenter's first seed also with.")
@click.option("--services", default=SERVICES, type=click.IntRange(3, SERVICES), help="Fewer, for a trial.")
@click.option("--quiet", default=35, type=click.IntRange(1), help="A phase has settled after so many quiet seconds.")
@click.option("--limit", default=900, type=click.IntRange(1), help="The most seconds to wait for that.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="How many runs at once.")
@click.option("--out", default="build/peers", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--table", "table_only", is_flag=True, help="Run nothing, and print the results that are in --out.")
def main(autoscalers, schedulers, seeds, spot, services, quiet, limit, jobs, out, table_only) -> None:
    """Takes one workload through four phases under the real autoscalers, with kube-scheduler and with bursar.

    KARPENTER and CLUSTER_AUTOSCALER give the programs, each with its kwok provider, and KARPENTER_CRDS a folder of
    CRDs. It needs Linux, with `unshare` and `ip`.

    The default times suit a Karpenter whose fixed waits of 15 s and 10 s were cut to 2 s and 3 s. With the stock
    program, give `--quiet 75 --limit 1500`, or its consolidation is cut short.

    Each run replaces its own folder in --out, and the table covers all the runs there. The exit status is 1 if a run
    is void or a target is missed.
    """
    runs = []
    if not table_only:
        fleets = list(itertools.product(autoscalers, [bool(spot)], seeds))
        if spot is None and KARPENTER in autoscalers:
            fleets.append((KARPENTER, True, seeds[0]))
        runs = {Options(*fleet, scheduler, services, quiet, limit) for fleet in fleets for scheduler in schedulers}
        _prepare(autoscalers)
        with ThreadPoolExecutor(jobs) as pool:
            try:
                list(pool.map(_run, sorted(runs, key=_longest_first), itertools.repeat(out)))
            finally:
                pool.shutdown(cancel_futures=True)
    results = load(out)
    if results:
        detail("\n".join(details(results)))
        click.echo(summary(results))
    if missing := sorted(each.name for each in set(runs) - {result.options for result in results}):
        raise click.ClickException(f"these runs left no results: {', '.join(missing)}")
    if not results:
        raise click.ClickException(f"{out} holds no results")
    sys.exit(any(result.void for result in results) or any(each.met is False for each in judge(results)))


def _prepare(autoscalers: tuple[str, ...]) -> None:
    for variable in (variable for autoscaler in autoscalers for variable in _VARIABLES[autoscaler]):
        path = os.environ.get(variable)
        if not path or not Path(path).exists():
            raise click.UsageError(f"set {variable} to a path that exists; --help says to what")
        os.environ[variable] = str(Path(path).resolve())
    kubernetes_program("etcd")  # A run has no network with which to fetch the control plane.


def _longest_first(options: Options) -> tuple:
    return options.autoscaler != KARPENTER, options.scheduler != BURSAR, options


def _run(options: Options, out: Path) -> None:
    folder = out / options.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command = [sys.executable, "-m", "benchmarks.peers.run", json.dumps(asdict(options)), folder]
    subprocess.run([*_ISOLATED, *command], cwd=ROOT, stdout=sys.stderr, check=False)


if __name__ == "__main__":
    main()
