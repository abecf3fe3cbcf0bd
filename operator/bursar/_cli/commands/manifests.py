"""`bursar manifests`."""

import click

from bursar import _install


@click.command("manifests")
@click.option("--image", metavar="IMAGE", help="The operator's image, as built from the Dockerfile and pushed.")
@click.option(
    "--with",
    "extras",
    multiple=True,
    type=click.Choice(["reader", "rebalancer"], case_sensitive=False),
    help="Add the read-only role for people, or the operator's right to evict pods.",
)
def command(image: str | None, extras: tuple[str, ...]) -> None:
    """Print the CRD and the manifests, for `kubectl apply -f -`."""
    click.echo("---\n".join([_install.manifests(image), *map(_install.optional_manifest, extras)]), nl=False)
