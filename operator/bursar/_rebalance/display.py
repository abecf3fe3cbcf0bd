"""A plan in words."""

from collections.abc import Iterator

from bursar._pricing.money import HOURS_IN_A_MONTH
from bursar._rebalance.plan import Plan, Step, Swap

_MOST_KEPT = 10


def plan_lines(plan: Plan) -> Iterator[str]:
    for swap in plan.swaps:
        yield from _swap(swap)
    for step in () if plan.swaps else plan.steps:
        yield f"Empty {step.node}, to save {step.saving:.4g} an hour:"
        yield from _moves(step)
    if plan.kept:
        yield "Staying:"
        yield from (f"  {name}: {reason}" for name, reason in list(plan.kept.items())[:_MOST_KEPT])
    if len(plan.kept) > _MOST_KEPT:
        yield f"  and {len(plan.kept) - _MOST_KEPT:,} more, which -o json lists"
    if plan.once_handed_over:
        yield from _hand_over(plan.once_handed_over)
    else:
        yield f"Can empty {summary(plan)}." if plan.steps else "Nothing to move."
    yield from plan.notes
    if plan.limited:
        yield "A higher --max-moves, or maxDisruptionsPerHour in the policy, might empty more."


def _swap(swap: Swap) -> Iterator[str]:
    old, new = ", ".join(step.node for step in swap.steps), len(swap.launches)
    yield f"{f'Replace {old} with {new} new node(s)' if new else f'Empty {old}'}, to save {swap.saving:.4g} an hour:"
    yield from (f"  Launch {name} from {group.name}, at {group.price:.4g} an hour" for name, group in swap.launches)
    for step in swap.steps:
        yield from _moves(step)
    yield f"  Boot and overlap cost {swap.overlap:.2f} once, which leaves {swap.first_month:,.2f} in the first month."


def _moves(step: Step) -> Iterator[str]:
    width = max(len(move.pod.key) for move in step.moves)
    return (f"  {move.pod.key:{width}}  ->  {move.to}" for move in step.moves)


def _hand_over(plan: Plan) -> Iterator[str]:
    namespace = min(move.pod.namespace for step in plan.steps for move in step.moves)
    yield f"Only bursar's own pods move. Once all the pods are bursar's, a rebalance could empty {summary(plan)}."
    yield "To hand pods over, set `schedulerName: bursar` in their templates, or with the webhook installed:"
    yield f"  kubectl label namespace {namespace} bursar.dev/scheduler=bursar"
    yield f"  kubectl rollout restart deployment,statefulset --namespace {namespace}"


def summary(plan: Plan) -> str:
    launches = sum(len(swap.launches) for swap in plan.swaps)
    return (
        f"{len(plan.steps):,} node(s) with {plan.moves:,} move(s){f' and {launches:,} launch(es)' * bool(launches)}, "
        f"saving {plan.saving:,.3f} an hour "
        f"({plan.saving * HOURS_IN_A_MONTH:,.0f} a month) once an autoscaler removes them"
    )
