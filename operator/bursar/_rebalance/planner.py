"""Finds the nodes whose pods all fit on other running nodes. It does no I/O, and leaves the cluster as it was.

A pass first picks the nodes that are best kept, and then tries the others, the most expensive first, and those last.
Pods go to the nodes that are staying, among which their policy chooses, so that a pod is seldom moved twice. Passes
repeat until one finds nothing, and a pass depends on nothing but the cluster: that is why a second run moves nothing.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bursar._api.rebalance import RebalanceLimits
from bursar._cluster.disruption import about_to_be_removed, evictable_pods
from bursar._cluster.quantity import CPU, MEMORY, is_extended
from bursar._cluster.spec import Spec
from bursar._consolidation.old_replacement.plan import Move
from bursar._engine.decision import Decision, decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve
from bursar._engine.steering import DRAINING as TAINT
from bursar._nodegroups.groups import NodeGroup
from bursar._rebalance.keeping import Value
from bursar._rebalance.movable import Movable, above_minimum, at_minimum, no_worse, replacement_of, with_room
from bursar._rebalance.plan import Plan, Step
from bursar.framework import Cluster, Mask, Node, Pod, Unschedulable


class _Stays(Exception):
    """Why a node is not emptied."""


def plan_rebalance(
    cluster: Cluster,
    profiles: Mapping[str, Profile],
    limits: RebalanceLimits | None = None,
    groups: Sequence[NodeGroup] = (),
) -> Plan:
    """`profiles`, by scheduler name, are those whose pods may be moved. `groups` are read for their minimum sizes."""
    plan, movable = Plan(), Movable(cluster, profiles, limits or RebalanceLimits())
    bounded = {name: group for group in groups if group.min_size for name in group.nodes}
    with cluster.transaction():
        while _Pass(cluster, movable, bounded, plan).run():
            pass
    return plan


def as_if_all_were_served(cluster: Cluster, served: Mapping[str, Profile], default: Profile) -> dict[str, Profile]:
    """The profiles for a plan that assumes that the pods of other schedulers have been handed over."""
    return {pod.spec.scheduler_name: default for pod in cluster.pods.values() if not pod.is_daemon} | dict(served)


class _Pass:
    def __init__(self, cluster: Cluster, movable: Movable, bounded: Mapping[str, NodeGroup], plan: Plan) -> None:
        self._bounded = bounded
        self._cluster, self._movable, self._plan = cluster, movable, plan
        self._profiles, self._limits = movable.profiles, movable.limits
        self._moves_left = self._limits.max_moves - plan.moves
        self._occupied = cluster.named(
            name for name in cluster.nodes if any(not (p.is_daemon or p.deleting) for p in cluster.pods_on(name))
        )
        leaving = about_to_be_removed(cluster)
        self._open = cluster.present.copy() if leaving is None else cluster.present & ~leaving
        self._open &= ~cluster.memo(
            "virtual", lambda: cluster.named(n for n, at in cluster.nodes.items() if at.is_virtual)
        )
        self._order = self._most_expensive_first()
        self._rank = np.zeros(cluster.size, np.intp)
        """Higher for a node that is better value."""
        self._staying = np.zeros(cluster.size, np.bool_)
        self._filled: set[str] = set()
        self._hard_to_place: set[Spec] = set()

    def run(self) -> bool:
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
                with self._keeping_if_it_must(row), cluster.transaction() as attempt:
                    self._accept(self._empty(cluster.node_at(row)))
                    attempt.commit()
        return len(plan.steps) > before

    @contextlib.contextmanager
    def _keeping_if_it_must(self, row: int) -> Iterator[None]:
        try:
            yield
        except _Stays as reason:
            self._plan.kept[self._cluster.node_at(row).name] = str(reason)
            self._staying[row] = True

    def _most_expensive_first(self) -> list[int]:
        cluster = self._cluster
        shares = [cluster.requested[name] / np.maximum(cluster.allocatable[name], 1) for name in (CPU, MEMORY)]
        price, fullness = np.nan_to_num(cluster.price).tolist(), np.maximum(*shares).tolist()
        rows = self._occupied.nonzero()[0].tolist()
        return sorted(rows, key=lambda row: (-price[row], fullness[row], cluster.node_at(row).name))

    def _check(self, node: Node) -> None:
        if reason := self._movable.why_not_emptied(node):
            raise _Stays(reason)
        if not self._is_worth_it(node.price):
            raise _Stays(f"it would save less than the least saving of {self._limits.min_saving:g}")
        self._check_limit(evictable_pods(node.name, self._cluster))

    def _check_limit(self, pods: list[Pod]) -> None:
        if len(pods) > self._moves_left:
            self._plan.limited = True
            raise _Stays(f"its pods would pass the limit of {self._limits.max_moves} moves")

    def _is_worth_it(self, saving: float) -> bool:
        return round(saving, 9) > 0 and round(saving, 9) >= self._limits.min_saving

    def _empty(self, node: Node) -> Step:
        """Moves the pods one after another. Call it in a transaction."""
        cluster = self._cluster
        if (group := self._bounded.get(node.name)) and above_minimum(group, cluster) < 1:
            raise _Stays(at_minimum(group))
        self._check_limit(pods := evictable_pods(node.name, cluster))
        others, in_use, saving, moves = self._open & ~cluster.named([node.name]), self._occupied.copy(), node.price, []
        usable = others & (in_use | (cluster.price < saving))
        for pod in {pod.spec: pod for pod in pods}.values():  # Most nodes that must stay fail here, and cheaply.
            if not with_room(
                self._profiles[pod.spec.scheduler_name], replacement_of(pod, cluster), usable, cluster
            ).any():
                raise _Stays(f"{pod.key} fits on no other node that is in use or cheaper")
        # Only such a spread can tell a tainted node from one that is left out.
        if any(each.honours_taints for pod in pods for each in pod.spec.spread):
            cluster.put_node(dataclasses.replace(node, taints=(*node.taints, TAINT)))
        for pod in sorted(pods, key=lambda pod: self._turn(pod, node)):
            cluster.drop_pod(pod.uid)
            home = self._move(pod, others & in_use, others & ~in_use & (cluster.price < saving))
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

    def _move(self, pod: Pod, in_use: Mask, empty: Mask) -> Node:
        cluster, profile = self._cluster, self._profiles[pod.spec.scheduler_name]
        replacement = replacement_of(pod, cluster)
        preferences = list(no_worse(profile, replacement, pod.node, cluster))
        among = np.logical_and.reduce([in_use | empty, *(nodes for _, nodes in preferences)])
        if home := self._destination(decide(profile, replacement, cluster, among=among), in_use):
            with contextlib.suppress(Unschedulable):
                reserve(profile, replacement, home, cluster)
                return home
        self._hard_to_place.add(pod.spec)
        fitting = decide(profile, replacement, cluster, among=in_use | empty).verdict.feasible if preferences else among
        if against := dict.fromkeys(name for name, nodes in preferences if (fitting & ~nodes).any()):
            raise _Stays(f"{pod.key} fits only where it would go against {' or '.join(against)}")
        raise _Stays(f"{pod.key} fits on no other node that is in use or cheaper")

    def _destination(self, decision: Decision, in_use: Mask) -> Node | None:
        cluster = self._cluster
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
