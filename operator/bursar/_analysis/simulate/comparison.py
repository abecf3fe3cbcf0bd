"""Several policies on one trace, beside kube-scheduler's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bursar._analysis.simulate.cluster_autoscaler import ClusterAutoscalerReplay
from bursar._analysis.simulate.fleets import Fleet
from bursar._analysis.simulate.idling import IdlingReplay
from bursar._analysis.simulate.karpenter import KarpenterReplay
from bursar._analysis.simulate.policies import BASELINES, KUBE_DEFAULT, MOST_ALLOCATED, baseline
from bursar._analysis.simulate.rebalancing import RebalancingReplay
from bursar._analysis.simulate.replay import Outcome, Replay
from bursar._analysis.simulate.steered import SteeredClusterAutoscaler, SteeredKarpenter
from bursar._analysis.simulate.trace import Trace
from bursar._engine.profile import Profile


def saving(outcome: Outcome, against: Outcome) -> float | None:
    """The share of the other bill that is saved. Leaving more pods unplaced is no saving, and gives None."""
    if outcome.unplaced > against.unplaced or not against.bill.total:
        return None
    return 1 - outcome.bill.total / against.bill.total


@dataclass(frozen=True)
class Comparison:
    trace: Trace
    fleet: Fleet
    kube_default: Outcome
    most_allocated: Outcome
    policies: list[Outcome]

    def as_json(self) -> dict[str, Any]:
        return {
            "fleet": self.fleet.value,
            "nodes": self.trace.most_nodes,
            **({"groups": len(self.trace.groups)} if self.trace.groups else {}),
            "pods": len(self.trace.arrivals),
            "seconds": self.trace.end - self.trace.start,
            "policies": [self._entry(outcome) for outcome in self.policies],
            "baselines": [self._entry(outcome) for outcome in (self.kube_default, self.most_allocated)],
        }

    def _entry(self, outcome: Outcome) -> dict[str, Any]:
        savings = saving(outcome, self.kube_default), saving(outcome, self.most_allocated)
        default, most_allocated = (None if share is None else round(100 * share, 2) for share in savings)
        return {
            "name": outcome.policy,
            "bill": round(outcome.bill.total, 6),
            "nodeHours": round(outcome.bill.node_hours, 6),
            "unplaced": outcome.unplaced,
            "launches": outcome.launches,
            "savingPercent": {KUBE_DEFAULT: default, MOST_ALLOCATED: most_allocated},
            **({} if outcome.evictions is None else {"evictions": outcome.evictions}),
        }


def replay_of(trace: Trace, profile: Profile, fleet: Fleet, *, rebalance: bool = False) -> Replay:
    if fleet is Fleet.CLUSTER_AUTOSCALER:
        return (SteeredClusterAutoscaler if rebalance else ClusterAutoscalerReplay)(trace, profile)
    if fleet is Fleet.KARPENTER:
        return (SteeredKarpenter if rebalance else KarpenterReplay)(trace, profile)
    return (RebalancingReplay if rebalance else IdlingReplay)(trace, profile, fleet)


def compare(
    trace: Trace,
    fleet: Fleet,
    profiles: Sequence[Profile],
    progress: Callable[[], object] = lambda: None,
    *,
    rebalance: bool = False,
) -> Comparison:
    """`progress` is called once for each pod, under each of the profiles and each of the BASELINES.

    `rebalance` is for the profiles alone.
    """
    kube_default, most_allocated = (replay_of(trace, baseline(name), fleet).run(progress) for name in BASELINES)
    policies = [replay_of(trace, profile, fleet, rebalance=rebalance).run(progress) for profile in profiles]
    return Comparison(trace, fleet, kube_default, most_allocated, policies)
