"""`bursar prices`: see and set what nodes cost."""

import json
from collections.abc import Mapping, Sequence

import click

from bursar._cli.options import output_option

_MOST_PROBLEMS = 200


@click.group("prices")
def command() -> None:
    """See and set the hourly price of nodes."""


@command.command()
@click.argument("file", type=click.Path(allow_dash=True))
@output_option
def check(file: str, output: str) -> None:
    """Print each row of a price table as bursar understands it. Needs no cluster.

    Exits 1 if a row cannot be read. FILE may be - for standard input.
    """
    from bursar._files.text import display_name
    from bursar._pricing.formats import read_table
    from bursar._pricing.money import format_price
    from bursar._pricing.table import LABEL

    table, name = read_table(file), display_name(file)
    if output == "json":
        _print_json([{"line": row.line, **row.match, "price": row.price, "per": row.per} for row in table.rows])
    else:
        _print_table(
            ("LINE", "MATCHES", "PRICE/HOUR", "PER"),
            [
                (
                    str(row.line),
                    " ".join(f"{key.removeprefix(LABEL)}={value}" for key, value in row.match.items()) or "*",
                    format_price(row.price),
                    row.per,
                )
                for row in table.rows
            ],
        )
    for note in table.notes:
        click.echo(f"{name}: {note}", err=True)
    for problem in table.problems[:_MOST_PROBLEMS]:
        click.echo(f"{name}, {problem}", err=True)
    if table.problems:
        raise click.ClickException(f"read {len(table.rows)} price(s) ({table.format}); {len(table.problems)} failed")


def _print_json(entries: Sequence[Mapping[str, object]]) -> None:
    click.echo(json.dumps(entries, indent=2))


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Aligned as kubectl does it. A cell is someone's text, so it may not steer the terminal."""
    lines = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in (header, *rows)]
    widths = [min(100, max(map(len, column))) for column in zip(*lines, strict=True)]
    click.echo("\n".join("   ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
