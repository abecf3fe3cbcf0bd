"""Simulating with the rebalancer on."""

import math

from bursar._analysis.simulate.afresh import Layout
from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.idling import IdlingReplay
from bursar._analysis.simulate.trace import Trace
from bursar._analysis.snapshot.packing import can_be_switched_off
from bursar._analysis.snapshot.state import State
from bursar._api.base import seconds
from bursar._api.rebalance import Rebalance
from bursar._cluster.disruption import evictable_pods
from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement
from bursar._rebalance.planner import as_if_all_were_served, plan_rebalance

_INTERVAL = "15m"


class RebalancingReplay(IdlingReplay):
    """A move takes no time, and the pod ends when it would have. The emptied node is paid until it has been idle."""

    evicts = True

    def __init__(self, trace: Trace, profile: Profile, fleet: Fleet) -> None:
        super().__init__(trace, profile, fleet)
        self._settings = profile.spec.rebalance or Rebalance(interval=_INTERVAL)
        self._interval = seconds(self._settings.interval)
        self._due = trace.start + self._interval
        self._profiles = dict.fromkeys({each.pod.spec.scheduler_name for each in trace.arrivals}, profile)

    def advance(self, now: float) -> None:
        while self._due < now:
            super().advance(self._due)
            # After a run that found nothing, so does every run until a pod comes or goes.
            quiet_until = self._due if self._rebalance() else min(now, self.next_departure)
            self._due += self._interval * max(math.ceil((quiet_until - self._due) / self._interval), 1)
        super().advance(now)

    def _rebalance(self) -> bool:
        plan = plan_rebalance(self.cluster, self._profiles, self._settings)
        for pod, to in (move for step in plan.steps for move in step.moves):
            before = self.cluster.pods[pod.uid]
            self.evict(before)
            if not self.place(as_replacement(pod, self.cluster), self.cluster.nodes[to]):
                self.place(before, self.cluster.nodes[before.node])
        return bool(plan.steps)


def rebalanced(state: State) -> Layout:
    """A snapshot after one run, as if bursar scheduled every pod, and with all its empty nodes switched off."""
    cluster, default = state.cluster, state.policies.default
    profiles = as_if_all_were_served(cluster, state.policies.by_scheduler_name, default)
    plan = plan_rebalance(cluster, profiles, default.spec.rebalance, state.node_groups())
    empty = {name for name in cluster.nodes if not evictable_pods(name, cluster)}
    for step in plan.steps:
        empty -= {move.to for move in step.moves}
        empty.add(step.node)
    freed = filter(can_be_switched_off, (cluster.nodes[name] for name in empty))
    return Layout.of("rebalanced", cluster, freed, evictions=plan.moves)
