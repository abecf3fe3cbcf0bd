"""The saving that keeps availability, by where it comes from. Each part is planned on what the one before leaves."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from bursar._analysis.report import offers
from bursar._analysis.snapshot.state import State
from bursar._cluster.capacity_type import as_spot
from bursar._cluster.disruption import evictable_pods
from bursar._consolidation.old_replacement.plan import Limits
from bursar._consolidation.old_replacement.planner import plan_replacement
from bursar._consolidation.pools import consolidating, pool_of
from bursar._nodegroups.discovery.nodes import kind_of
from bursar._nodegroups.groups import NodeGroup
from bursar._rebalance.movable import Movable
from bursar._rebalance.plan import Plan
from bursar._rebalance.replacing import SafeMoves
from bursar.framework import CPU, MEMORY, Cluster, Index, Mask, Node, Pod

# cluster-autoscaler drains a node whose requests are below this share.
_UNNEEDED_BELOW = 0.5
_MOST_REPLACING_MOVES, _MOST_WORK = 1000, 8000


@dataclass
class Part:
    """Amounts are by the hour."""

    amount: float = 0.0
    anyway: float = 0.0
    """What of it an autoscaler would save without bursar."""
    nodes: float = 0
    """How many fewer or other nodes; with a sample, an estimate, as `moves` is."""
    moves: float = 0
    bought: Counter[str] = field(default_factory=Counter)

    def add(self, amount: float, nodes: float, moves: float, *, anyway: bool) -> None:
        self.amount += amount
        self.anyway += amount * anyway
        self.nodes += nodes
        self.moves += moves


@dataclass
class Headline:
    empty: Part = field(default_factory=Part)
    moving: Part = field(default_factory=Part)
    """With `empty`, this is packing."""
    types: Part = field(default_factory=Part)
    spot: Part = field(default_factory=Part)
    """A choice, which is not in the total."""
    spot_share: tuple[float, float] = (0, 0)
    """Of the requested CPU, now and with that choice."""

    @property
    def packing(self) -> float:
        return self.empty.amount + self.moving.amount

    @property
    def total(self) -> float:
        return self.packing + self.types.amount

    @property
    def anyway(self) -> float:
        return self.empty.anyway + self.moving.anyway + self.types.anyway


class _NoMoreSpot(SafeMoves):
    def destinations(self, replacement: Pod, origin: str, cluster: Cluster) -> Mask:
        allowed = super().destinations(replacement, origin, cluster)
        return allowed if cluster.nodes[origin].is_spot else allowed & ~cluster.index(_Spot).nodes


class _Spot(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.nodes: Mask = np.zeros(cluster.size, np.bool_)

    def count_node(self, node: Node, row: int, step: int) -> None:
        self.nodes[row] = step > 0 and node.is_spot


class Stages:
    """It changes the cluster, so use it in a transaction. `scale` takes a sample's amounts to the whole."""

    def __init__(self, state: State, groups: Sequence[NodeGroup], movable: Movable, scale: float) -> None:
        self._state, self._cluster, self._groups = state, state.cluster, list(groups)
        self._movable, self._scale = movable, scale
        self._consolidating = consolidating(state.cluster)

    def run(self, headline: Headline, plan: Plan, empty: Collection[str]) -> None:
        """`plan` is the rebalancer's, and `empty` are the nodes that are counted as saved already."""
        cluster, before = self._cluster, _cpu_on_spot(self._cluster)
        self._pack(headline.moving, plan, set(empty))
        self._groups += offers.other_types(self._groups, self._state.price_list)
        self._replace(headline.types, headline.moving, more_spot=False)
        self._groups += offers.spot_versions(self._groups, self._state.price_list)
        if any(group.template.is_spot and group.price > 0 for group in self._groups):
            self._replace(headline.spot, None, more_spot=True)
        whole = max(_cpu(cluster.pods.values()), 1)
        after = before + max(_cpu_on_spot(cluster) - before, 0) * self._scale * bool(headline.spot.amount)
        headline.spot_share = before / whole, min(after / whole, 1)

    def _pack(self, part: Part, plan: Plan, off: set[str]) -> None:
        """Takes the plan's steps, but for those that would put a pod on spot. The last stage finds those again."""
        cluster = self._cluster
        for step in plan.steps:
            node, moves = cluster.nodes[step.node], [(cluster.pods[pod.uid], to) for pod, to in step.moves]
            is_as_planned = {pod.uid for pod, _ in moves} == {pod.uid for pod in evictable_pods(node.name, cluster)}
            onto = [cluster.nodes[to] for _, to in moves]
            # A node that a skipped step would have emptied is still in use, and has no room for this step's pods.
            if (
                not is_as_planned
                or (not node.is_spot and any(each.is_spot for each in onto))
                or not _fit(moves, cluster)
            ):
                continue
            woken = {each.name: each.price for each in onto if each.name in off}
            anyway = self._autoscaler_would_drain(node) and not woken
            part.add(
                (node.price - sum(woken.values())) * self._scale,
                (1 - len(woken)) * self._scale,
                len(moves) * self._scale,
                anyway=anyway,
            )
            off = (off - woken.keys()) | {node.name}
            self._move(moves)
        self._remove(off)

    def _replace(self, part: Part, packing: Part | None, *, more_spot: bool) -> None:
        """A step that buys nothing goes to `packing`."""
        cluster, movable = self._cluster, self._movable
        pods = {name: evictable_pods(name, cluster) for name, node in cluster.nodes.items() if not node.unschedulable}
        candidates = {
            name: each for name, each in pods.items() if each and not movable.why_not_emptied(cluster.nodes[name])
        }
        rules = (SafeMoves if more_spot else _NoMoreSpot)(movable.profiles)
        candidates = self._allowed_on_spot(candidates) if more_spot else candidates
        if not candidates:
            return
        limits = Limits(max_moves=_MOST_REPLACING_MOVES, max_work=_MOST_WORK)
        for step in plan_replacement(cluster, self._groups, candidates, rules, limits):
            anyway = len(step.launches) <= 1 and all(map(self._karpenter_consolidates, step.emptied))
            counted = packing if packing and not step.launches else part
            counted.add(
                step.saving * self._scale, len(step.emptied) * self._scale, len(step.moves) * self._scale, anyway=anyway
            )
            for name, group in step.launches:
                group.add_node(cluster, name)
                part.bought[kind_of(group.template) + " (spot)" * group.template.is_spot] += 1
                self._groups = [
                    dataclasses.replace(each, nodes=(*each.nodes, name)) if each.name == group.name else each
                    for each in (other.after_launch(group) for other in self._groups)
                ]
            self._move(step.moves)
            self._remove({node.name for node in step.emptied})

    def _allowed_on_spot(self, candidates: dict[str, list[Pod]]) -> dict[str, list[Pod]]:
        """Nodes whose pods could all go to spot together. The planner would ask about each pod on its own."""
        cluster, profiles, allowed = self._cluster, self._movable.profiles, {}
        with cluster.transaction():
            cluster.put_node(Node("spot/any", labels=as_spot({})))
            for name in sorted(candidates, key=lambda name: -cluster.nodes[name].price):
                with cluster.transaction() as attempt:
                    for pod in candidates[name]:
                        cluster.drop_pod(pod.uid)
                        if not profiles[pod.spec.scheduler_name].spot_allowed(pod, cluster):
                            break
                        self._move([(pod, "spot/any")])
                    else:
                        allowed[name] = candidates[name]
                        attempt.commit()
        return {name: pods for name, pods in allowed.items() if not cluster.nodes[name].is_spot}

    def _karpenter_consolidates(self, node: Node) -> bool:
        """A pool that the data lacks is taken to do so, as pools do by default."""
        pool = pool_of(node)
        return bool(pool) and (pool in self._consolidating or pool not in self._cluster.objects["NodePool"])

    def _autoscaler_would_drain(self, node: Node) -> bool:
        if pool_of(node):
            return self._karpenter_consolidates(node)
        cluster, row = self._cluster, self._cluster.row_of[node.name]
        resources = node.accelerators.per_unit.keys() or (CPU, MEMORY)
        return all(
            cluster.requested.exact(each, row) < _UNNEEDED_BELOW * node.allocatable.get(each, 0) for each in resources
        )

    def _move(self, moves: Iterable[tuple[Pod, str]]) -> None:
        for pod, to in moves:
            self._cluster.put_pod(dataclasses.replace(pod, node=to))

    def _remove(self, names: set[str]) -> None:
        for name in sorted(names):
            self._cluster.drop_node(name)
        self._groups = [
            group
            if names.isdisjoint(group.nodes)
            else dataclasses.replace(group, nodes=tuple(name for name in group.nodes if name not in names), target=0)
            for group in self._groups
        ]


def _fit(moves: Sequence[tuple[Pod, str]], cluster: Cluster) -> bool:
    needs = Counter[tuple[str, str]]()
    for pod, to in moves:
        needs.update({(to, resource): amount for resource, amount in pod.requests.items() if resource in (CPU, MEMORY)})
    return all(
        cluster.requested.exact(resource, cluster.row_of[to]) + amount <= cluster.nodes[to].allocatable.get(resource, 0)
        for (to, resource), amount in needs.items()
    )


def _cpu(pods: Iterable[Pod]) -> int:
    return sum(pod.requests.get(CPU, 0) for pod in pods if not pod.is_daemon)


def _cpu_on_spot(cluster: Cluster) -> int:
    return sum(_cpu(cluster.pods_on(name)) for name, node in cluster.nodes.items() if node.is_spot)
