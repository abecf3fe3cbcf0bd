"""kube-scheduler's policies, which others are compared with, and the parts of a policy that a replay cannot run."""

from collections.abc import Collection, Iterable, Iterator

from bursar._engine.profile import Profile

KUBE_DEFAULT, MOST_ALLOCATED = "LeastAllocated", "MostAllocated"
BASELINES = (KUBE_DEFAULT, MOST_ALLOCATED)


def baseline(strategy: str) -> Profile:
    """kube-scheduler's NodeResourcesFit score alone."""
    return Profile(
        {"scores": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": strategy}}}]}, strategy
    )


def left_out(profiles: Iterable[Profile], used: Collection[str] = ()) -> Iterator[str]:
    """Warnings for the user. `used` are the fields that this run does honour."""
    for profile in profiles:
        given = profile.spec.model_dump(by_alias=True)
        for field in ("extenders", "pricing", "nodeGroups", "rebalance"):
            if field not in used and given[field]:
                yield f"the replay leaves out spec.{field} of the policy {profile.name}"
