"""Plans with new nodes too: the replacement planner of `_capacity`, under the rebalancer's safety rules."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from bursar._api.rebalance import RebalanceLimits, Replace
from bursar._cluster.disruption import EMPTIED, evictable_pods
from bursar._consolidation.old_replacement.history import History
from bursar._consolidation.old_replacement.plan import Limits, MoveRules, Replacement
from bursar._consolidation.old_replacement.planner import plan_replacement
from bursar._consolidation.pools import consolidating, pool_of, when_empty_command
from bursar._engine.profile import Profile
from bursar._nodegroups.groups import NodeGroup
from bursar._rebalance.movable import Movable, above_minimum, at_minimum, no_worse, replacement_of
from bursar._rebalance.plan import Plan, Step, Swap
from bursar.framework import Cluster, Mask, Pod


class SafeMoves(MoveRules):
    def replacement_of(self, pod: Pod, cluster: Cluster) -> Pod:
        return replacement_of(pod, cluster)

    def destinations(self, replacement: Pod, origin: str, cluster: Cluster) -> Mask:
        preferences = no_worse(self.profiles[replacement.spec.scheduler_name], replacement, origin, cluster)
        allowed: Mask = np.logical_and.reduce([cluster.present, *(nodes for _, nodes in preferences)])
        return allowed


def plan_with_launches(
    cluster: Cluster,
    profiles: Mapping[str, Profile],
    limits: RebalanceLimits,
    settings: Replace,
    groups: Sequence[NodeGroup],
    history: History | None,
) -> Plan:
    busy_pools, movable = consolidating(cluster), Movable(cluster, profiles, limits)
    plan, candidates = Plan(notes=list(map(when_empty_command, busy_pools))), {}
    at_their_minimum = {n: g for g in groups if g.min_size and above_minimum(g, cluster) < 1 for n in g.nodes}
    for name, node in sorted(cluster.nodes.items()):
        if not (pods := evictable_pods(name, cluster)):
            continue
        if pool_of(node) in busy_pools:
            plan.kept[name] = f"its NodePool {pool_of(node)} consolidates on its own"
        elif name in at_their_minimum:
            plan.kept[name] = at_minimum(at_their_minimum[name])
        elif reason := movable.why_not_emptied(node):
            plan.kept[name] = reason
        else:
            candidates[name], plan.kept[name] = pods, "no cheaper nodes that can be had would repay moving its pods"
    groups = [_as_offered(group, busy_pools, cluster) for group in groups]
    if not any(group.autoscaler for group in groups):
        plan.notes.append("No node can be launched: no group of cluster-autoscaler or Karpenter was found.")
    elif not any(group.can_add for group in groups):
        plan.notes.append("No node can be launched: `bursar groups list` says why no group can be bought from.")
    lingering = math.fsum(node.price for node in cluster.nodes.values() if EMPTIED in node.taints and node.price > 0)
    bounds = Limits(
        limits.max_moves,
        limits.min_saving,
        max((1e9 if settings.max_extra_spend is None else settings.max_extra_spend) - lingering, 0),
    )
    for each in plan_replacement(cluster, groups, candidates, SafeMoves(profiles), bounds, history):
        plan.swaps.append(swap := _as_swap(each))
        plan.steps += swap.steps
        for step in swap.steps:
            del plan.kept[step.node]
    plan.limited = any(len(pods) > limits.max_moves - plan.moves for n, pods in candidates.items() if n in plan.kept)
    return plan


def _as_offered(group: NodeGroup, busy_pools: Sequence[str], cluster: Cluster) -> NodeGroup:
    if group.pool in busy_pools or not group.autoscaler:
        group = dataclasses.replace(group, unavailable="bursar cannot ask for its nodes")
    if group.min_size:
        group = dataclasses.replace(group, min_size=len(group.nodes) - above_minimum(group, cluster))
    return group


def _as_swap(replacement: Replacement) -> Swap:
    """Each emptied node is credited with its part of the saving."""
    share = replacement.saving / sum(node.price for node in replacement.emptied)
    steps = [
        Step(
            node.name,
            node.price,
            node.price * share,
            [move for move in replacement.moves if move.pod.node == node.name],
        )
        for node in replacement.emptied
    ]
    return Swap(replacement.launches, steps, replacement.overlap)
