"""The spreadsheets that a replay reads and writes."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from bursar._analysis.simulate.amounts import is_unit, read_amount
from bursar._analysis.simulate.meter import Action
from bursar._analysis.simulate.trace import Arrival, Trace, arrival, as_spot_node, priced_node
from bursar._analysis.simulate.workloads import Kind, Traits
from bursar._cluster.markets import market_of
from bursar._errors import BursarError
from bursar._files.cells import as_text
from bursar._files.numbers import NumberStyle
from bursar._files.sheet import Row, column_key, parse_sheet
from bursar._files.text import MIB, display_name, quoted, read_text
from bursar._files.times import TimeReader
from bursar._nodegroups.groups import NodeGroup
from bursar._pricing.lookup import kind_of
from bursar._pricing.money import parse_money, period_in
from bursar.framework import Node

T = TypeVar("T")
Warn = Callable[[str], None]

MAX_BYTES = 64 * MIB
MAX_NODES = 50_000
MAX_GROUPS = 1_000
MAX_PODS = 500_000
MAX_RESOURCES = 32
MAX_INTERRUPTIONS = 48
_PROBLEMS_SHOWN = 10
# A spreadsheet saves an unformatted date as the days since 1900.
_DAYS_TO_2010, _DAYS_TO_2040 = 40_179, 51_136
_SPELLINGS = {
    "name": "name node nodename pod podname group groupname nodegroup",
    "max": "max maximum maxsize maxnodes maxcount",
    "cpu": "cpu cpus vcpu vcpus cores",
    "memory": "memory mem ram",
    "price": "price cost hourlyprice hourlycost monthlyprice monthlycost",
    "start": "start starttime",
    "end": "end endtime",
    "pods": "pods maxpods",
    "ephemeral-storage": "ephemeralstorage",
    "zone": "zone availabilityzone az topologykubernetesiozone",
    "capacityType": "capacitytype karpentershcapacitytype lifecycle spot",
    "instanceType": "instancetype nodekubernetesioinstancetype",
    "interruptionsPerDay": "interruptionsperday interruptionsday interruptionsaday",
    "workload": "workload workloadname",
    "kind": "kind workloadkind",
    "scratch": "scratch",
    "protected": "protected",
}
_TRAITS = ("workload", "kind", "scratch", "protected")
_OF_SPOT = ("capacityType", "instanceType", "interruptionsPerDay")
_NOT_NUMBERS = ("name", "zone", "capacityType", "instanceType", *_TRAITS)
_NOT_RESOURCES = (*_NOT_NUMBERS, "price", "max", "start", "end", "interruptionsPerDay")
_BLANK = ("", "-", "<none>")
_KINDS = {
    Kind.DEPLOYMENT: ("deployment", "deploy", "replicaset", "rs"),
    Kind.STATEFUL_SET: ("statefulset", "sts"),
    Kind.JOB: ("job", "cronjob"),
}
# A spreadsheet saves a boolean in its own language.
_YES = ("true", "yes", "y", "t", "1", "1.0", "x", "on", "wahr", "vrai", "verdadero")
_NO = ("false", "no", "n", "f", "0", "0.0", "off", "falsch", "faux", "falso")
_COLUMNS = {spelling: column for column, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_MEASURED = re.compile(r"(price|cost)(?:usd|eur|gbp|per|h|month|day|year).*|(cpu|memory|start|end)(.+)")
_RESOURCE = re.compile(r"[a-z0-9][a-z0-9.-]*/[a-z0-9][\w.-]*", re.ASCII)


def read_trace(nodes: str, pods: str, warn: Warn, *, grouped: bool = False) -> Trace:
    """Both files, whole: a bill with rows left out would mislead, so any bad row is a BursarError.

    With `grouped`, each row of `nodes` is a node group.
    """
    required = ("name", "cpu", "memory", "price", *["max"] * grouped)
    node_table = _Table(nodes, required, ("pods", "zone", *_OF_SPOT), MAX_GROUPS if grouped else MAX_NODES, warn)
    groups, interruptions = _groups(node_table)
    pod_table = _Table(pods, ("name", "start", "end", "cpu", "memory"), _TRAITS, MAX_PODS, warn)
    for resource in pod_table.resources:
        if resource not in node_table.resources:
            warn(f"{node_table.name} has no column {resource}, so pods that ask for it fit no node")
    arrivals = _arrivals(pod_table)
    if any(pod_table.text(row, "kind") and not pod_table.text(row, "workload") for row in pod_table.rows):
        warn(f"{pod_table.name}: ignoring the kind of pods that have no workload, which may all be moved")
    times = [time for each in arrivals for time in (each.start, each.end)]
    if all(_DAYS_TO_2010 < time < _DAYS_TO_2040 for time in times) and any(time % 1 for time in times):
        warn(f"{pod_table.name}: times are read as seconds; if they are a spreadsheet's days, format them as dates")
    if grouped:
        return Trace((), arrivals, groups, interruptions=interruptions)
    return Trace([group.template for group in groups], arrivals, interruptions=interruptions)


def write_placements(path: str, placements: Iterable[tuple[str, str | None]]) -> None:
    _write(path, ("pod", "node"), ((as_text(pod), as_text(node or "")) for pod, node in placements))


def write_actions(path: str, actions: Iterable[Action]) -> None:
    rows = ((np.format_float_positional(float(time), trim="-"), *map(as_text, names)) for time, *names in actions)
    _write(path, Action._fields, rows)


def _write(path: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    try:
        with Path(path).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(itertools.chain([header], rows))
    except OSError as error:
        raise BursarError(f"cannot write {path}: {error.strerror or error}") from error


def _groups(table: "_Table") -> tuple[list[NodeGroup], dict[str, float]]:
    """With the interruptions a day of each spot market."""
    rates: dict[str, float] = {}
    hours = period_in(table.heading("price")) or 1
    currencies: set[str] = set()

    def price(text: str) -> float:
        money = parse_money(text, table.style, hours=hours)
        currencies.update([money.currency] if money.currency else [])
        if money.currency and len(currencies) > 1:
            raise ValueError(f"the file mixes the currencies {' and '.join(sorted(currencies))}")
        return money.per_hour

    def most(text: str) -> int:
        count = table.style.parse(text) if text else -1
        if count < 0 or count % 1:
            raise ValueError(f"{quoted(text)} is not a number of nodes; write a whole number, such as 100")
        return min(int(count), MAX_PODS)

    def rate(text: str) -> float:
        if not 0 <= (times := table.style.parse(text)) <= MAX_INTERRUPTIONS:
            raise ValueError(f"{quoted(text)} is not between 0 and {MAX_INTERRUPTIONS}")
        return float(times)

    def note_rate(node: Node, times: float) -> None:
        market = market_of(node)
        if times and not market:
            raise ValueError("it has interruptions, but its capacityType is not spot")
        if rates.setdefault(market, times) != times:
            raise ValueError(f"an earlier row gives {quoted(market)} other interruptions")

    def group(name: str, row: Row) -> NodeGroup:
        node = priced_node(name, table.amounts(row), table.cell(row, "price", price), table.text(row, "zone"))
        if table.text(row, "capacityType") and table.cell(row, "capacityType", _is_spot):
            node = as_spot_node(node, table.text(row, "instanceType") or (name if table.has("max") else kind_of(node)))
        if table.text(row, "interruptionsPerDay"):
            note_rate(node, table.cell(row, "interruptionsPerDay", rate))
        return NodeGroup(name, node, max_size=table.cell(row, "max", most) if table.has("max") else 1)

    groups = table.read(group)
    return groups, {market: times for market, times in rates.items() if times}


def _arrivals(table: "_Table") -> list[Arrival]:
    times = TimeReader(table.cells("start", "end"), table.style)

    def pod(name: str, row: Row) -> Arrival:
        start, end = table.cell(row, "start", times.read), table.cell(row, "end", times.read)
        if end < start:
            raise ValueError(f"it ends at {table.cell(row, 'end', quoted)}, before its start")
        return arrival(name, start, end, table.amounts(row), _traits(table, row))

    return table.read(pod)


def _traits(table: "_Table", row: Row) -> Traits:
    workload = table.text(row, "workload")
    return Traits(
        workload,
        table.cell(row, "kind", _kind) if workload and table.text(row, "kind") else Kind.DEPLOYMENT,
        scratch=bool(table.text(row, "scratch")) and table.cell(row, "scratch", _boolean),
        protected=bool(table.text(row, "protected")) and table.cell(row, "protected", _boolean),
    )


def _kind(text: str) -> Kind:
    word = column_key(text)
    for kind, spellings in _KINDS.items():
        if word in spellings or word.removesuffix("s") in spellings:
            return kind
    raise ValueError(f"{quoted(text)} is not one of {', '.join(Kind)}")


def _is_spot(text: str) -> bool:
    if column_key(text) in ("spot", "preemptible") or text.lower() in _YES:
        return True
    if column_key(text) in ("ondemand", "regular", "normal", "reserved") or text.lower() in _NO:
        return False
    raise ValueError(f"{quoted(text)} is neither spot nor on-demand")


def _boolean(text: str) -> bool:
    if text.lower() not in (*_YES, *_NO):
        raise ValueError(f"{quoted(text)} is neither true nor false")
    return text.lower() in _YES


def _column_of(key: str) -> tuple[str, str] | None:
    """What a heading's `column_key` names, and the unit in it: `Memory (GiB)` is memory, in gib."""
    if key in _COLUMNS:
        return _COLUMNS[key], ""
    found = _MEASURED.fullmatch(key)
    if found is None:
        return None
    if found[1]:
        return "price", ""
    if found[2] in ("start", "end"):
        return (found[2], "") if found[3] in ("s", "sec", "seconds", "utc", "date") else None
    return (found[2], found[3]) if is_unit(found[3]) else None


