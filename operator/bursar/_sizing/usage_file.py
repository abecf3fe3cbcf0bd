"""History from a CSV file of samples."""

import functools
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bursar._cluster.quantity import CPU, MEMORY, millis
from bursar._cluster.types import Floats
from bursar._errors import BursarError
from bursar._files.numbers import NumberStyle
from bursar._files.sheet import Sheet, parse_sheet
from bursar._files.text import MIB, display_name, quoted, read_text
from bursar._files.times import TimeReader
from bursar._sizing.history import History
from bursar._sizing.owners import Owners
from bursar._sizing.summary import DAY

MAX_SIZE = 256 * MIB
_BLOCK = 2 * MIB
_COLUMNS = {
    "time": ("time", "timestamp"),
    "namespace": ("namespace",),
    "pod": ("pod", "podname"),
    "container": ("container", "containername"),
    CPU: ("cpu", "cpucores"),
    MEMORY: ("memory", "memorybytes"),
}
_EXPECTED = "the columns time, namespace, pod, container, cpu and memory"
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
_AMOUNT = re.compile(r"'?(.*[\d.])\s*([a-zA-Z]{0,3})")
_UNITS = {
    CPU: {unit: millis(f"1000000{unit}") / 1e6 for unit in ("", "m", "u", "n")},
    MEMORY: {
        spelling: millis(f"1{unit}") / 1000
        for unit in ("", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti")
        for spelling in (unit, f"{unit}B", *((unit.lower(), unit.upper()) if "i" in unit else ()))
    },
}
_MOST = {CPU: 2048 * 1000, MEMORY: 2**46}
_EXAMPLES = {CPU: "450m or 0.45", MEMORY: "741Mi, or in bytes"}
# A spreadsheet's dates are days since 1900. As seconds, these would span too little time to be of use.
_SPREADSHEET_DAYS = (40_000, 60_000)
_SPREADSHEET_EPOCH = 25_569
_MOST_MEAN_CPU = 100 * 1000
_LEAST_MEMORY_PEAK = 100_000
_MOST_PROBLEMS_NAMED = 3
_MOST_BAD_ROWS = 0.1


def read_usage(path: str, owners: Owners) -> History:
    """The present is the file's last sample."""
    name = display_name(path)
    samples = _Samples()
    for sheet, offset in _blocks(read_text(path, limit=MAX_SIZE), name):
        samples.read(sheet, offset)
    times = samples.times()
    notes = samples.checked(name, np.isfinite(times).sum())
    history = History(float(np.nanmax(times)), notes=notes)
    begins = float(np.nanmin(times))
    cpu = np.asarray(samples.cpu)
    memory = np.asarray(samples.memory)
    for (namespace, pod, container), listed in samples.rows.items():
        rows = np.asarray(listed)
        rows = rows[np.isfinite(times[rows])]
        if len(rows) and (key := owners.key(namespace, pod, container)):
            started = owners.started(namespace, pod, times[rows].min(), begins)
            history.summary(key).add_memory(times[rows], memory[rows], started)
            # Files that were joined may overlap.
            rows = rows[np.isfinite(cpu[rows])]
            rows = rows[np.unique(times[rows], return_index=True)[1]]
            history.summary(key).add_cpu(times[rows], cpu[rows], started)
    if not history.summaries:
        example = quoted("/".join(next(iter(samples.rows))), 200)
        history.notes.append(f"no sample of {name} is of a container in this cluster; the first is of {example}")
    return history


def _blocks(text: str, name: str) -> Iterator[tuple[Sheet, int]]:
    """Parts of the file, since a row takes many times its size. With each, what to add to its line numbers."""
    start = 0
    lines_before = 0
    header = ""
    while not header or start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        sheet = parse_sheet(header + text[start:end], name, is_header=_is_header, expected=_EXPECTED)
        yield sheet, lines_before - header.count("\n")
        header = sheet.separator.join('"{}"'.format(cell.replace('"', '""')) for cell in sheet.header) + "\n"
        lines_before += text.count("\n", start, end)
        start = end


def _is_header(keys: list[str]) -> bool:
    return all(any(name in keys for name in names) for names in _COLUMNS.values())


@functools.lru_cache(maxsize=65536)
def _name(text: str) -> str:
    """A spreadsheet may have given it a capital."""
    if not _NAME.fullmatch(text.lower()):
        raise ValueError(f"{quoted(text)} is not the name of a namespace, a pod or a container")
    return text.lower()


class _Samples:
    """Columns of numbers. Times are read last, since 01/02/2026 can only be told by its neighbours."""

    def __init__(self) -> None:
        self.rows: dict[tuple[str, str, str], array[int]] = defaultdict(lambda: array("i"))
        self.cpu = array("d")
        self.memory = array("d")
        self._time_of_row = array("i")
        self._times: dict[str, int] = {}
        self._first_lines: list[int] = []
        self._problems: list[str] = []
        self._bad_rows = 0
        self._separator = ","

    def read(self, sheet: Sheet, offset: int) -> None:
        columns = [sheet.column(*names) or 0 for names in _COLUMNS.values()]
        amounts = {row.cells[column] for row in sheet.rows for column in columns[-2:]}
        style = NumberStyle.of(amounts, sheet.separator)
        cpu_of = _Amounts(CPU, style)
        memory_of = _Amounts(MEMORY, style)
        self._separator = sheet.separator
        for row in sheet.rows:
            time, namespace, pod, container, cpu, memory = (row.cells[column] for column in columns)
            try:
                if row.problem:
                    raise ValueError(row.problem)
                # A row with no container is the pod's total.
                names = _name(namespace), _name(pod), container and _name(container)
                used = cpu_of[cpu], memory_of[memory]
            except ValueError as error:
                self._bad_rows += 1
                self._name_problem(row.line + offset, error)
                continue
            if time not in self._times:
                self._times[time] = len(self._times)
                self._first_lines.append(row.line + offset)
            self.rows[names].append(len(self.cpu))
            self._time_of_row.append(self._times[time])
            self.cpu.append(used[0])
            self.memory.append(used[1])

    def times(self) -> Floats:
        """Of each row. NaN where it cannot be read."""
        reader = TimeReader(list(self._times), NumberStyle.of(self._times, self._separator))
        seconds = np.full(len(self._times), math.nan)
        for text, position in self._times.items():
            try:
                seconds[position] = reader.read(text)
            except ValueError as error:
                self._name_problem(self._first_lines[position], error)
        known = seconds[np.isfinite(seconds)]
        if len(known) and _SPREADSHEET_DAYS[0] < known.min() and known.max() < _SPREADSHEET_DAYS[1]:
            seconds = np.round((seconds - _SPREADSHEET_EPOCH) * DAY)
        times: Floats = seconds[np.asarray(self._time_of_row)]
        self._bad_rows += int(np.isnan(times).sum())
        return times

    def checked(self, name: str, good_rows: int) -> list[str]:
        """A few bad rows become a note. Many mean that the file is misread."""
        problems = "; ".join(self._problems)
        if self._bad_rows > _MOST_BAD_ROWS * (good_rows + self._bad_rows):
            raise BursarError(f"{name} has {self._bad_rows:,} row(s) that cannot be read: {problems}")
        if not good_rows:
            raise BursarError(f"{name} has no samples")
        if np.nan_to_num(self.cpu).mean() > _MOST_MEAN_CPU:
            raise BursarError(
                f"{name} has a mean of over 100 CPUs; a plain number is CPUs, so write 450m for millicores"
            )
        if 0 < np.nan_to_num(self.memory).max() < _LEAST_MEMORY_PEAK:
            raise BursarError(f"{name} has no memory above 100 kB; a plain number is bytes, so write 741Mi for MiB")
        return [f"left out {self._bad_rows:,} row(s) of {name}: {problems}"] if self._bad_rows else []

    def _name_problem(self, line: int, error: ValueError) -> None:
        if len(self._problems) < _MOST_PROBLEMS_NAMED:
            self._problems.append(f"line {line}: {error}")


class _Amounts(dict[str, float]):
    """Millicores or bytes, by the cell's text. NaN for a missing sample."""

    def __init__(self, resource: str, style: NumberStyle) -> None:
        super().__init__(dict.fromkeys(("", "-", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL"), math.nan))
        self._resource = resource
        self._style = style

    def __missing__(self, text: str) -> float:
        match = _AMOUNT.fullmatch(text[:100])
        units = _UNITS[self._resource]
        if not match or match[2] not in units:
            raise ValueError(f"{quoted(text)} is no amount of {self._resource}; write {_EXAMPLES[self._resource]}")
        value = self._style.parse(match[1]) * units[match[2]]
        if not 0 <= value <= _MOST[self._resource]:
            raise ValueError(f"no container uses {quoted(text)} of {self._resource}; write {_EXAMPLES[self._resource]}")
        self[text] = value
        return value
