"""What could be saved, each figure from the code that would do the saving."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from bursar._analysis.snapshot.packing import can_be_switched_off, pack
from bursar._analysis.snapshot.state import State
from bursar._api.rebalance import RebalanceLimits
from bursar._cluster.disruption import evictable_pods
from bursar._engine.filtering import PluginError
from bursar._engine.profile import Profile
from bursar._rebalance.planner import as_if_all_were_served, plan_rebalance
from bursar.framework import Cluster, Node

MOST_MOVES = 5000
"""Planning takes several decisions for each move, and a report should not take minutes."""

_Option = tuple[str, Iterable[Node] | None]
"""How it works, and the nodes that it frees; None where no figure would be honest."""


class Saving(NamedTuple):
    name: str
    how: str
    amount: float | None
    """By the hour."""
    nodes: int = 0


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def savings(state: State) -> list[Saving]:
    cluster, options = state.cluster, dict[str, Callable[[], _Option]]()
    empty = {
        name for name, node in cluster.nodes.items() if can_be_switched_off(node) and not evictable_pods(name, cluster)
    }
    if empty:
        how = "They run nothing but their own system pods."
        options["Switch off empty nodes"] = lambda: (how, [cluster.nodes[name] for name in empty])
    options["Rebalance"] = partial(_rebalance, state, empty)
    for profile in state.policies.tried or [state.policies.default]:
        options[f"Policy {profile.name}"] = partial(_policy, profile, cluster)
    return [_saving(name, work_out) for name, work_out in options.items()]


def _saving(name: str, work_out: Callable[[], _Option]) -> Saving:
    try:
        how, freed = work_out()
    except PluginError as error:
        how, freed = f"It could not be worked out: {error}.", None
    if freed is None:
        return Saving(name, how, None)
    prices = sorted(node.price for node in freed if can_be_switched_off(node))
    return Saving(name, how, sum(prices), len(prices))


def _rebalance(state: State, empty: set[str]) -> _Option:
    served = state.policies.by_scheduler_name
    profiles = as_if_all_were_served(state.cluster, served, state.policies.default)
    plan = plan_rebalance(state.cluster, profiles, RebalanceLimits(max_moves=MOST_MOVES))
    for step in plan.steps:  # A later step may fill a node that an earlier one emptied.
        empty = (empty | {step.node}) - {move.to for move in step.moves}
    how = f"Restart {counted(plan.moves, 'pod')} on other nodes now, and switch off every empty node."
    how += " It assumes that bursar schedules all pods." * (profiles.keys() != served.keys())
    how += f" The plan stops at {MOST_MOVES:,} moves; more might save more." * plan.limited
    return how, [state.cluster.nodes[name] for name in empty]


def _policy(profile: Profile, cluster: Cluster) -> _Option:
    packing = pack(cluster, profile)
    how = "Every pod placed afresh by this policy. As pods come and go, they leave gaps again."
    if packing.unplaced:
        return f"Placed afresh by this policy, {counted(packing.unplaced, 'pod')} would find no room.", None
    how += f" {counted(packing.kept, 'pod')} found no other place, and stayed." * bool(packing.kept)
    how += " Its extenders were not consulted." * bool(profile.spec.extenders)
    return how, packing.freed
