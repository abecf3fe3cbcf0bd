"""`bursar simulate`."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from bursar._cli.options import fleet_option, output_option
from bursar._cli.source import (
    FILE,
    check_destination,
    check_one_stdin,
    load_state,
    policy_option,
    prices_option,
    snapshot_option,
    warn,
)

if TYPE_CHECKING:
    from bursar._analysis.simulate.replay import Outcome


@click.command("simulate")
@click.option("--nodes", metavar="FILE", help="A table with the columns name, cpu, memory and price (per hour).")
@click.option("--groups", metavar="FILE", help="In place of --nodes: the same columns for each node group, and max.")
@click.option("--pods", metavar="FILE", help="A table with the columns name, start, end, cpu and memory.")
@snapshot_option
@prices_option
@fleet_option
@policy_option
@click.option(
    "--rebalance",
    is_flag=True,
    help="Put bursar in charge: it chooses what cluster-autoscaler buys, and moves pods as spec.rebalance says, "
    "or else every 5 minutes with leave to launch nodes.",
)
@click.option("--placements", type=FILE, help="Write each pod's node to this CSV file. Needs a single policy.")
@click.option("--actions", type=FILE, help="Write each launch, remove, bind and evict to this CSV file. Likewise.")
@output_option
def command(
    *,
    nodes: str | None,
    groups: str | None,
    pods: str | None,
    snapshot: str | None,
    prices: str | None,
    fleet: str,
    policies: tuple[str, ...],
    rebalance: bool,
    placements: str | None,
    actions: str | None,
    output: str,
) -> None:
    """Replay a workload, with no cluster, and compare the bills of policies.

    Without --pods, it replays a generated sample. With --snapshot, it sets that cluster's bill beside
    the one after a rebalance. Without --policy, it uses bursar's default, or the snapshot's.
    """
    supply = nodes if groups is None else groups
    if nodes is not None and groups is not None:
        raise click.UsageError("Give either --nodes or --groups.")
    if snapshot is not None and (supply, pods) != (None, None):
        raise click.UsageError("Give either --snapshot, or --nodes and --pods.")
    names_fleet = click.get_current_context().get_parameter_source("fleet") is not ParameterSource.DEFAULT
    if snapshot is not None and (actions is not None or names_fleet):
        raise click.UsageError(f"{'--actions' if actions else '--fleet'} needs a trace, not a snapshot.")
    if prices is not None and snapshot is None:
        raise click.UsageError("--prices needs --snapshot; the prices of --nodes are in its price column.")
    if (supply is None) != (pods is None):
        raise click.UsageError(
            f"Give both {'--groups' if groups else '--nodes'} and --pods, or neither for the sample."
        )
    check_one_stdin(supply, pods, *policies)
    written = {flag: path for flag, path in (("--placements", placements), ("--actions", actions)) if path is not None}
    for flag, path in written.items():
        if path == "-":
            raise click.UsageError(f"{flag} must name a file, since standard output has the bills.")
        check_destination(path, supply, pods, snapshot, prices, *policies)
    if len({Path(path).resolve() for path in written.values()}) < len(written):
        raise click.UsageError("--placements and --actions must name different files.")
    run = _Run(fleet, policies, rebalance, single=next(iter(written), ""), as_json=output == "json")

    from bursar._analysis.simulate import files

    if snapshot is None:
        outcome = run.replay(supply, pods, grouped=groups is not None)
        placed: Iterable[tuple[str, str | None]] = outcome.placements
        if actions is not None:
            files.write_actions(actions, outcome.actions)
    else:
        placed = run.forecast(snapshot, prices)
    if placements is not None:
        files.write_placements(placements, placed)


@dataclasses.dataclass
class _Run:
    """Each way prints its result, and returns that of the first policy."""

    fleet: str
    policies: tuple[str, ...]
    rebalance: bool
    single: str
    """The flag that needs a single policy, if one does."""
    as_json: bool

    def replay(self, nodes: str | None, pods: str | None, *, grouped: bool) -> "Outcome":
        from bursar._analysis.simulate import display, files, generated
        from bursar._analysis.simulate.comparison import compare
        from bursar._analysis.simulate.fleets import Fleet
        from bursar._analysis.simulate.policies import baselines_for, left_out
        from bursar._analysis.snapshot.policies import read_policies
        from bursar._engine.profile import Profile

        profiles = [profile for path in self.policies for profile in read_policies(path)] or [Profile()]
        if self.single and len(profiles) > 1:
            raise click.UsageError(f"{self.single} needs a single policy, but {len(profiles)} were given.")
        warn(left_out(profiles, ["rebalance"] if self.rebalance else []))
        if nodes is None or pods is None:
            trace = generated.sample()
        else:
            trace = files.read_trace(nodes, pods, lambda note: warn([note]), grouped=grouped)
        fleet = Fleet(self.fleet)
        with display.progress_bar(len(trace.arrivals) * (len(baselines_for(trace, fleet)) + len(profiles))) as step:
            comparison = compare(trace, fleet, profiles, step, rebalance=self.rebalance)
        if self.as_json:
            click.echo(json.dumps(comparison.as_json(), indent=2))
        else:
            display.show(comparison, "Generated sample" if pods is None else "Trace")
            if not self.rebalance:
                click.echo("That is placement alone. With --rebalance, bursar also replaces nodes.", err=True)
        return comparison.policies[0]

    def forecast(self, snapshot: str, prices: str | None) -> Iterable[tuple[str, str | None]]:
        from bursar._analysis.simulate import display
        from bursar._analysis.simulate.snapshot import Forecast

        state = load_state(snapshot, prices, self.policies)
        if state.pending:
            warn([f"left out {len(state.pending):,} pending pod(s), which are no part of today's bill"])
        known = len(state.notes)
        forecast = Forecast.of(state)
        warn(state.notes[known:])
        if self.as_json:
            click.echo(json.dumps(forecast.as_json(), indent=2))
        else:
            display.show_forecast(forecast)
        return sorted(forecast.placements.items())
