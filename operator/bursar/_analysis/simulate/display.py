"""A comparison on a terminal."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from bursar._analysis.simulate.afresh import Layouts
from bursar._analysis.simulate.bill import HOUR
from bursar._analysis.simulate.comparison import Comparison, saving
from bursar._analysis.simulate.replay import Outcome
from bursar._pricing.money import HOURS_IN_A_MONTH


@contextlib.contextmanager
def progress_bar(steps: int) -> Iterator[Callable[[], None]]:
    """Yields the function that moves it one step. It shows on stderr, and only if that is a terminal."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=steps)
        yield lambda: bar.advance(task)


def show(comparison: Comparison, source: str) -> None:
    console = _console()
    trace, baselines = comparison.trace, (comparison.kube_default, comparison.most_allocated)
    supply = f"{len(trace.groups):,} groups" if trace.groups else f"{len(trace.nodes):,} nodes"
    console.print(
        f"{source}: {len(trace.arrivals):,} pods over {(trace.end - trace.start) / HOUR:,.1f} hours, "
        f"{supply}, {comparison.fleet} fleet\n"
    )
    evictions = ["EVICTIONS"] if any(outcome.evictions is not None for outcome in comparison.policies) else []
    launches = ["LAUNCHES"] if comparison.fleet.evicts else []
    table = _table("BILL", *evictions, *launches, "NODE-HOURS", "UNPLACED", "SAVING VS DEFAULT", "VS MOSTALLOCATED")
    for outcome in (*baselines, *comparison.policies):
        savings = (None if outcome is other else saving(outcome, other) for other in baselines)
        table.add_row(
            outcome.policy,
            f"{outcome.bill.total:,.2f}",
            *(f"{outcome.evictions or 0:,}" for _ in evictions),
            *(f"{outcome.launches:,}" for _ in launches),
            f"{outcome.bill.node_hours:,.1f}",
            f"{outcome.unplaced:,}",
            *("-" if share is None else f"{share:.1%}" for share in savings),
        )
    console.print(table)
    console.print()
    for outcome in comparison.policies:
        default, packed = (_against(outcome, other) for other in baselines)
        if default.startswith("saves "):
            packed = packed.removeprefix("saves ")
        console.print(f"{outcome.policy} {default} kube-scheduler's default and {packed} MostAllocated.")


def show_layouts(layouts: Layouts) -> None:
    console, rebalanced = _console(), [layouts.rebalanced] if layouts.rebalanced else []
    console.print(f"Snapshot: {layouts.pods:,} pods on {layouts.now.nodes:,} nodes, {layouts.fleet} fleet\n")
    table = _table("AN HOUR", *("EVICTIONS" for _ in rebalanced), "A MONTH", "NODES", "UNPLACED", "SAVING")
    for layout in (layouts.now, *rebalanced, *layouts.baselines, *layouts.policies):
        share = None if layout is layouts.now else layouts.saving(layout)
        table.add_row(
            layout.name,
            f"{layout.bill:,.3f}",
            *("-" if layout.evictions is None else f"{layout.evictions:,}" for _ in rebalanced),
            f"{layout.bill * HOURS_IN_A_MONTH:,.0f}",
            f"{layout.nodes:,}",
            f"{layout.unplaced:,}",
            "-" if share is None else f"{share:.1%}",
        )
    console.print(table)
    console.print()
    for layout in (*layouts.baselines, *layouts.policies):
        if layout.kept:
            console.print(f"Under {layout.name}, {layout.kept:,} pod(s) found no other place, and stayed.")
    console.print("Packing afresh is a best case: pods that come and go leave gaps.")


def _console() -> Console:
    # Without markup, a policy's name stays text.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000
    return console


def _table(*figures: str) -> Table:
    columns = (Column(heading, justify="right", overflow="fold") for heading in figures)
    return Table(Column("POLICY", overflow="fold"), *columns, box=None, pad_edge=False)


def _against(outcome: Outcome, other: Outcome) -> str:
    if outcome.unplaced > other.unplaced:
        return "places fewer pods than"
    share = saving(outcome, other)
    if share is None:
        return "costs more than" if outcome.bill.total else "costs the same as"
    if round(share, 3) == 0:
        return "costs the same as"
    return f"saves {share:.1%} against" if share > 0 else f"costs {-share:.1%} more than"
