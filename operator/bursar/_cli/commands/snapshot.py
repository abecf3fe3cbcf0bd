"""`bursar snapshot`: the cluster as a file."""

import gzip

import click

from bursar._cli.options import cluster_options
from bursar._cli.source import (
    FILE,
    check_destination,
    check_one_stdin,
    load_snapshot,
    prices_option,
    read_price_sources,
    snapshot_option,
    warn,
    write_file,
)


@click.command("snapshot")
@click.argument("file", type=FILE, default="-")
@snapshot_option
@prices_option
@cluster_options
def command(file: str, snapshot: str | None, prices: str | None, kubeconfig: str | None, context: str | None) -> None:
    """Write what scheduling needs, and no env, args or other secrets, as JSON.

    It goes to FILE (compressed if that ends in .gz), or to standard output. With --snapshot, it strips kubectl's
    output so that it can be shared. It carries the prices of the policy's sources, or those of --prices.
    """
    from bursar._analysis.snapshot.file import dump_snapshot
    from bursar._analysis.snapshot.state import write_prices
    from bursar._pricing.offline import read_prices

    check_one_stdin(snapshot, prices)
    check_destination(file, snapshot, prices, kubeconfig)
    table = read_prices(prices)
    taken = load_snapshot(snapshot, kubeconfig, context)
    if snapshot is None and table is None:
        warn(read_price_sources(taken, kubeconfig, context))
    price_notes = write_prices(taken, table) if table or taken.price_sources else []
    data = dump_snapshot(taken)
    warn([*taken.notes, *price_notes])
    write_file(file, gzip.compress(data, 6) if file.endswith(".gz") else data)
