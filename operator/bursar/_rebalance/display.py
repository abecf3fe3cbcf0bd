"""A plan in words."""

from collections.abc import Iterator

from bursar._capacity.prices.money import HOURS_IN_A_MONTH
from bursar._rebalance.plan import Plan

_MOST_KEPT = 10


def plan_lines(plan: Plan) -> Iterator[str]:
    for step in plan.steps:
        yield f"Empty {step.node}, to save {step.saving:.4g} an hour:"
        width = max(len(move.pod.key) for move in step.moves)
        yield from (f"  {move.pod.key:{width}}  ->  {move.to}" for move in step.moves)
    if plan.kept:
        yield "Staying:"
        yield from (f"  {name}: {reason}" for name, reason in list(plan.kept.items())[:_MOST_KEPT])
    if len(plan.kept) > _MOST_KEPT:
        yield f"  and {len(plan.kept) - _MOST_KEPT:,} more, which -o json lists"
    if plan.once_handed_over:
        yield from _hand_over(plan.once_handed_over)
    else:
        yield f"Can empty {summary(plan)}." if plan.steps else "Nothing to move."
    if plan.limited:
        yield "A higher --max-moves, or maxDisruptionsPerHour in the policy, might empty more."


def _hand_over(plan: Plan) -> Iterator[str]:
    namespace = min(move.pod.namespace for step in plan.steps for move in step.moves)
    yield f"Only bursar's own pods move. Once all the pods are bursar's, a rebalance could empty {summary(plan)}."
    yield "To hand pods over, set `schedulerName: bursar` in their templates, or with the webhook installed:"
    yield f"  kubectl label namespace {namespace} bursar.dev/scheduler=bursar"
    yield f"  kubectl rollout restart deployment,statefulset --namespace {namespace}"


def summary(plan: Plan) -> str:
    return (
        f"{len(plan.steps):,} node(s) with {plan.moves:,} move(s), saving {plan.saving:,.3f} an hour "
        f"({plan.saving * HOURS_IN_A_MONTH:,.0f} a month) once an autoscaler removes them"
    )
