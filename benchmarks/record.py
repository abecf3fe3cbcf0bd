"""Puts the tables that a benchmark printed into docs/measurements.md."""

import re
from pathlib import Path
from typing import TextIO

import click

PAGE = Path(__file__).parent.parent / "docs/measurements.md"
_BLOCK = re.compile(r"(?ms)^<!-- (?P<name>[\w-]+) -->\n(?P<tables>.*?)^<!-- /(?P=name) -->$")
_TABLE = re.compile(r"(?m)(?:^\|.*\|\n)+")


@click.command()
@click.argument("name")
@click.argument("output", type=click.File(encoding="utf-8"), default="-")
def main(name: str, output: TextIO) -> None:
    """Replace the page's block NAME with the tables in OUTPUT, a benchmark's standard output (default: piped in)."""
    # Lines that are no table, such as the command that make echoes, are left out.
    tables = _TABLE.findall(output.read())
    # Only now, since the page may have been edited while the benchmark ran.
    page = PAGE.read_text(encoding="utf-8")
    blocks = {block["name"]: block for block in _BLOCK.finditer(page)}
    if name not in blocks:
        raise click.ClickException(f"{PAGE.name} has no block {name}. It has: {', '.join(blocks)}")
    expected = len(_TABLE.findall(blocks[name]["tables"]))
    if len(tables) != expected:
        raise click.ClickException(f"the block {name} has {expected} table(s), but the output has {len(tables)}")
    start, end = blocks[name].span("tables")
    PAGE.write_text(page[:start] + "\n".join(tables) + page[end:], encoding="utf-8")


if __name__ == "__main__":
    main()
