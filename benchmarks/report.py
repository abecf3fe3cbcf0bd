"""How long `bursar report` takes, with and without `--exact`, beside merely parsing the snapshot."""

import json
import tempfile
from pathlib import Path

import click

from benchmarks.checkouts import beside_option
from benchmarks.commands import timed
from benchmarks.markdown import table
from tests.analysis.report.clusters import company

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", default=2000, type=click.IntRange(1), help="Of the generated cluster.")
@click.option("--snapshot", type=_FILE, help="A .json or .json.gz, in place of the generated cluster.")
@click.option("--prices", type=_FILE, help="A price sheet.")
@click.option("--rounds", default=3, type=click.IntRange(1))
@beside_option
def main(nodes: int, snapshot: Path | None, prices: Path | None, rounds: int, checkouts: tuple[str, ...]) -> None:
    label = snapshot.name if snapshot else f"{nodes:,} generated nodes"
    report = ("report", "--prices", prices) if prices else ("report",)
    with tempfile.TemporaryDirectory() as folder:
        if not snapshot:
            snapshot = Path(folder, "cluster.json")
            snapshot.write_text(json.dumps(company(nodes)))
        cells = timed(snapshot, [report, (*report, "--exact")], rounds, checkouts)
    header = ["`bursar report` on", "seconds", "ratio to `json.load`", "seconds with `--exact`", "ratio to `json.load`"]
    click.echo(table(header, [[label, *cells]]))


if __name__ == "__main__":
    main()
