"""The one planner."""

from collections.abc import Sequence

from bursar._api.rebalance import Replace
from bursar._cluster.blockers import Blocker, Cause
from bursar._consolidation.plan import Command, Launch, Move, Plan
from bursar._consolidation.settings import Settings
from bursar._nodegroups.groups import NodeGroup
from bursar._rebalance.planning import make_plan
from bursar.framework import Cluster


def plan(cluster: Cluster, groups: Sequence[NodeGroup], settings: Settings) -> Plan:
    """It leaves the cluster as it was."""
    limits = settings.limits
    if limits.replace and limits.replace.max_extra_spend is None:
        limits = limits.model_copy(update={"replace": Replace(max_extra_spend=1e9)})
    resting = {name: "later" for name, each in settings.memory.groups.items() if each.until > cluster.now}
    old = make_plan(cluster, settings.profiles, settings.default, limits, groups, resting)
    swaps = [(each.launches, each.steps, each.overlap) for each in old.swaps] or [([], [s], 0) for s in old.steps]
    commands = [
        Command(
            [Launch(*each) for each in launches],
            [Move(*move) for step in steps for move in step.moves],
            [cluster.nodes[step.node] for step in steps],
            sum(step.saving for step in steps),
            overlap,
        )
        for launches, steps, overlap in swaps
    ]
    kept = {name: Blocker(Cause.NO_ROOM, reason) for name, reason in old.kept.items()}
    return Plan(commands, kept, notes=old.notes, history=settings.memory.history)
