"""Choosing the node on which a pod that fits nowhere does the least harm. It leaves the cluster as it was."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bursar._cluster.columns import Recent, padded
from bursar._cluster.types import Ints
from bursar._engine.budgets import Budgets
from bursar._engine.decision import outranked_nominees_gone
from bursar._engine.filtering import Verdict, unavailable
from bursar._engine.profile import Profile
from bursar._engine.victims import NO_VICTIMS, Candidate, Hopeless, Objections, select_victims
from bursar.framework import Cluster, Filter, Index, Mask, Pod

STILL_WAITING = "preemption: not eligible due to a terminating pod on the nominated node."
_NEVER = "preemption: not eligible due to preemptionPolicy=Never."
_NOT_HELPFUL = "Preemption is not helpful for scheduling"
_NO_POD = 2**31


@dataclass
class Preemption:
    best: Candidate | None = None
    message: str = ""
    """Why there is none, worded to follow the filters' message."""
    candidates: list[Candidate] = field(default_factory=list)
    """Every node that would do, when that was asked for."""
    costly: bool = False
    """Whether the search was too slow to be repeated on every change."""


class _Trials:
    """Each node's outcome for one size and priority of pod, which replicas reuse until the node changes."""

    def __init__(self, size: int) -> None:
        self.revision = np.full(size, -1)
        self.harm = np.full((5, size), np.inf)
        self.outcomes: dict[int, Candidate | Hopeless] = {}

    def record(self, row: int, outcome: Candidate | Hopeless, revision: int) -> None:
        self.outcomes[row], self.revision[row] = outcome, revision
        self.harm[:, row] = outcome.harm() if isinstance(outcome, Candidate) else np.inf


