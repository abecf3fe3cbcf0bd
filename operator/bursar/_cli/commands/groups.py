"""`bursar groups`: what can be bought."""

import json
from typing import Any

import click

from bursar._cli.options import output_option
from bursar._cli.source import load_state, source_options, warn
from bursar._files.terminal import aligned, printable


@click.group("groups")
def command() -> None:
    """See the node groups that an autoscaler can buy from."""


@command.command("list")
@source_options
@output_option
def list_groups(output: str, **source: Any) -> None:
    """Print each group with its price per usable CPU and GiB, the best value first.

    Usable is what a node's allocatable has left after its DaemonSets. The instance types that a NodePool does not get
    are named on standard error, with the reason.
    """
    from bursar._nodegroups.discovery.groups import discover
    from bursar._nodegroups.listing import as_json, as_row, as_sentence, by_value

    state = load_state(**source)
    found = discover(state.cluster, state.price_list, state.policies.by_scheduler_name.values())
    groups = by_value(found.groups)
    warn(list(map(as_sentence, found.left_out)))
    if output == "json":
        click.echo(json.dumps(list(map(as_json, groups)), indent=2))
    elif not groups:
        click.echo("No node groups found.", err=True)
    else:
        header = "NAME AUTOSCALER NODES MIN MAX CPU GIB PRICE/HOUR PER-CPU PER-GIB NOTE"
        click.echo("\n".join(aligned([header.split(), *([*map(printable, as_row(group))] for group in groups)])))


@command.command()
@source_options
@click.option("-n", "--namespace", default="kube-system", show_default=True, help="cluster-autoscaler's namespace.")
@click.option("--allow-spot", is_flag=True, help="Rank spot groups by price even if any pod can be placed on them.")
def priorities(namespace: str, allow_spot: bool, **source: Any) -> None:
    """Print the ConfigMap for cluster-autoscaler's priority expander, for `kubectl apply -f -`.

    It is for a managed autoscaler that cannot call bursar. Groups that are better value get higher priorities.
    """
    import yaml

    from bursar._nodegroups.priorities import priority_config_map

    state = load_state(**source)
    config_map, notes = priority_config_map(state.node_groups(), state.cluster, namespace, allow_spot=allow_spot)
    warn(notes)
    click.echo(yaml.safe_dump(config_map, sort_keys=False), nl=False)
