"""A benchmark prints its table of docs/measurements.md on standard output, and all else on standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence

AUTOSCALER_NAMES = {"karpenter": "Karpenter", "cluster-autoscaler": "cluster-autoscaler"}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def grouped(rows: Iterable[Sequence[object]]) -> Iterator[list[object]]:
    """Leaves a row's first cell empty where it repeats the one above."""
    above = None
    for first, *rest in rows:
        yield ["" if first == above else first, *rest]
        above = first


def detail(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
