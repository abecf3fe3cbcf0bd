"""kube-scheduler's policies, which others are compared with, and the parts of a policy that a replay cannot run."""

from collections.abc import Collection, Iterable, Iterator

from bursar._analysis.simulate.fleets import Fleet
from bursar._engine.profile import Profile

KUBE_DEFAULT, MOST_ALLOCATED = "LeastAllocated", "MostAllocated"
BALANCED = "Balanced"
"""MostAllocated, under Karpenter's consolidation policy of that name."""
BASELINES = {
    Fleet.CLUSTER_AUTOSCALER: (KUBE_DEFAULT, MOST_ALLOCATED),
    Fleet.KARPENTER: (KUBE_DEFAULT, MOST_ALLOCATED, BALANCED),
}


def baseline(name: str) -> Profile:
    """kube-scheduler's NodeResourcesFit score alone."""
    strategy = {"type": MOST_ALLOCATED if name == BALANCED else name}
    return Profile({"scores": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]}, name)


def left_out(profiles: Iterable[Profile], used: Collection[str] = ()) -> Iterator[str]:
    """Warnings for the user. `used` are the fields that this run does honour."""
    for profile in profiles:
        given = profile.spec.model_dump(by_alias=True)
        pricing = profile.spec.pricing
        if pricing and pricing.model_fields_set - {"commitments"}:
            yield f"the replay leaves out spec.pricing of the policy {profile.name}, except for commitments"
        for field in ("extenders", "nodeGroups", "rebalance"):
            if field not in used and given[field]:
                yield f"the replay leaves out spec.{field} of the policy {profile.name}"
