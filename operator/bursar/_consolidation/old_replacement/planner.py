"""Chooses the nodes to replace.

Nodes are tried in order of the money that they waste for each pod, alone and together. A quick repacking by requests
prices each try, and the best is then carried out on the cluster, in a transaction, by each pod's own policy. Only what
passes there is planned. Unless demand has been growing, every step lowers the bill, so on a steady workload the plans
come to an end.
"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bursar._consolidation.old_replacement.history import EVICTION_HOURS, History
from bursar._consolidation.old_replacement.kinds import Kinds
from bursar._consolidation.old_replacement.plan import BOOT_SECONDS, Launch, Limits, MoveRules, Replacement
from bursar._consolidation.old_replacement.repacking import Kind, Offers, Packing, Repacker, Stock
from bursar._consolidation.old_replacement.trial import Trial
from bursar._nodegroups.demand import Demand
from bursar._nodegroups.groups import NodeGroup, templates_of
from bursar.framework import PODS, Cluster, Occupancy, Pod, about_to_be_removed

_HOUR = 3600
# The most promising nodes are tried one by one, and the first few of them together.
_ALONE, _TOGETHER = 12, (2, 3, 4, 6, 8, 12, 16, 24)
# A saving is counted for this long. By then the pods have changed enough to undo some, and to allow others.
_HOURS = 1.5
# Asking the filters about a pod takes about a dozen passes over an array.
_FILTER_WORK = 12
_MOST_RETRIES = 3
_MOST_IDLE_NODES = 100


class _Try(NamedTuple):
    gain: float
    """All that it saves while it lasts, less the overlap and the price of its evictions."""
    rows: tuple[int, ...]
    packing: Packing
    saving: float
    overlap: float


def plan_replacement(
    cluster: Cluster,
    groups: Sequence[NodeGroup],
    candidates: Mapping[str, Sequence[Pod]],
    rules: MoveRules,
    limits: Limits,
    history: History | None = None,
) -> list[Replacement]:
    """The steps, each of which counts on those before it.

    `candidates` are the nodes that may go, each with the pods that would have to move.
    """
    demand = Demand(cluster, groups)
    if history:
        history.observe(cluster, demand)
    with cluster.transaction():
        return _Planner(cluster, groups, candidates, rules, limits, history, demand).run()


class _Planner:
    def __init__(
        self,
        cluster: Cluster,
        groups: Sequence[NodeGroup],
        candidates: Mapping[str, Sequence[Pod]],
        rules: MoveRules,
        limits: Limits,
        history: History | None,
        demand: Demand,
    ) -> None:
        self._cluster, self._rules, self._limits, self._demand = cluster, rules, limits, demand
        self._groups = [group for group in groups if group.can_add]
        self._group_of = {cluster.row_of[name]: g for g in groups for name in g.nodes if name in cluster.row_of}
        self._above_minimum = Counter({group.name: len(group.nodes) - group.min_size for group in groups})
        self._pods = {
            cluster.row_of[name]: pods for name, pods in candidates.items() if pods and cluster.nodes[name].price > 0
        }
        self._kinds = Kinds(cluster, tuple(self._groups), rules, demand.resources)
        self._history, self._growth = history, history.growth.expected(demand) if history else 0
        self._moves = 0
        self._closed = [name for name, node in cluster.nodes.items() if node.is_virtual]
        self._names = (name for number in itertools.count(1) if (name := f"new-{number}") not in cluster.nodes)
        self._work = 0

    def run(self) -> list[Replacement]:
        steps, failures = [], Counter[int]()
        order = self._survey()
        while (
            order and self._work + self._repacker.work + _FILTER_WORK * len(self._kinds.known) < self._limits.max_work
        ):
            best = self._search(order)
            if best is None:
                failures.update(dict.fromkeys(order[:_ALONE], _MOST_RETRIES))
            elif step := self._carry_out(best):
                steps.append(step)
                self._work += self._repacker.work
                order = self._survey()
            else:
                failures[best.rows[0]] += 1
            order = [row for row in order if failures[row] < _MOST_RETRIES]
        return steps

    def _eviction_price(self, more: int) -> float:
        """For each of `more` evictions, beyond those that are planned already."""
        history, demand = self._history, self._demand
        hours = history.eviction_hours(demand, self._moves + more) if history else EVICTION_HOURS
        return hours * demand.value / max(demand.pods, 1)

    def _survey(self) -> list[int]:
        """Takes stock of the free room, and returns the rows that may be worth emptying, the most promising first."""
        cluster, demand, groups = self._cluster, self._demand, self._groups
        resources, used = demand.resources, cluster.index(Occupancy).used
        free, admitted = resources.free(cluster), demand.admitted(cluster)
        price, value = np.nan_to_num(cluster.price), resources.taken(used) @ demand.unit_prices
        is_open = cluster.present & ~cluster.unschedulable & ~cluster.named(self._closed)
        if (leaving := about_to_be_removed(cluster)) is not None:
            is_open &= ~leaving
        rows = (is_open & (used[PODS] > 0)).nonzero()[0]
        self._staying = rows = rows[np.argsort((price / np.maximum(value, 1e-12))[rows], kind="stable")]
        self._idle = idle = (is_open & (used[PODS] == 0) & ~np.isnan(cluster.price)).nonzero()[0][:_MOST_IDLE_NODES]
        stock = Stock(rows, free[rows], admitted[rows], demand.use_for(free[rows], admitted[rows]))
        offers = Offers(
            idle,
            np.concatenate((resources.rooms(groups), free[idle])),
            np.concatenate(([group.price for group in groups], price[idle])),
            np.concatenate(([group.can_add for group in groups], np.ones(len(idle)))),
            np.concatenate((demand.admitted(templates_of(groups))[: len(groups)], admitted[idle])),
        )
        self._repacker = Repacker(demand, stock, offers, self._growth)
        waste = (price - value).tolist()
        promise = {
            row: waste[row] * _HOURS / len(pods)
            for row, pods in self._pods.items()
            if len(pods) <= self._limits.max_moves and self._may_go([row])
        }
        least = self._eviction_price(0)
        return sorted((row for row in promise if promise[row] > least), key=lambda row: -promise[row])

    def _search(self, order: list[int]) -> _Try | None:
        self._kinds.learn({row: self._pods[row] for row in order[: max(_ALONE, *_TOGETHER)]})
        sizes = {min(size, len(order)) for size in _TOGETHER} - {1}
        sets = [*((row,) for row in order[:_ALONE]), *(tuple(order[:size]) for size in sorted(sizes))]
        best = max(filter(None, map(self._try, sets)), key=lambda each: each.gain, default=None)
        if best is None:
            return None
        for row in reversed(best.rows):
            fewer = self._try(tuple(other for other in best.rows if other != row))
            if fewer and fewer.gain >= best.gain:
                best = fewer
        return best if best.gain > 0 else None

    def _may_go(self, rows: Sequence[int]) -> bool:
        going = Counter(self._group_of[row].name for row in rows if row in self._group_of)
        return all(count <= self._above_minimum[name] for name, count in going.items())

    def _try(self, rows: tuple[int, ...]) -> _Try | None:
        limits, pods = self._limits, Counter[Kind]()
        for row in rows:
            pods.update(self._kinds.on_row[row])
        if not 0 < pods.total() <= limits.max_moves or not self._may_go(rows):
            return None
        if (packing := self._repacker.repack(rows, pods)) is None:
            return None
        bought = [self._groups[offer] for offer, _ in packing.onto_offers if offer < len(self._groups)]
        prices, launch_price = self._cluster.price[list(rows)], sum(group.price for group in bought)
        saving = float(prices.sum() - packing.price)
        worth = round(saving + packing.room_gained, 9)
        if (
            worth <= 0
            or worth < limits.min_saving
            or launch_price > limits.max_launch_price
            or not _pools_allow(bought)
        ):
            return None
        lingering = [
            self._group_of[row].linger_seconds if row in self._group_of else NodeGroup.linger_seconds for row in rows
        ]
        overlap = float(prices @ lingering + launch_price * BOOT_SECONDS) / _HOUR
        evicting = self._eviction_price(pods.total()) * pods.total()
        return _Try(worth * _HOURS - overlap - evicting, rows, packing, saving, overlap)

    def _carry_out(self, chosen: _Try) -> Replacement | None:
        cluster, trial = self._cluster, Trial(self._cluster, self._kinds, self._rules)
        emptied, pods = [cluster.node_at(row) for row in chosen.rows], [p for r in chosen.rows for p in self._pods[r]]
        self._work += _FILTER_WORK * len(pods)
        with cluster.transaction() as transaction:
            trial.launch(chosen.packing, self._groups, self._idle, self._names)
            if not trial.move(pods, [cluster.node_at(row).name for row in self._staying if row not in chosen.rows]):
                return None
            if {each.name for each in trial.launches} - {move.to for move in trial.moves}:
                return None
            transaction.commit()
        self._closed += [node.name for node in emptied]
        self._above_minimum.subtract(self._group_of[row].name for row in chosen.rows if row in self._group_of)
        for row in (*chosen.rows, *(cluster.row_of[move.to] for move in trial.moves)):
            self._pods.pop(row, None)  # So that no pod moves twice.
        self._spend(trial.launches, len(pods))
        return Replacement(
            trial.launches, emptied, trial.moves, chosen.saving, chosen.packing.room_gained, chosen.overlap
        )

    def _spend(self, launches: list[Launch], moves: int) -> None:
        limits = self._limits
        self._moves += moves
        price = limits.max_launch_price - sum(each.group.price for each in launches)
        self._limits = dataclasses.replace(limits, max_moves=limits.max_moves - moves, max_launch_price=price)
        for each in launches:
            self._groups = [group.after_launch(each.group) for group in self._groups]


def _pools_allow(bought: list[NodeGroup]) -> bool:
    """Groups of one pool share its limits."""
    while bought and bought[0].can_add:
        bought = [group.after_launch(bought[0]) for group in bought[1:]]
    return not bought
