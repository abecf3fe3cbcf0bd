"""`bursar simulate`."""

import json
from pathlib import Path

import click

from bursar._cli.options import output_option
from bursar._cli.source import check_one_stdin, policy_option, warn


@click.command("simulate")
@click.option("--nodes", metavar="FILE", help="A table with the columns name, cpu, memory and price (per hour).")
@click.option("--pods", metavar="FILE", help="A table with the columns name, start, end, cpu and memory.")
@click.option(
    "--fleet",
    type=click.Choice(["autoscaled", "standby"], case_sensitive=False),
    default="autoscaled",
    show_default=True,
    help="autoscaled: a node is started only for a pod that fits no running one. standby: any node may be picked.",
)
@policy_option
@click.option("--placements", metavar="FILE", help="Write each pod's node to this CSV file. Needs a single policy.")
@output_option
def command(
    nodes: str | None, pods: str | None, fleet: str, policies: tuple[str, ...], placements: str | None, output: str
) -> None:
    """Replay a workload, with no cluster, and compare the bills of policies.

    Without --nodes and --pods, it replays a generated sample. Without --policy, it uses bursar's default.
    """
    if (nodes is None) != (pods is None):
        raise click.UsageError("Give both --nodes and --pods, or neither for the sample.")
    check_one_stdin(nodes, pods, *policies)
    if placements is not None:
        _check_destination(placements, [nodes, pods, *policies])

    from bursar._engine.profile import Profile
    from bursar._simulate import display, files, generated
    from bursar._simulate.comparison import BASELINES, compare
    from bursar._simulate.fleets import Fleet
    from bursar._simulate.policies import left_out
    from bursar._snapshot.policies import read_policies

    profiles = [profile for path in policies for profile in read_policies(path)] or [Profile()]
    if placements is not None and len(profiles) > 1:
        raise click.UsageError(f"--placements needs a single policy, but {len(profiles)} were given.")
    warn(left_out(profiles))
    if nodes is None or pods is None:
        trace = generated.sample()
    else:
        trace = files.read_trace(nodes, pods, lambda note: warn([note]))
    with display.progress_bar(len(trace.arrivals) * (len(BASELINES) + len(profiles))) as step:
        comparison = compare(trace, Fleet(fleet), profiles, step)
    if output == "json":
        click.echo(json.dumps(comparison.as_json(), indent=2))
    else:
        display.show(comparison, "Generated sample" if pods is None else "Trace")
    if placements is not None:
        files.write_placements(placements, comparison.policies[0].placements)


def _check_destination(placements: str, inputs: list[str | None]) -> None:
    """Before the replay, which may be long."""
    path = Path(placements)
    if path.is_dir() or not path.parent.is_dir() or placements == "-":
        raise click.UsageError(f"--placements must name a file in a folder that exists, not {placements!r}.")
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs if each):
        raise click.UsageError(f"--placements would overwrite the input {placements}.")
