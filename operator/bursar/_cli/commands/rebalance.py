"""`bursar rebalance`."""

import contextlib
import json
import math

import click

from bursar._cli.options import output_option
from bursar._cli.source import load_state, source_options
from bursar._files.terminal import printable


def _duration(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    from bursar._api.base import seconds

    if text is None:
        return None
    text = f"{text}s" if text.isdecimal() else text
    try:
        length = seconds(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    if length < 1:
        raise click.BadParameter("must be at least 1s")
    return text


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
    callback=_duration,
    metavar="DURATION",
    help="How long one move may wait, for a disruption budget and for its replacement to be Ready. Default: 5m.",
)
@click.option(
    "--max-parallel",
    type=click.IntRange(1, 200),
    metavar="N",
    help="The most moves at once, each of a different workload. Default: 20.",
)
@click.option(
    "--keep-empty-for",
    callback=_duration,
    metavar="DURATION",
    help="How long the schedulers avoid an emptied node, for an autoscaler to remove it. Default: 30m.",
)
@click.option("--allow-single-replicas", is_flag=True, help="Also move a workload's only replica.")
@click.option("--allow-controller", multiple=True, metavar="KIND", help="Also move the pods of this kind, such as Job.")
@click.option("--allow-local-storage", is_flag=True, help="Also move pods with local volumes, whose data is lost.")
@click.option("--allow-other-schedulers", is_flag=True, help="Also move the pods of other schedulers.")
@click.option("--allow-spot", is_flag=True, help="Also move pods from on-demand nodes to spot ones.")
@click.option("--allow-other-accelerators", is_flag=True, help="Also move pods to another model of accelerator.")
@click.option("--replace", is_flag=True, help="Also launch cheaper nodes in place of others, through the autoscaler.")
@click.option(
    "--max-extra-spend",
    type=click.FloatRange(0),
    callback=_finite,
    metavar="PRICE",
    help="With --replace: the most by the hour for new nodes, and emptied ones that have not gone yet. "
    "Default: a quarter of the bill, and always one step.",
)
@click.option(
    "--launch-timeout",
    callback=_duration,
    metavar="DURATION",
    help="With --replace: how long a new node may take to be Ready. Default: 15m.",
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
    allow_controller: tuple[str, ...],
    replace: bool,
    output: str,
    **flags: float | str | None,
) -> None:
    """Find the nodes whose pods all fit on other running nodes, or on cheaper new ones, and with --apply empty them.

    A limit that no flag gives is that of the policy's spec.rebalance, or else the default.
    """
    if apply and (snapshot or policies):
        raise click.UsageError("--apply acts on the cluster as it is, so it does not go with --snapshot or --policy")
    given = {name: value for name, value in flags.items() if value is not None}
    allow = {name.removeprefix("allow_"): given.pop(name) for name in flags if name.startswith("allow_")}
    launching = {name: given.pop(name) for name in ("max_extra_spend", "launch_timeout") if name in given}
    if launching and not replace:
        raise click.UsageError("--max-extra-spend and --launch-timeout need --replace")

    import asyncio
    import dataclasses

    from bursar._api.rebalance import Flags
    from bursar._consolidation import planner
    from bursar._consolidation.output import as_json, as_lines
    from bursar._kube.client import with_client
    from bursar._kube.credentials import Credentials
    from bursar._rebalance import display, terminal
    from bursar._rebalance.planning import make_plan

    def say(line: str) -> None:
        with contextlib.suppress(OSError):  # A closed terminal must not stop a run halfway through a move.
            click.echo(printable(line), err=output == "json")

    if apply:
        with_client(kubeconfig, context, lambda client: terminal.clean_up(client, say, launches=replace))
    state = load_state(snapshot, prices, policies, kubeconfig, context)
    profiles = state.policies.by_scheduler_name
    asked = Flags.model_validate(
        {**given, "allow": allow | {"controllers": allow_controller[:64]}, "replace": launching if replace else None}
    )
    settings = state.settings()
    limits = asked.over(settings.limits)
    if not apply:
        shown = as_json(planner.plan(state.cluster, state.node_groups(), dataclasses.replace(settings, limits=limits)))
        if settings.limits.replace and not replace:
            shown["notes"].append("The policy also launches nodes: --replace shows that plan.")
        for line in as_lines(shown) if output == "table" else ():
            say(line)
        if output == "json":
            click.echo(json.dumps(shown, indent=2))
        elif shown["moves"]:
            say("Nothing was changed: --apply evicts these pods.")
        return
    if limits.replace and limits.replace.max_extra_spend is None:
        limits = limits.model_copy(update={"replace": limits.replace.model_copy(update={"max_extra_spend": 10})})
    limits = with_client(kubeconfig, context, lambda client: terminal.narrowed(client, limits, profiles.values()))
    resting = with_client(kubeconfig, context, terminal.resting) if replace and not snapshot else {}
    plan = make_plan(state.cluster, profiles, state.policies.default, limits, state.node_groups(), resting)
    answer, stopped = plan.as_json(), ""
    for line in display.plan_lines(plan) if output == "table" else ():
        say(line)
    if apply:
        done, evictions, stopped = asyncio.run(
            terminal.apply(plan, Credentials(kubeconfig, context), profiles, limits, say)
        )
        answer["applied"] = done.as_json() | {"moves": evictions, "stopped": stopped or None}
        if done.steps:
            say(f"Emptied {display.summary(done)}.")
    if output == "json":
        click.echo(json.dumps(answer, indent=2))
    if stopped:
        raise click.ClickException(f"stopped after {answer['applied']['moves']} eviction(s): {stopped}")
