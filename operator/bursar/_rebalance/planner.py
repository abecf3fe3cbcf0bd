"""Finds the nodes whose pods all fit on other running nodes. It does no I/O, and leaves the cluster as it was.

A pass first picks the nodes that are best kept, and then tries the others, from the dearest down, and those last. Pods
go to the nodes that are staying, among which their policy chooses, so that a pod is seldom moved twice. Passes repeat
until one finds nothing, and a pass depends on nothing but the cluster: that is why a second run moves nothing.
"""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping

import numpy as np

from bursar._api.rebalance import RebalanceLimits
from bursar._cluster.disruption import about_to_be_removed
from bursar._cluster.node import Taint
from bursar._cluster.quantity import CPU, MEMORY, is_extended
from bursar._cluster.spec import Spec
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement, reserve, unreserve
from bursar._rebalance.keeping import Value
from bursar._rebalance.movable import spent_budget, tenants, why_node_stays, why_pod_stays
from bursar._rebalance.plan import Move, Plan, Step
from bursar.framework import Cluster, Mask, Node, Pod, Unschedulable

TAINT = Taint("bursar.dev/rebalancing", "", "NoSchedule")
"""On the node that is being emptied."""


class _Stays(Exception):
    """Why a node is not emptied."""


def plan_rebalance(cluster: Cluster, profiles: Mapping[str, Profile], limits: RebalanceLimits | None = None) -> Plan:
    """`profiles`, by scheduler name, are those whose pods may be moved."""
    plan, limits = Plan(), limits or RebalanceLimits()
    with contextlib.ExitStack() as undo:
        while _Pass(cluster, profiles, limits, plan).run(undo):
            pass
    return plan


