"""The option that runs another commit's bursar in the same benchmark."""

from pathlib import Path

import click


def _checked(_context: click.Context, _option: click.Parameter, checkouts: tuple[str, ...]) -> tuple[str, ...]:
    """Without its source, Python would import the installed bursar, and compare that with itself."""
    for checkout in checkouts:
        if not Path(checkout, "operator/bursar").is_dir():
            raise click.BadParameter(f"{checkout} has no operator/bursar")
    return checkouts


beside_option = click.option(
    "--beside", "checkouts", multiple=True, callback=_checked, metavar="FOLDER", help="A checkout of another commit."
)
