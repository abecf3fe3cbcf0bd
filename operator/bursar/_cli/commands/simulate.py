"""`bursar simulate`."""

import dataclasses
import json
from collections.abc import Iterable

import click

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


@click.command("simulate")
@click.option("--nodes", metavar="FILE", help="A table with the columns name, cpu, memory and price (per hour).")
@click.option("--pods", metavar="FILE", help="A table with the columns name, start, end, cpu and memory.")
@snapshot_option
@prices_option
@fleet_option
@policy_option
@click.option(
    "--rebalance", is_flag=True, help="Run the rebalancer: as the policy's spec.rebalance says, else every 15 minutes."
)
@click.option("--placements", type=FILE, help="Write each pod's node to this CSV file. Needs a single policy.")
@output_option
def command(
    *,
    nodes: str | None,
    pods: str | None,
    snapshot: str | None,
    prices: str | None,
    fleet: str,
    policies: tuple[str, ...],
    rebalance: bool,
    placements: str | None,
    output: str,
) -> None:
    """Replay a workload, with no cluster, and compare the bills of policies.

    Without --nodes and --pods, it replays a generated sample. With --snapshot, it packs that cluster's pods afresh.
    Without --policy, it uses bursar's default, or the snapshot's.
    """
    if snapshot is not None and (nodes, pods) != (None, None):
        raise click.UsageError("Give either --snapshot, or --nodes and --pods.")
    if prices is not None and snapshot is None:
        raise click.UsageError("--prices needs --snapshot; the prices of --nodes are in its price column.")
    if (nodes is None) != (pods is None):
        raise click.UsageError("Give both --nodes and --pods, or neither for the sample.")
    check_one_stdin(nodes, pods, *policies)
    if placements == "-":
        raise click.UsageError("--placements must name a file, since standard output has the bills.")
    if placements is not None:
        check_destination(placements, nodes, pods, snapshot, prices, *policies)
    run = _Run(fleet, policies, rebalance, single=placements is not None, as_json=output == "json")
    placed = run.replay(nodes, pods) if snapshot is None else run.pack(snapshot, prices)
    if placements is not None:
        from bursar._analysis.simulate.files import write_placements

        write_placements(placements, placed)


@dataclasses.dataclass
class _Run:
    """Each way prints its result, and returns the first policy's placements."""

    fleet: str
    policies: tuple[str, ...]
    rebalance: bool
    single: bool
    as_json: bool

    def replay(self, nodes: str | None, pods: str | None) -> Iterable[tuple[str, str | None]]:
        from bursar._analysis.simulate import display, files, generated
        from bursar._analysis.simulate.comparison import BASELINES, compare
        from bursar._analysis.simulate.fleets import Fleet
        from bursar._analysis.simulate.policies import left_out
        from bursar._analysis.simulate.replay import Replay
        from bursar._analysis.snapshot.policies import read_policies
        from bursar._engine.profile import Profile

        replay = Replay
        if self.rebalance:
            from bursar._analysis.simulate.rebalancing import RebalancingReplay

            replay = RebalancingReplay
        profiles = [profile for path in self.policies for profile in read_policies(path)] or [Profile()]
        self._check_count(len(profiles))
        warn(left_out(profiles, ["rebalance"] * self.rebalance))
        if nodes is None or pods is None:
            trace = generated.sample()
        else:
            trace = files.read_trace(nodes, pods, lambda note: warn([note]))
        with display.progress_bar(len(trace.arrivals) * (len(BASELINES) + len(profiles))) as step:
            comparison = compare(trace, Fleet(self.fleet), profiles, step, replay)
        if self.as_json:
            click.echo(json.dumps(comparison.as_json(), indent=2))
        else:
            display.show(comparison, "Generated sample" if pods is None else "Trace")
        return comparison.policies[0].placements

    def pack(self, snapshot: str, prices: str | None) -> Iterable[tuple[str, str | None]]:
        from bursar._analysis.simulate import display
        from bursar._analysis.simulate.afresh import pack_afresh
        from bursar._analysis.simulate.comparison import BASELINES
        from bursar._analysis.simulate.fleets import Fleet
        from bursar._analysis.simulate.policies import left_out
        from bursar._analysis.simulate.rebalancing import rebalanced

        state = load_state(snapshot, prices, self.policies)
        profiles = state.policies.tried or (state.policies.default,)
        self._check_count(len(profiles))
        warn(left_out(profiles, ["pricing", "rebalance"]))
        if state.pending:
            warn([f"left out {len(state.pending):,} pending pod(s), which are no part of today's bill"])
        with display.progress_bar(len(BASELINES) + len(profiles)) as step:
            layouts = pack_afresh(state.cluster, Fleet(self.fleet), profiles, step)
        if self.rebalance:
            layouts = dataclasses.replace(layouts, rebalanced=rebalanced(state))
        if self.as_json:
            click.echo(json.dumps(layouts.as_json(), indent=2))
        else:
            display.show_layouts(layouts)
        now = {pod.key: pod.node for uid, pod in state.cluster.pods.items() if uid not in state.cluster.nominees}
        return sorted((now | layouts.policies[0].placements).items())

    def _check_count(self, policies: int) -> None:
        if self.single and policies > 1:
            raise click.UsageError(f"--placements needs a single policy, but {policies} were given.")
