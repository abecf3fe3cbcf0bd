"""Makes a draft from each source of candidates, and takes the better."""

import contextlib
from collections.abc import Callable, Iterator

from bursar._cluster.blockers import Blocker, Cause
from bursar._consolidation import tuning
from bursar._consolidation.alternatives import with_alternatives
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
    if not plan.commands and not plan.unmet:  # The other draft would end as this one did.
        return plan
    other_worth, other = _drafted(problem, broken, _emptying)
    return other if other_worth > worth else plan


def _drafted(problem: Problem, broken: list[Broken], save: Callable[[Draft, list[Broken]], None]) -> tuple[float, Plan]:
    with problem.cluster.transaction():
        draft = Draft(problem)
        save(draft, broken)
        draft.allow_more_work()
        unmet = repair(draft, broken)
        kept = dict.fromkeys(draft.movable, _FILLED) | draft.kept
        notes = draft.spot.notes(draft.groups)
        return draft.worth, Plan(with_alternatives(draft), kept, waiting_for_jobs(draft), unmet, notes)


@contextlib.contextmanager
def _moves_set_aside(draft: Draft, broken: list[Broken]) -> Iterator[None]:
    """Repairs come last, so that they mend only what the other moves leave. Those must not use up the limit."""
    moves = min(sum(each.breach.moves for each in broken), int(tuning.REPAIR_SHARE * draft.moves_left))
    draft.moves_left -= moves
    yield
    draft.moves_left += moves


def _emptying(draft: Draft, broken: list[Broken]) -> None:
    """Passes repeat until one finds nothing, and a pass depends on the cluster alone: so a second run finds nothing."""
    groups = draft.groups
    draft.groups = []
    with _moves_set_aside(draft, broken):
        empty_outside_cover(draft)
    passed = 0
    while True:
        repair(draft, broken)
        if len(draft.commands) == passed:
            break
        passed = len(draft.commands)
        draft.next_pass()
        empty_outside_cover(draft)
    moves = [move for command in draft.commands for move in command.moves]
    draft.filled = {move.to for move in moves}
    if len({move.pod.uid for move in moves}) == len(moves):  # A launch is planned only while each pod moves once.
        draft.groups = groups


def _replacing(draft: Draft, broken: list[Broken]) -> None:
    with _moves_set_aside(draft, broken):
        limited = replace_wasteful_nodes(draft)
        draft.allow_more_work()
        empty_outside_cover(draft)
    for name in draft.movable - draft.filled:
        if name in limited:
            draft.kept[name] = limited[name]
        elif draft.kept[name].cause is Cause.NO_ROOM and draft.groups:
            draft.kept[name] = _NOTHING_CHEAPER