class _Pass:
    def __init__(self, cluster: Cluster, profiles: Mapping[str, Profile], limits: RebalanceLimits, plan: Plan) -> None:
        self._cluster, self._profiles, self._limits, self._plan = cluster, profiles, limits, plan
        self._moves_left = limits.max_moves - plan.moves
        self._occupied = cluster.named(
            name for name in cluster.nodes if any(not (p.is_daemon or p.deleting) for p in cluster.pods_on(name))
        )
        leaving = about_to_be_removed(cluster)
        self._open = cluster.present.copy() if leaving is None else cluster.present & ~leaving
        self._order = self._dearest_first()
        self._rank = np.zeros(cluster.size, np.intp)
        """Higher for a node that is better value."""
        self._staying = np.zeros(cluster.size, np.bool_)
        self._filled: set[str] = set()
        self._hard_to_place: set[Spec] = set()

    def run(self, undo: contextlib.ExitStack) -> bool:
        """True if it emptied a node."""
        cluster, plan, before = self._cluster, self._plan, len(self._plan.steps)
        plan.kept, plan.limited = {}, False
        movable = []
        for row in self._order:
            with self._keeping_if_it_must(row):
                self._check(cluster.node_at(row))
                movable.append(row)
        if not movable:
            return False
        value = Value(cluster, self._order)
        self._staying, for_money = value.cheapest_cover(self._staying), value.for_money().round(12)
        self._rank[sorted(self._order, key=for_money.item)] = np.arange(len(self._order))
        for row in sorted(movable, key=self._staying.item):
            if cluster.node_at(row).name not in self._filled:
                with self._keeping_if_it_must(row), contextlib.ExitStack() as attempt:
                    self._accept(self._empty(cluster.node_at(row), attempt))
                    undo.push(attempt.pop_all())
        return len(plan.steps) > before

    @contextlib.contextmanager
    def _keeping_if_it_must(self, row: int) -> Iterator[None]:
        try:
            yield
        except _Stays as reason:
            self._plan.kept[self._cluster.node_at(row).name] = str(reason)
            self._staying[row] = True

    def _dearest_first(self) -> list[int]:
        cluster = self._cluster
        shares = [cluster.requested[name] / np.maximum(cluster.allocatable[name], 1) for name in (CPU, MEMORY)]
        price, fullness = np.nan_to_num(cluster.price).tolist(), np.maximum(*shares).tolist()
        rows = self._occupied.nonzero()[0].tolist()
        return sorted(rows, key=lambda row: (-price[row], fullness[row], cluster.node_at(row).name))

    def _check(self, node: Node) -> None:
        cluster, price = self._cluster, node.price
        if reason := why_node_stays(node, cluster):
            raise _Stays(reason)
        if math.isnan(price):
            raise _Stays("it has no known price")
        if not self._is_worth_it(price):
            raise _Stays(f"it would save less than the least saving of {self._limits.min_saving:g}")
        self._check_limit(pods := tenants(node.name, cluster))
        for pod in pods:
            if reason := why_pod_stays(pod, cluster, self._profiles) or spent_budget(pod, cluster):
                raise _Stays(f"{pod.key} {reason}")

    def _check_limit(self, pods: list[Pod]) -> None:
        if len(pods) > self._moves_left:
            self._plan.limited = True
            raise _Stays(f"its pods would pass the limit of {self._limits.max_moves} moves")

    def _is_worth_it(self, saving: float) -> bool:
        return round(saving, 9) > 0 and round(saving, 9) >= self._limits.min_saving

    def _empty(self, node: Node, undo: contextlib.ExitStack) -> Step:
        """Moves the pods one after another, as `--apply` does."""
        cluster = self._cluster
        self._check_limit(pods := tenants(node.name, cluster))
        others, in_use, saving, moves = self._open & ~cluster.named([node.name]), self._occupied.copy(), node.price, []
        usable = others & (in_use | (cluster.price < saving))
        for pod in {pod.spec: pod for pod in pods}.values():  # Most nodes that must stay fail here, and cheaply.
            if not self._has_room(pod, usable).any():
                raise _Stays(f"{pod.key} fits on no other node that is in use or cheaper")
        if any(pod.spec.spread for pod in pods):  # Only a spread can tell a tainted node from one that is left out.
            cluster.put_node(dataclasses.replace(node, taints=(*node.taints, TAINT)))
            undo.callback(cluster.put_node, node)
        for pod in sorted(pods, key=lambda pod: self._turn(pod, node)):
            cluster.drop_pod(pod.uid)
            undo.callback(cluster.put_pod, pod)
            home = self._move(pod, others & in_use, others & ~in_use & (cluster.price < saving), undo)
            moves.append(Move(pod, home.name))
            if not in_use[cluster.row_of[home.name]]:
                in_use[cluster.row_of[home.name]] = True
                saving -= home.price
        cluster.put_node(node)
        if not self._is_worth_it(saving):
            raise _Stays(f"it would save less than the least saving of {self._limits.min_saving:g}")
        return Step(node.name, node.price, saving, moves)

    def _turn(self, pod: Pod, node: Node) -> tuple[object, ...]:
        """A pod that must be near another goes after it. Otherwise the hardest to place goes first."""
        follows = any(term.weight is None and not term.anti for term in pod.spec.pod_terms)
        devices = sum(amount for name, amount in pod.requests.items() if is_extended(name))
        size = max(pod.requests.get(name, 0) / max(node.allocatable.get(name, 0), 1) for name in (CPU, MEMORY))
        return follows, pod.spec not in self._hard_to_place, -devices, -size, pod.key

    def _has_room(self, pod: Pod, nodes: Mask) -> Mask:
        fit = self._profiles[pod.spec.scheduler_name].fit
        for resource, amount in fit.needs(pod).items() if fit else ():
            nodes = nodes & (self._cluster.free(resource) >= amount)
        return nodes

    def _move(self, pod: Pod, in_use: Mask, empty: Mask, undo: contextlib.ExitStack) -> Node:
        profile, replacement = self._profiles[pod.spec.scheduler_name], as_replacement(pod, self._cluster)
        if home := self._home(profile, replacement, in_use, empty):
            with contextlib.suppress(Unschedulable):
                undo.callback(unreserve, profile, reserve(profile, replacement, home, self._cluster), self._cluster)
                return home
        self._hard_to_place.add(pod.spec)
        raise _Stays(f"{pod.key} fits on no other node that is in use or cheaper")

    def _home(self, profile: Profile, pod: Pod, in_use: Mask, empty: Mask) -> Node | None:
        cluster = self._cluster
        decision = decide(profile, pod, cluster, among=in_use | empty)
        feasible = decision.verdict.feasible
        if decision.total is None:
            return None
        if (staying := feasible & in_use & self._staying).any():
            best = staying & (decision.total == decision.total[staying].max())
        elif (undecided := feasible & in_use).any():
            best = undecided & (self._rank == self._rank[undecided].max())
        else:
            best = feasible & (cluster.price == cluster.price[feasible].min())
        return cluster.node_at(cluster.first_by_name(best))

    def _accept(self, step: Step) -> None:
        self._plan.steps.append(step)
        self._moves_left -= len(step.moves)
        row = self._cluster.row_of[step.node]
        self._occupied[row] = self._open[row] = False
        for move in step.moves:
            row = self._cluster.row_of[move.to]
            self._occupied[row] = self._staying[row] = True
            self._filled.add(move.to)
