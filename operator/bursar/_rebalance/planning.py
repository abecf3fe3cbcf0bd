"""The plan that the command and the operator make."""

import dataclasses
from collections.abc import Mapping, Sequence

from bursar._api.installation import KUBE_SCHEDULER
from bursar._api.rebalance import RebalanceLimits
from bursar._consolidation.old_replacement.history import History
from bursar._engine.profile import Profile
from bursar._nodegroups.groups import NodeGroup
from bursar._rebalance.plan import Plan
from bursar._rebalance.planner import plan_rebalance
from bursar._rebalance.replacing import plan_with_launches
from bursar.framework import Cluster


def make_plan(
    cluster: Cluster,
    served: Mapping[str, Profile],
    default: Profile,
    limits: RebalanceLimits,
    groups: Sequence[NodeGroup],
    resting: Mapping[str, str],
    history: History | None = None,
) -> Plan:
    """Where there is nothing to move, it also finds what handing kube-scheduler's pods over would allow.

    `resting` says until when each group is not bought from, because a launch has failed.
    """
    groups = [dataclasses.replace(each, unavailable="it rests") if each.name in resting else each for each in groups]

    def plan_for(profiles: Mapping[str, Profile], history: History | None) -> Plan:
        if limits.replace:
            return plan_with_launches(cluster, profiles, limits, limits.replace, groups, history)
        return plan_rebalance(cluster, profiles, limits, groups)

    plan = plan_for(served, history)
    plan.notes += [f"A launch from {name} has failed, so it rests until {until}." for name, until in resting.items()]
    if not plan.steps and any(reason.endswith(KUBE_SCHEDULER) for reason in plan.kept.values()):
        outlook = plan_for({KUBE_SCHEDULER: default, **served}, None)
        plan.once_handed_over = outlook if outlook.steps else None
    return plan
