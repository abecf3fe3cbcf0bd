"""The results as Markdown."""

from collections.abc import Iterator

from benchmarks.markdown import AUTOSCALER_NAMES, grouped, table
from benchmarks.peers.options import AUTOSCALERS
from benchmarks.peers.results import Result, pairs, saving
from benchmarks.peers.targets import judge
from benchmarks.peers.workload import PHASES, SERVICES

_MET = {True: "met", False: "**missed**", None: "not judged"}


def summary(results: list[Result]) -> str:
    """The table of docs/measurements.md. Pairs read with bursar / without."""
    rows = []
    for spot in (False, True):
        for autoscaler in AUTOSCALERS:
            fleet, compared = _fleet(autoscaler, spot), pairs(results, autoscaler, spot)
            rows += [[fleet, *_pair_cells(stock, ours)] for stock, ours in compared]
            if len(compared) > 1:
                rows.append([fleet, "all", "", f"**{saving(compared):.1%}**", "", "", ""])
    header = ["autoscaler", "seed", "dollars an hour", "saving", "evictions", "outages", "most services in one zone"]
    return table(header, grouped(rows))


def _pair_cells(stock: Result, ours: Result) -> list[str]:
    counts = (f"{mine} / {theirs}" for mine, theirs in zip(_counts(ours), _counts(stock), strict=True))
    return [_seed(ours), f"{ours.bill:.2f} / {stock.bill:.2f}", f"{saving([(stock, ours)]):.1%}", *counts]


def _counts(result: Result) -> tuple[int, int, int]:
    phases = result.phases.values()
    evictions = sum(phase["evictions"] for phase in phases)
    in_one_zone = max(len(phase["one_zone"]) for phase in phases)
    return evictions, len(result.listed("outages")), in_one_zone


def details(results: list[Result]) -> Iterator[str]:
    yield "Dollars an hour once settled, with the ratio to the bound in brackets. Counts are for each phase in turn.\n"
    counts = ["evictions", "outages", "services in one zone", "rules of Availability broken"]
    yield table(["autoscaler", "seed", "scheduler", *PHASES, "mean", *counts], map(_row, results))
    verdicts = ([each.target, each.measured, _MET[each.met]] for each in judge(results))
    yield table(["target", "measured", "verdict"], verdicts)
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
        _seed(result),
        options.scheduler,
        *bills,
        *[""] * (len(PHASES) - len(bills)),
        "void" if result.void else f"{result.bill:.2f}",
        ", ".join(str(phase["evictions"]) for phase in phases),
        *(", ".join(str(len(phase[key])) for phase in phases) for key in ("outages", "one_zone", "broken_rules")),
    ]


def _seed(result: Result) -> str:
    options = result.options
    return str(options.seed) if options.services == SERVICES else f"{options.seed} ({options.services} services)"


def _fleet(autoscaler: str, spot: bool) -> str:
    name = AUTOSCALER_NAMES[autoscaler]
    return f"{name}, spot allowed" if spot else name
