"""The results as Markdown, for docs/measurements.md."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.peers.options import AUTOSCALERS
from benchmarks.peers.results import Result, pairs, saving
from benchmarks.peers.targets import judge
from benchmarks.peers.workload import PHASES, SERVICES

_MET = {True: "met", False: "**missed**", None: "not judged"}


def markdown(results: list[Result]) -> Iterator[str]:
    yield "Dollars an hour once settled, with the ratio to the bound in brackets. Counts are for each phase in turn.\n"
    counts = ["evictions", "outages", "services in one zone", "rules of Availability broken"]
    yield from _table(["autoscaler", "seed", "scheduler", *PHASES, "mean", *counts], map(_row, results))
    yield from _table(["autoscaler", "seeds", "saving with bursar", "by seed", *counts[:2]], _summaries(results))
    verdicts = ([each.target, each.measured, _MET[each.met]] for each in judge(results))
    yield from _table(["target", "measured", "verdict"], verdicts)
    versions = sorted({f"{name} {version}" for result in results for name, version in result.versions.items()})
    yield f"Versions: {', '.join(versions)}."
    if sound := [result for result in results if not result.void]:
        longest = max(result.seconds for result in sound)
        most_cpu = max(sum(result.cpu_seconds.values()) for result in sound)
        yield f"A run took up to {longest} s, and up to {most_cpu:.0f} s of CPU."
    for result in results:
        for reason in result.void:
            yield f"\n**{result.options.name} is void:** {reason}"


def _row(result: Result) -> list[str]:
    options = result.options
    phases = result.phases.values()
    bills = [f"{phase['bill']:.2f} ({phase['bill'] / phase['bound']:.2f})" for phase in phases]
    return [
        _fleet(options.autoscaler, options.spot),
        str(options.seed) if options.services == SERVICES else f"{options.seed} ({options.services} services)",
        options.scheduler,
        *bills,
        *[""] * (len(PHASES) - len(bills)),
        "void" if result.void else f"{result.bill:.2f}",
        ", ".join(str(phase["evictions"]) for phase in phases),
        *(", ".join(str(len(phase[key])) for phase in phases) for key in ("outages", "one_zone", "broken_rules")),
    ]


def _summaries(results: list[Result]) -> Iterator[list[str]]:
    for autoscaler in AUTOSCALERS:
        for spot in (False, True):
            if not (compared := pairs(results, autoscaler, spot)):
                continue
            sides = [[phase for run in side for phase in run.phases.values()] for side in zip(*compared, strict=True)]
            evictions = [sum(phase["evictions"] for phase in side) for side in sides]
            outages = [sum(len(phase["outages"]) for phase in side) for side in sides]
            yield [
                _fleet(autoscaler, spot),
                str(len(compared)),
                f"{saving(compared):.1%}",
                ", ".join(f"{saving([pair]):.1%}" for pair in compared),
                *(f"{ours}, against {stock}" for stock, ours in (evictions, outages)),
            ]


def _fleet(autoscaler: str, spot: bool) -> str:
    return f"{autoscaler} with spot" if spot else autoscaler


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(head)} |"
    yield f"|{'---|' * len(head)}"
    for row in rows:
        yield f"| {' | '.join(row)} |"
    yield ""
