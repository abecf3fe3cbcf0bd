"""`bursar status`."""

import click

from bursar._cli.options import cluster_options, output_option


@click.command("status")
@cluster_options
@output_option
def command(kubeconfig: str | None, context: str | None, output: str) -> None:
    """Show whether bursar is working, and what it places. Changes nothing.

    Exits 1 if there is a problem, and prints each one's fix.
    """
    import json

    from bursar._analysis.status.facts import read_facts
    from bursar._analysis.status.summary import as_json, as_text
    from bursar._kube.client import with_client

    status = as_json(with_client(kubeconfig, context, read_facts))
    click.echo(json.dumps(status, indent=2) if output == "json" else as_text(status))
    if status["problems"]:
        raise SystemExit(1)
