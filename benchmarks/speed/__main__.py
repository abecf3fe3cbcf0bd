"""`make bench`."""

import json
import os
import subprocess
import time
from pathlib import Path

import click

from benchmarks.checkouts import beside_option
from benchmarks.markdown import detail
from benchmarks.speed import devices, report, workloads
from benchmarks.speed.arena import PEER, SCHEDULERS, Arena
from benchmarks.speed.turns import Turn, api_server_limit
from bursar._errors import BursarError
from bursar._sandbox.control_plane import ControlPlane
from bursar._sandbox.programs import kubernetes_program

WORKLOADS = {
    "plain": (workloads.plain, Turn.throughput),
    "varied": (workloads.varied, Turn.throughput),
    "zone-spread": (workloads.zone_spread, Turn.throughput),
    "anti-affinity": (workloads.anti_affinity, Turn.throughput),
    "preferred-affinity": (workloads.preferred_affinity, Turn.throughput),
    "blocked": (workloads.blocked, Turn.throughput_while_nodes_change),
    "preemption": (workloads.preemption, Turn.throughput),
    "devices": (devices.claims, Turn.throughput),
    "latency": (workloads.empty, Turn.latency),
    "idle": (workloads.empty, Turn.idle),
    "memory": (workloads.populated, Turn.footprint),
}


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--nodes", default=5000, type=click.IntRange(30, 50_000), help="Pod counts scale with this.")
@click.option("--rounds", default=3, type=click.IntRange(1), help="Turns for each scheduler; the median is reported.")
@click.option(
    "--seconds", default=15.0, type=click.FloatRange(1), help="Cut a turn short this long after its first bind."
)
@click.option("--only", type=click.Choice(SCHEDULERS), help="Run one scheduler, while tuning.")
@click.option("--out", default="build/speed", type=click.Path(path_type=Path), help="Save the results as OUT.json.")
@click.option(
    "--table",
    "saved",
    multiple=True,
    type=click.File(),
    help="Run nothing, and print the results in this OUT.json. Repeat it to join runs; a later one's workload wins.",
)
@beside_option
def main(names, nodes, rounds, seconds, only, out, saved, checkouts) -> None:
    """Race bursar against kube-scheduler on the named workloads (default: all). Linux only.

    For another kube-scheduler, set KUBEBUILDER_ASSETS to a folder that holds it.
    """
    if saved:
        _print(_joined([json.load(file) for file in saved]))
        return
    schedulers = (*((only,) if only else SCHEDULERS), *checkouts)
    method = {"nodes": nodes, "rounds": rounds, "seconds": seconds, "cores": len(os.sched_getaffinity(0))}
    version = subprocess.run([kubernetes_program(PEER), "--version"], capture_output=True, text=True, check=True)
    method["peer"] = version.stdout.split()[-1]
    results = {"method": method, "workloads": {}}
    out.parent.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in names or WORKLOADS:
        try:
            with ControlPlane() as control_plane:
                arena = Arena(control_plane)
                method["kubernetes"] = arena.kube.request("GET", "/version")["gitVersion"]
                results["workloads"][name] = _race(arena, name, schedulers, method)
        except BursarError as error:
            _progress(f"{name} failed: {error}")
            failed.append(name)
            continue
        # After every workload, so that an interrupted run keeps what it measured.
        Path(f"{out}.json").write_text(json.dumps(results, indent=2))
    _print(results)
    if failed:
        raise click.ClickException(f"not measured: {', '.join(failed)}")


def _print(results: dict) -> None:
    if beside := report.beside_checkouts(results):
        detail(beside)
    click.echo(report.markdown(results))


def _joined(runs: list[dict]) -> dict:
    for setting in ("nodes", "peer"):
        if len({run["method"][setting] for run in runs}) > 1:
            raise click.ClickException(f"these runs differ in their {setting}, so one table cannot hold them")
    joined = {name: result for run in runs for name, result in run["workloads"].items()}
    return {"method": runs[0]["method"], "workloads": joined}


def _race(arena: Arena, name: str, schedulers: tuple[str, ...], method: dict) -> dict:
    populate, measure = WORKLOADS[name]
    nodes = method["nodes"]
    pods = populate(arena, nodes)
    workloads.add_starter(arena)
    result = {"pods": pods, "turns": {scheduler: [] for scheduler in schedulers}}
    _progress(f"{name}: set up")
    for number in range(method["rounds"]):
        for scheduler in reversed(schedulers) if number % 2 else schedulers:
            arena.reset()
            figures = measure(Turn(arena, scheduler, nodes, pods, method["seconds"]))
            result["turns"][scheduler].append(figures)
            _progress(f"{name}: {scheduler}: " + ", ".join(f"{key} {value:.4g}" for key, value in figures.items()))
    if pods:
        arena.reset()
        result["api_server_limit"] = api_server_limit(arena, nodes, pods)
    return result


def _progress(message: str) -> None:
    detail(f"{time.strftime('%X')} {message}")


if __name__ == "__main__":
    main()
