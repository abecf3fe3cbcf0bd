"""Makes a draft from each source of candidates, and takes the better."""

from collections.abc import Callable

from bursar._cluster.blockers import Blocker, Cause
from bursar._consolidation import tuning
from bursar._consolidation.closing import waiting_for_jobs
from bursar._consolidation.cover import empty_outside_cover
from bursar._consolidation.draft import Draft
from bursar._consolidation.plan import Plan
from bursar._consolidation.problem import Problem
from bursar._consolidation.repair import Broken, repair
from bursar._consolidation.replacement import replace_wasteful_nodes

_NOTHING_CHEAPER = Blocker(Cause.NO_ROOM, "no cheaper nodes that can be had would repay moving its pods")
_FILLED = Blocker(Cause.NO_ROOM, "other pods move to it")


def search(problem: Problem, broken: list[Broken]) -> Plan:
    """Leave to launch never makes a plan worse, since the plan without it is one of the two."""
    if not problem.settings.limits.replace:
        return _drafted(problem, broken, _emptying)[1]
    worth, plan = _drafted(problem, broken, _replacing)
    if not plan.emptied:  # The other draft would end as this one did.
        return plan
    other_worth, other = _drafted(problem, broken, _emptying)
    return other if other_worth > worth else plan


def _drafted(problem: Problem, broken: list[Broken], save: Callable[[Draft], None]) -> tuple[float, Plan]:
    with problem.cluster.transaction():
        draft = Draft(problem)
        # Repairs come last, so that they mend only what the other moves leave. Some moves are kept for them.
        set_aside = min(sum(each.breach.moves for each in broken), int(tuning.REPAIR_SHARE * draft.moves_left))
        draft.moves_left -= set_aside
        save(draft)
        draft.moves_left += set_aside
        unmet = repair(draft, broken)
        kept = dict.fromkeys(draft.movable, _FILLED) | draft.kept
        return draft.worth, Plan(draft.commands, kept, waiting_for_jobs(draft), unmet)


def _emptying(draft: Draft) -> None:
    """Passes repeat until one finds nothing, and a pass depends on the cluster alone: so a second run finds nothing."""
    filled: set[str] = set()
    while empty_outside_cover(draft):
        filled |= draft.filled
        draft.filled.clear()
    draft.filled = filled
    if any(node.name in filled for command in draft.commands for node in command.emptied):
        draft.groups = []  # A launch is planned only while each pod moves once.


def _replacing(draft: Draft) -> None:
    limited = replace_wasteful_nodes(draft)
    draft.allow_more_work()
    empty_outside_cover(draft)
    for name in draft.movable - draft.filled:
        if name in limited:
            draft.kept[name] = limited[name]
        elif draft.kept[name].cause is Cause.NO_ROOM and draft.groups:
            draft.kept[name] = _NOTHING_CHEAPER
