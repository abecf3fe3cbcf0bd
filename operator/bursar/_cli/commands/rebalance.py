"""`bursar rebalance`."""

import contextlib
import json
import math

import click

from bursar._cli.options import output_option
from bursar._cli.source import load_state, source_options
from bursar._files.terminal import printable


def _duration(_: click.Context, __: click.Parameter, text: str) -> float:
    from bursar._api.base import seconds

    try:
        length = seconds(f"{text}s" if text.isdecimal() else text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    if length < 1:
        raise click.BadParameter("must be at least 1s")
    return length


def _finite(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("must be a finite number")
    return value


@click.command("rebalance")
@source_options
@click.option("--apply", is_flag=True, help="Evict the pods. Without it, nothing is changed.")
@click.option("--max-moves", type=click.IntRange(0, 1_000_000), metavar="N", help="The most evictions. Default: 200.")
@click.option(
    "--min-saving",
    type=click.FloatRange(0),
    callback=_finite,
    metavar="PRICE",
    help="The least that emptying a node must save by the hour. Default: 0.01.",
)
@click.option(
    "--timeout",
    default="5m",
    show_default=True,
    callback=_duration,
    metavar="DURATION",
    help="How long one move may wait, for a disruption budget and for the pod's replacement.",
)
@output_option
def command(
    *,
    snapshot: str | None,
    prices: str | None,
    policies: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
    apply: bool,
    timeout: float,
    output: str,
    **limits: float | None,
) -> None:
    """Find the nodes whose pods all fit on other running nodes, and with --apply empty them."""
    if apply and (snapshot or policies):
        raise click.UsageError("--apply acts on the cluster as it is, so it does not go with --snapshot or --policy")

    import asyncio

    from bursar._api.rebalance import RebalanceLimits
    from bursar._kube.credentials import Credentials
    from bursar._rebalance import display, terminal
    from bursar._rebalance.planner import plan_rebalance

    def say(line: str) -> None:
        with contextlib.suppress(OSError):  # A closed terminal must not stop a run halfway through a move.
            click.echo(printable(line), err=output == "json")

    if apply:
        asyncio.run(terminal.clean_up(Credentials(kubeconfig, context), say))
    state = load_state(snapshot, prices, policies, kubeconfig, context)
    profiles = state.policies.by_scheduler_name
    given = RebalanceLimits.model_validate({name: value for name, value in limits.items() if value is not None})
    plan = plan_rebalance(state.cluster, profiles, given)
    answer, stopped = plan.as_json(), ""
    for line in display.plan_lines(plan) if output == "table" else ():
        say(line)
    if apply:
        done, evictions, stopped = asyncio.run(
            terminal.apply(plan, Credentials(kubeconfig, context), profiles, timeout, say)
        )
        answer["applied"] = done.as_json() | {"moves": evictions, "stopped": stopped or None}
        if done.steps:
            say(f"Emptied {display.summary(done)}.")
    elif plan.steps and output == "table":
        say("Nothing was changed: --apply evicts these pods.")
    if output == "json":
        click.echo(json.dumps(answer, indent=2))
    if stopped:
        raise click.ClickException(f"stopped after {answer['applied']['moves']} eviction(s): {stopped}")
