"""`bursar resize`: what containers should request, by what they have used."""

import json
from typing import Any

import click

from bursar._cli.source import check_one_stdin, load_state, source_options, warn
from bursar._cli.usage import load_history, operators_history, policies_history, usage_option


@click.command("resize")
@usage_option
@source_options
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "patches"], case_sensitive=False),
    default="table",
    help="Output format. `patches` are strategic merge patches, in YAML.",
)
@click.option("--apply", is_flag=True, help="Ask the leader to resize the pods that a policy's `resize` selects.")
def command(usage: str | None, output: str, apply: bool, **source: Any) -> None:
    """Print what each container requests, uses and should request, the largest waste first."""
    import yaml

    from bursar._kube.objects import rfc3339
    from bursar._sizing.advice import advise_cluster
    from bursar._sizing.output import as_json, as_table, ranked
    from bursar._sizing.patches import patches

    check_one_stdin(usage, source["snapshot"], source["prices"], *source["policies"])
    if apply and (source["snapshot"] or source["policies"]):
        raise click.UsageError("--apply changes the live cluster, so it does not go with --snapshot or --policy")
    state = load_state(**source)
    history = load_history(usage, state) if usage is not None else None
    if history is None and source["snapshot"] is None:
        access = source["kubeconfig"], source["context"]
        history = operators_history(*access) if apply else policies_history(state, *access)
    warn(history.notes if history else ())
    # For --apply, the leader may have a Prometheus of its own.
    if history is None or not (usage or history.summaries or apply):
        raise click.UsageError("there is no history of usage; give --usage, with a file or the URL of a Prometheus")
    advice = advise_cluster(state.cluster, history).values()
    changes, unpatched = patches(advice, state.cluster)
    if output == "patches":
        warn(unpatched if changes or unpatched else ["no request should change; without -o patches, it says why"])
        click.echo(yaml.safe_dump_all(changes, sort_keys=False), nl=False)
    elif output == "json":
        about = {"asOf": rfc3339(history.now), "estimated": state.estimated, "notes": [*state.notes, *history.notes]}
        click.echo(json.dumps(as_json(ranked(advice, state.cluster)) | {"patches": changes} | about, indent=2))
    else:
        click.echo("\n".join(as_table(ranked(advice, state.cluster))))
    if apply:
        from bursar._cli.apply_sizes import apply_sizes

        apply_sizes(advice, source["kubeconfig"], source["context"])
