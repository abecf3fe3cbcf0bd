"""What could be saved, each figure from the code that would do the saving."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bursar._analysis.report.headline import Headline, Stages
from bursar._analysis.report.sample import close_all_but_a_sample
from bursar._analysis.snapshot.packing import can_be_switched_off, pack
from bursar._analysis.snapshot.state import State
from bursar._api.installation import own_namespace
from bursar._api.rebalance import RebalanceLimits
from bursar._cluster.disruption import evictable_pods
from bursar._engine.filtering import PluginError
from bursar._engine.profile import Profile
from bursar._nodegroups.groups import NodeGroup
from bursar._rebalance.movable import Movable
from bursar._rebalance.planner import as_if_all_were_served, plan_rebalance

NO_PODS = "the data has no pods, so no saving can be worked out; with kubectl, get nodes,pods -A"
_MOST_MOVES = 1_000_000


class Saving(NamedTuple):
    name: str
    how: str
    amount: float | None
    """By the hour. None where no figure would be honest."""
    nodes: int = 0


@dataclass
class Savings:
    headline: Headline = field(default_factory=Headline)
    options: list[Saving] = field(default_factory=list)
    """Alternatives, which do not add up."""
    empty: list[str] = field(default_factory=list)
    """The nodes that could be switched off now, the most expensive first."""
    namespaces: list[str] = field(default_factory=list)
    """Those with pods that bursar does not schedule yet."""
    sampled: tuple[int, int] | None = None
    """How many nodes were planned, of how many."""


def counted(count: float, noun: str) -> str:
    return f"{round(count):,} {noun}{'s' * (round(count) != 1)}"


def find_savings(state: State, *, exact: bool = False) -> Savings:
    policies = state.policies.tried or [state.policies.default]
    if not state.cluster.pods and not state.pending:
        state.snapshot.note(NO_PODS)
        names = ("Rebalance", *(f"Policy {profile.name}" for profile in policies))
        return Savings(options=[Saving(name, "The data has no pods.", 0) for name in names])
    with state.cluster.transaction():
        return _Search(state, exact=exact).run(policies)


class _Search:
    def __init__(self, state: State, *, exact: bool) -> None:
        self._state, self._cluster, self._groups = state, state.cluster, state.node_groups()
        cluster = self._cluster
        self._prices = {name: node.price for name, node in cluster.nodes.items() if can_be_switched_off(node)}
        empty = {name for name in self._prices if not evictable_pods(name, cluster)}
        self._empty, busy = _above_minimum(empty, self._groups, self._prices), self._prices.keys() - empty
        others = [name for name, node in cluster.nodes.items() if not node.unschedulable and not node.is_virtual]
        self._open = set(others) if exact else close_all_but_a_sample(cluster, others)
        self._found = Savings(empty=sorted(self._empty, key=lambda name: (-self._prices[name], name)))
        self._scale = 1.0
        if len(self._open) < len(others):
            self._found.sampled = len(self._open), len(others)
            self._scale = self._price_of(busy) / (self._price_of(busy & self._open) or math.inf)

    def run(self, policies: Sequence[Profile]) -> Savings:
        found, empty = self._found, self._price_of(self._empty)
        found.headline.empty.add(empty, len(self._empty), 0, anyway=True)
        if self._empty:
            how = "They run nothing but their own system pods."
            found.options.append(Saving("Switch off empty nodes", how, empty, len(self._empty)))
        afresh = [self._policy(profile) for profile in policies]
        try:
            self._rebalance()
        except PluginError as error:
            found.options.append(Saving("Rebalance", f"It could not be worked out: {error}.", None))
        found.options += afresh
        return found

    def _rebalance(self) -> None:
        cluster, policies, limits = self._cluster, self._state.policies, RebalanceLimits(max_moves=_MOST_MOVES)
        served = policies.by_scheduler_name
        profiles = as_if_all_were_served(cluster, served, policies.default)
        plan, empty = plan_rebalance(cluster, profiles, limits, self._groups), self._empty & self._open
        freed = set(empty)
        for step in plan.steps:  # A later step may fill a node that an earlier one emptied.
            freed = (freed | {step.node}) - {move.to for move in step.moves}
        Stages(self._state, self._groups, Movable(cluster, profiles, limits), self._scale).run(
            self._found.headline, plan, empty
        )
        others = (pod for pod in cluster.pods.values() if not pod.is_daemon and pod.spec.scheduler_name not in served)
        self._found.namespaces = sorted({pod.namespace for pod in others} - {"kube-system", own_namespace()})
        how = f"Restart {counted(plan.moves * self._scale, 'pod')} on other nodes now, and switch off every empty node."
        how += " It assumes that bursar schedules all pods." * (profiles.keys() != served.keys())
        self._found.options.append(self._saving("Rebalance", how, freed))

    def _policy(self, profile: Profile) -> Saving:
        name = f"Policy {profile.name}"
        try:
            packing = pack(self._cluster, profile, keep_apart=True)
        except PluginError as error:
            return Saving(name, f"It could not be worked out: {error}.", None)
        if packing.unplaced:
            return Saving(
                name, f"Placed afresh by this policy, {counted(packing.unplaced, 'pod')} would find no room.", None
            )
        how = "Every pod that may move, placed afresh by this policy. As pods come and go, they leave gaps again."
        how += f" {counted(packing.kept * self._scale, 'pod')} found no other place, and stayed." * bool(packing.kept)
        how += " Its extenders were not consulted." * bool(profile.spec.extenders)
        return self._saving(name, how, {node.name for node in packing.freed})

    def _saving(self, name: str, how: str, freed: set[str]) -> Saving:
        """The empty nodes are known one by one. Only what moving pods adds to them is scaled up."""
        empty = self._empty & self._open
        freed = (
            _above_minimum(freed | self._empty - self._open, self._groups, self._prices, first=self._empty) & self._open
        )
        amount = self._price_of(self._empty) + (self._price_of(freed) - self._price_of(empty)) * self._scale
        nodes = len(self._empty) + (len(freed) - len(empty)) * self._scale
        return Saving(name, how, max(amount, 0), max(round(nodes), 0))

    def _price_of(self, names: Collection[str]) -> float:
        return math.fsum(self._prices.get(name, 0) for name in names)


def _above_minimum(
    names: set[str], groups: Sequence[NodeGroup], prices: dict[str, float], first: Collection[str] = ()
) -> set[str]:
    """Those that cost something, and that their autoscaler would not keep for the sake of its group's minimum size."""
    going = {name for name in names if prices.get(name, 0) > 0}
    for group in groups:
        own = sorted(going.intersection(group.nodes), key=lambda name: (name not in first, -prices[name], name))
        going -= set(own[max(len(group.nodes) - group.min_size, 0) :])
    return going
