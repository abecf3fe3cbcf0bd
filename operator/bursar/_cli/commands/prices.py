"""`bursar prices`: see and set what nodes cost."""

import json
import math
import random
from collections.abc import Mapping, Sequence

import click

from bursar._cli.options import cluster_options, output_option
from bursar._cli.source import load_priced_nodes
from bursar._files.terminal import aligned, printable

_MOST_PROBLEMS = 200
_TRIAL_PRICES = (0.05, 0.10, 0.20, 0.40, 0.80, 1.60)


@click.group("prices")
def command() -> None:
    """See and set the hourly price of nodes."""


@command.command("list")
@cluster_options
@output_option
def list_prices(kubeconfig: str | None, context: str | None, output: str) -> None:
    """Print each node's price and where it comes from."""
    from bursar._pricing.lookup import capacity_type, well_known
    from bursar._pricing.money import HOURS_IN_A_MONTH, format_price
    from bursar._pricing.quote import kept_quote, users_quote

    entries, rows, prices = [], [], []
    for node in load_priced_nodes(kubeconfig, context):
        found = users_quote(node) or kept_quote(node)
        price = None if math.isnan(node.price) else node.price
        source, instance_type = found.source if found else None, well_known(node, "instanceType") or None
        capacity = capacity_type(node)
        entries.append(
            {
                "name": node.name,
                "price": price,
                "source": source,
                "instanceType": instance_type,
                "capacityType": capacity,
            }
        )
        shown = format_price(price) if price is not None else "<invalid>" if found else "<none>"
        rows.append((node.name, shown, source or "<none>", instance_type or "<none>", capacity))
        prices += [] if price is None else [price]
    if output == "json":
        _print_json(entries)
    elif not rows:
        click.echo("No nodes found.", err=True)
    else:
        _print_table(("NAME", "PRICE/HOUR", "SOURCE", "INSTANCE-TYPE", "CAPACITY"), rows)
        total = f"{sum(prices):,.4f} an hour, {sum(prices) * HOURS_IN_A_MONTH:,.2f} a month"
        advice = "No node has a price. Give a policy `pricing.sources`, or use `bursar prices set`."
        click.echo(f"{len(prices)} of {len(rows)} nodes have a price: {total}." if prices else advice, err=True)


# So that a negative price is told that it is one, and not that there is no such option.
@command.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("node")
@click.argument("price")
@cluster_options
def set_price(node: str, price: str, kubeconfig: str | None, context: str | None) -> None:
    """Set a node's price, which then wins over every source.

    PRICE is per hour unless it names a period, as in 70/month.
    """
    from bursar._pricing.by_hand import override_prices
    from bursar._pricing.money import format_price, parse_price

    try:
        hourly = parse_price(price)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="PRICE") from error
    node = node.removeprefix("node/").removeprefix("nodes/")
    override_prices({node: hourly}, kubeconfig, context)
    click.echo(f"node/{node} costs {format_price(hourly)} an hour")


@command.command()
@click.option("--force", is_flag=True, help="Also overwrite the prices that nodes have.")
@click.option("--seed", type=int, help="Pick the same prices each time.")
@cluster_options
def randomize(force: bool, seed: int | None, kubeconfig: str | None, context: str | None) -> None:
    """Give nodes made-up prices from 0.05 to 1.60, for trying things out."""
    from bursar._pricing.by_hand import list_nodes, override_prices
    from bursar._pricing.quote import kept_quote, users_quote

    nodes, generator = list_nodes(kubeconfig, context), random.Random(seed)
    chosen = [node for node in nodes if force or not (users_quote(node) or kept_quote(node))]
    prices = {node.name: generator.choice(_TRIAL_PRICES) for node in chosen}
    override_prices(prices, kubeconfig, context)
    for name, price in prices.items():
        click.echo(f"node/{name} costs {price:.2f} an hour")
    if not nodes:
        click.echo("No nodes found.", err=True)
    elif kept := len(nodes) - len(chosen):
        click.echo(f"{kept} node(s) have a price already; --force overwrites it.", err=True)


@command.command()
@click.argument("file", type=click.Path(allow_dash=True))
@output_option
def check(file: str, output: str) -> None:
    """Print each row of a price table as bursar understands it. Needs no cluster.

    Exits 1 if a row cannot be read. FILE may be a URL, or - for standard input.
    """
    from bursar._files.text import display_name
    from bursar._pricing.money import format_price
    from bursar._pricing.offline import load_table
    from bursar._pricing.table import LABEL

    table, name = load_table(file), display_name(file)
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
    for note in (*table.notes, *table.warnings):
        click.echo(f"{name}: {note}", err=True)
    for problem in table.problems[:_MOST_PROBLEMS]:
        click.echo(f"{name}, {problem}", err=True)
    if table.problems:
        raise click.ClickException(f"read {len(table.rows)} price(s) ({table.format}); {len(table.problems)} failed")


def _print_json(entries: Sequence[Mapping[str, object]]) -> None:
    click.echo(json.dumps(entries, indent=2))


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    click.echo("\n".join(aligned([list(map(printable, row)) for row in (header, *rows)])))