class _Prey(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.trials: Recent[Hashable, _Trials] = Recent(4)
        self._lowest = np.full(cluster.size, _NO_POD)
        self._stale: set[int] = set()

    def count_pod(self, pod: Pod, row: int, step: int) -> None:
        self._stale.add(row)

    def grow(self, size: int) -> None:
        self._lowest = padded(self._lowest, size, _NO_POD)
        self.trials.clear()

    def lowest_priority(self) -> Ints:
        for row in self._stale:
            pods = self.cluster.pods_on(self.cluster.node_at(row).name) if self.cluster.present[row] else ()
            self._lowest[row] = min((pod.spec.priority for pod in pods), default=_NO_POD)
        self._stale.clear()
        return self._lowest


def find_preemption(
    profile: Profile, pod: Pod, cluster: Cluster, verdict: Verdict, *, every_candidate: bool = False
) -> Preemption:
    """`verdict` is that of the decision which found no node."""
    if not profile.spec.preemption or verdict.rejection or not verdict.nodes.any():
        return Preemption()
    if not pod.spec.may_preempt:
        return Preemption(message=_NEVER)
    resolvable = verdict.resolvable()
    row = cluster.row_of.get(pod.nominated_node)
    leaving = (other.preempted and other.priority < pod.priority for other in cluster.pods_on(pod.nominated_node))
    if row is not None and resolvable[row] and any(leaving):
        return Preemption(message=STILL_WAITING)
    with outranked_nominees_gone(pod, cluster):
        search = _Search(profile, pod, cluster, verdict)
        hopeful = resolvable & (search.lowest < pod.priority)
        # A node's victims outrank its lowest pod, so the nodes with the lowest pods may settle it without the rest.
        best = None
        for level in np.unique(search.lowest[hopeful]) if hopeful.any() else ():
            if best and not every_candidate and not best.violations and best.victims[0].priority < level:
                break
            search.try_nodes(hopeful & (search.lowest == level))
            best = search.best()
    if best:
        return Preemption(best, candidates=search.candidates() if every_candidate else [])
    reasons = search.reasons()
    reasons[NO_VICTIMS.reasons[0]] += int(np.count_nonzero(resolvable & ~hopeful))
    reasons[_NOT_HELPFUL] += int(np.count_nonzero(verdict.nodes & ~resolvable))
    message = f"preemption: {unavailable(int(np.count_nonzero(verdict.nodes)), reasons)}"
    return Preemption(message=message, costly=search.slow_trials > 100)


def least_harmful(candidates: Iterable[Candidate], cluster: Cluster) -> Candidate | None:
    def rank(candidate: Candidate) -> tuple[Any, ...]:
        price = cluster.nodes[candidate.node].price
        return candidate.harm(), math.inf if math.isnan(price) else price, candidate.node

    return min((each for each in candidates if each.victims and each.node in cluster.nodes), key=rank, default=None)


class _Search:
    def __init__(self, profile: Profile, pod: Pod, cluster: Cluster, verdict: Verdict) -> None:
        self._pod, self._cluster = pod, cluster
        self._needs = profile.fit.needs(pod) if profile.fit else {}
        prey = cluster.index(_Prey)
        self.lowest = prey.lowest_priority()
        key = (pod.priority, tuple(self._needs.items()), cluster.index(Budgets).revision)
        self._trials = prey.trials.fetch(key, lambda: _Trials(cluster.size))
        self._tried = np.zeros(cluster.size, np.bool_)
        self._refusals = verdict.refusals
        self.slow_trials = self._slow_candidates = 0
        # Removing pods cannot turn a filter against a node, except that it may take away the target of an affinity.
        self._contested: dict[Filter[Any], Mask] = {
            plugin: np.any([refusal.nodes for refusal in refusals], axis=0)
            for plugin, refusals in verdict.refusals.items()
            if plugin is not profile.fit
        }
        if any(term.weight is None and not term.anti for term in pod.spec.pod_terms):
            self._contested |= {f: cluster.present for f in profile.filters if f.name == "InterPodAffinity"}

    def try_nodes(self, nodes: Mask) -> None:
        cluster, trials = self._cluster, self._trials
        slow = nodes & np.any(list(self._contested.values()), axis=0)
        for row in (nodes & ~slow & (trials.revision != cluster.revision)).nonzero()[0].tolist():
            trials.record(row, select_victims(self._pod, cluster, row, self._needs, {}), cluster.revision[row])
        self._tried |= nodes & ~slow
        rows = slow.nonzero()[0]
        for row in rows[cluster.price[rows].argsort(kind="stable")].tolist():
            if self._slow_candidates >= max(100, len(cluster.nodes) // 10):  # As many as kube-scheduler settles for.
                break
            outcome = select_victims(self._pod, cluster, row, self._needs, self._objections(row))
            self.slow_trials += 1
            trials.record(row, outcome, -1)
            self._tried[row] = True
            self._slow_candidates += isinstance(outcome, Candidate) and not outcome.violations

    def best(self) -> Candidate | None:
        nodes = self._tried & np.isfinite(self._trials.harm[0])
        if not nodes.any():
            return None
        for criterion in (*self._trials.harm, np.nan_to_num(self._cluster.price, nan=np.inf)):
            nodes &= criterion == criterion[nodes].min()
        outcome = self._trials.outcomes[self._cluster.first_by_name(nodes)]
        return outcome if isinstance(outcome, Candidate) else None

    def candidates(self) -> list[Candidate]:
        return [outcome for outcome in self._outcomes() if isinstance(outcome, Candidate)]

    def reasons(self) -> Counter[str]:
        return Counter(reason for each in self._outcomes() if isinstance(each, Hopeless) for reason in each.reasons)

    def _objections(self, row: int) -> Objections:
        return {
            plugin: tuple({each.reason: None for each in self._refusals.get(plugin, ()) if each.nodes[row]})
            for plugin, contested in self._contested.items()
            if contested[row]
        }

    def _outcomes(self) -> list[Candidate | Hopeless]:
        return [self._trials.outcomes[row] for row in self._tried.nonzero()[0].tolist()]
