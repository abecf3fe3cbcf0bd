"""What bursar must achieve with default settings, and whether it does."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.peers.options import BURSAR, CLUSTER_AUTOSCALER, KARPENTER
from benchmarks.peers.results import Result, pairs, saving
from benchmarks.peers.workload import SERVICES

SEEDS = 3
_LEAST_SAVING = {KARPENTER: 0.04, CLUSTER_AUTOSCALER: 0.16}
_MOST_EXAMPLES = 3


class Verdict(NamedTuple):
    target: str
    measured: str
    met: bool | None  # None if too few sound runs of the whole workload can tell


def judge(results: list[Result]) -> Iterator[Verdict]:
    whole = [each for each in results if each.options.services == SERVICES and not each.void]
    for autoscaler, least in _LEAST_SAVING.items():
        compared = pairs(whole, autoscaler, spot=False)
        if len(compared) < SEEDS:
            yield Verdict(f"{autoscaler}: all targets", f"{len(compared)} of {SEEDS} seeds", None)
            continue
        saved = saving(compared)
        ours = [result for _, result in compared]
        yield Verdict(f"{autoscaler}: a bill at least {least:.0%} lower", f"{saved:.1%}", saved >= least)
        if autoscaler == KARPENTER:
            savings = [saving([pair]) for pair in compared]
            listed = ", ".join(f"{each:.1%}" for each in savings)
            yield Verdict(f"{autoscaler}: lower in every seed", listed, min(savings) > 0)
            yield _none_of(f"{autoscaler}: no outage", ours, "outages")
        yield _none_of(f"{autoscaler}: no service in one zone", ours, "one_zone")
    on_spot = [each for each in whole if each.options.spot and each.options.scheduler == BURSAR]
    on_spot = [each for each in on_spot if each.options.autoscaler == KARPENTER]
    yield _none_of(f"{KARPENTER} with spot: every rule of Availability holds", on_spot, "broken_rules")


def _none_of(target: str, results: list[Result], key: str) -> Verdict:
    if not results:
        return Verdict(target, "no run", None)
    found = [f"seed {result.options.seed}, {each}" for result in results for each in result.listed(key)]
    if not found:
        return Verdict(target, "none found", True)
    return Verdict(target, f"{len(found)} found, such as {'; '.join(found[:_MOST_EXAMPLES])}", False)
