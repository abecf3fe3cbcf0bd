"""The three things most worth doing, each with its commands."""

import math
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from bursar._analysis.report.headline import Part
from bursar._analysis.report.savings import Savings, counted
from bursar._analysis.snapshot.state import State
from bursar._api.installation import SCHEDULER_LABEL
from bursar._api.rebalance import RebalanceLimits
from bursar._pricing.cloud.providers import AWS, AZURE, cloud_of

_MOST_ACTIONS, _MOST_NAMES = 3, 6


class Action(NamedTuple):
    title: str
    why: str
    commands: list[str]
    amount: float | None = None
    """By the hour. None for one that saves nothing by itself."""


def best_actions(state: State, savings: Savings) -> list[Action]:
    valued = sorted((each for each in _that_save(state, savings) if each.amount), key=lambda each: -(each.amount or 0))
    return [*valued, *_that_help(state)][:_MOST_ACTIONS]


def _that_save(state: State, savings: Savings) -> Iterator[Action]:
    headline, names = savings.headline, savings.empty[:_MOST_NAMES]
    why = (
        "They run nothing but their own system pods. Drain and remove them, or find what keeps your autoscaler from it."
    )
    why += " The command names the most expensive." * (len(savings.empty) > len(names))
    drain = f"kubectl drain --ignore-daemonsets -- {shlex.join(names)}"
    yield Action(f"Switch off {counted(headline.empty.nodes, 'empty node')}", why, [drain], headline.empty.amount)

    adopt, first = [], ""
    if namespaces := savings.namespaces[:_MOST_NAMES]:
        label = shlex.quote(f"{SCHEDULER_LABEL}={state.policies.default.scheduler_name}")
        adopt = [f"kubectl label namespace -- {shlex.join(namespaces)} {label}"]
        count = counted(len(savings.namespaces), "namespace")
        first = f" bursar moves only its own pods, so first label {count} and restart their workloads."
    moving, types, spot = headline.moving, headline.types, headline.spot
    why = f"It restarts {counted(moving.moves, 'pod')}, one replica of a workload at a time.{first}"
    yield Action(
        f"Pack the pods onto {counted(moving.nodes, 'fewer node')}", why, [*adopt, _rebalance(moving)], moving.amount
    )
    why = f"It buys {_bought(types)}. Your autoscaler needs a node group for each of these."
    yield Action(
        f"Replace {counted(types.nodes, 'node')} with types that fit better",
        why,
        [*adopt, f"{_rebalance(types)} --replace"],
        types.amount,
    )
    why = "A choice with a risk, as set out above."
    why += f" Your autoscaler needs node groups for {_bought(spot)}." * bool(spot.bought)
    yield Action("Run more on spot nodes", why, [*adopt, f"{_rebalance(spot)} --replace"], spot.amount)


def _that_help(state: State) -> Iterator[Action]:
    if state.estimated:
        has_list = any(cloud_of(node) in (AWS, AZURE) for node in state.cluster.nodes.values())
        command = f"bursar report --prices {'cloud' if has_list else 'prices.csv'}"
        yield Action("Use your true prices", "Every figure here rests on estimates.", [command])
    why = "Keep a snapshot of today. Later, the report compares the cost of a requested CPU and GiB with it."
    yield Action(
        "Prove the saving afterwards",
        why,
        ["bursar snapshot before.json.gz", "bursar report --baseline before.json.gz"],
    )
    why = "It names the pod or the rule that keeps each node, and changes nothing."
    yield Action("See why nodes stay", why, ["bursar rebalance"])
    yield Action(
        "See what each workload costs",
        "Requests that are too high are paid for.",
        ["bursar report --by workload -o csv"],
    )


def _rebalance(part: Part) -> str:
    limit = f" --max-moves {math.ceil(part.moves / 100) * 100}" * (part.moves > RebalanceLimits().max_moves)
    return f"bursar rebalance --apply{limit}"


def _bought(part: Part) -> str:
    return ", ".join(name for name, _ in part.bought.most_common(_MOST_NAMES))