class _Table:
    """A sheet with named rows and amounts of resources."""

    def __init__(self, path: str, required: tuple[str, ...], optional: tuple[str, ...], most: int, warn: Warn) -> None:
        self.name = display_name(path)
        self._sheet = parse_sheet(
            read_text(path, limit=MAX_BYTES),
            self.name,
            is_header=lambda keys: len({found[0] for key in keys if (found := _column_of(key))} & set(required)) > 2,
            expected=f"the columns {', '.join(required)}",
            max_rows=most,
        )
        self.rows = self._sheet.rows
        self._positions: dict[str, int] = {}
        self._units: dict[str, str] = {}
        self._find_columns((*required, *optional, "ephemeral-storage"), warn)
        if missing := [column for column in required if column not in self._positions]:
            raise BursarError(f"{self.name} has no column {', '.join(missing)}; it needs {', '.join(required)}")
        if not self.rows:
            raise BursarError(f"{self.name} has a header but no rows")
        self.resources = [column for column in self._positions if column not in _NOT_RESOURCES]
        if len(self.resources) > MAX_RESOURCES:
            raise BursarError(f"{self.name} has more than the limit of {MAX_RESOURCES} resources")
        numbers = (cell for cell in self.cells(*(self._positions.keys() - set(_NOT_NUMBERS))) if ":" not in cell)
        self.style = NumberStyle.of(numbers, self._sheet.separator)

    def _find_columns(self, wanted: tuple[str, ...], warn: Warn) -> None:
        unknown = []
        for position, heading in enumerate(self._sheet.header):
            column, unit = _column_of(column_key(heading)) or (heading.lower(), "")
            # `pod`, `node` and `group` stand in for `name` only where that is absent.
            stand_in = column == "name" != column_key(heading) and "name" in map(column_key, self._sheet.header)
            stand_in |= column == "name" and "group" in column_key(heading) and "max" not in wanted
            if stand_in or (column not in wanted and not _RESOURCE.fullmatch(column)):
                unknown += [quoted(heading)] if heading else []
            elif column in self._positions:
                raise BursarError(f"{self.name}, line {self._sheet.header_line}: two columns give the {column}")
            else:
                self._positions[column], self._units[column] = position, unit
        if unknown:
            warn(f"{self.name}: ignoring {', '.join(unknown)}; a resource's column is named like nvidia.com/gpu")

    def has(self, column: str) -> bool:
        return column in self._positions

    def heading(self, column: str) -> str:
        return self._sheet.header[self._positions[column]]

    def cells(self, *columns: str) -> list[str]:
        return [row.cells[self._positions[column]] for row in self.rows for column in columns]

    def cell(self, row: Row, column: str, parse: Callable[[str], T]) -> T:
        try:
            return parse(row.cells[self._positions[column]])
        except ValueError as error:
            raise ValueError(f"{column}: {error}") from None

    def text(self, row: Row, column: str) -> str:
        """Empty for a blank cell, and for a column that is not there."""
        cell = row.cells[self._positions[column]] if self.has(column) else ""
        return "" if cell in _BLANK else cell

    def amounts(self, row: Row) -> Mapping[str, int]:
        """An empty cell is left out, except for CPU and memory, where it more likely shows a row cut short."""
        return {
            resource: self._amount(row, resource)
            for resource in self.resources
            if resource in ("cpu", "memory") or self.text(row, resource)
        }

    def _amount(self, row: Row, resource: str) -> int:
        return self.cell(row, resource, lambda text: read_amount(text, resource, self.style, self._units[resource]))

    def read(self, convert: Callable[[str, Row], T]) -> list[T]:
        """Every row converted, or one error that lists the rows for which `convert` raised a ValueError."""
        records: list[T] = []
        problems: list[str] = []
        lines: dict[str, int] = {}
        for row in self.rows:
            name = self.cell(row, "name", str)
            try:
                if row.problem or not name:
                    raise ValueError(row.problem or "the name is empty")
                if lines.setdefault(name, row.line) != row.line:
                    raise ValueError(f"the name {quoted(name)} is already on line {lines[name]}")
                records.append(convert(name, row))
            except ValueError as error:
                problems.append(f"{self.name}, line {row.line}: {error}")
        if len(problems) > _PROBLEMS_SHOWN:
            problems[_PROBLEMS_SHOWN:] = [f"and {len(problems) - _PROBLEMS_SHOWN:,} more rows"]
        if problems:
            raise BursarError("\n".join(problems))
        return records
