"""`bursar hand-back`."""

import click

from bursar._cli.options import cluster_options
from bursar._files.terminal import printable


@click.command("hand-back")
@click.option("--dry-run", is_flag=True, help="Have the API server check each change, and make none.")
@click.option(
    "-n", "--namespace", "namespaces", metavar="NAME", multiple=True, help="Only this one; nodes keep their marks."
)
@click.option("--scheduler", "names", metavar="NAME", multiple=True, help="Also a scheduler name whose policy is gone.")
@cluster_options
def command(
    dry_run: bool, namespaces: tuple[str, ...], names: tuple[str, ...], kubeconfig: str | None, context: str | None
) -> None:
    """Hand workloads back to kube-scheduler, and clear bursar's marks.

    It removes the namespaces' labels, and edits the pod templates that name bursar, which rolls those workloads. It
    deletes the pending pods that a controller will make again, and restores the requests that bursar has changed.
    Prices that you set on nodes stay.
    """
    from bursar._kube.client import with_client
    from bursar._operator.hand_back import hand_back

    def say(line: str) -> None:
        click.echo(printable(line))

    failures = with_client(
        kubeconfig, context, lambda client: hand_back(client, namespaces, names, say, dry_run=dry_run)
    )
    if failures:
        raise click.ClickException(
            "\n".join([f"{len(failures)} change(s) failed; run it again", *map(printable, failures[:20])])
        )
