"""From what a container has used to what it should request. `make bench-sizing` compares it with other rules."""

import math
from enum import StrEnum
from typing import NamedTuple

from bursar._sizing.summary import DAY, DAYS, HOUR, Summary

MIB = 2**20
CPU_QUANTILE = 0.99
_MEMORY_MARGIN = 1.1
_MEMORY_DEVIATIONS = 0.2
_LEAST_CPU = 10
_LEAST_MEMORY = 16 * MIB

# A sample stands for the minutes before it, so a day of samples spans a little less than a day.
_LEAST_SPAN = DAY - 300
_LEAST_COVERAGE = 0.9
_MOST_HOURS_MISSED_TODAY = 2


class Confidence(StrEnum):
    LOW = "low"
    """Under three days."""
    MEDIUM = "medium"
    """Under a week, so a weekly peak may be missing."""
    HIGH = "high"


class Advice(NamedTuple):
    cpu: int
    """Millicores."""
    memory: int
    """Bytes, in whole MiB."""
    confidence: Confidence
    days: float
    """Of history."""


class NoAdvice(NamedTuple):
    reason: str


def advise(summary: Summary | None, now: float) -> Advice | NoAdvice:
    if summary is None or not summary.last:
        return NoAdvice("it has no history")
    current = summary.at(now)
    if lack := _lack_of_history(current, summary.last - summary.first):
        return NoAdvice(lack)
    days = min((summary.last - summary.first) / DAY, DAYS)
    return Advice(advised_cpu(current), advised_memory(current), _confidence(days), days)


def advised_cpu(summary: Summary) -> int:
    """CPU is shared, so a rare peak may borrow from the pod's neighbours."""
    return max(math.ceil(summary.cpu_quantile(CPU_QUANTILE)), _LEAST_CPU)


def advised_memory(summary: Summary) -> int:
    """Memory cannot be borrowed. The more the daily peaks differ, the likelier is a new record."""
    peaks = summary.memory_peaks[summary.memory_peaks > 0]
    peak = max(peaks.max(initial=0), summary.startup_memory.value)
    deviation = peaks.std() if len(peaks) else 0.0
    wanted = peak * _MEMORY_MARGIN + deviation * _MEMORY_DEVIATIONS
    return max(math.ceil(wanted / MIB) * MIB, _LEAST_MEMORY)


def _lack_of_history(current: Summary, span: float) -> str:
    if span < _LEAST_SPAN:
        return f"it has under a day of history ({math.floor(span / HOUR * 10) / 10:g} h)"
    seen = current.cpu_hours & current.memory_hours
    # The present hour has hardly begun, so it is not missed yet.
    missed_today = 24 - ((seen >> 1) % 2**24).bit_count()
    if missed_today > _MOST_HOURS_MISSED_TODAY:
        return f"its history has gaps: {missed_today} of the last 24 hours have no sample"
    hours = (current.cpu_hours | current.memory_hours).bit_length()
    if seen.bit_count() < _LEAST_COVERAGE * (hours - 1):
        return f"its history has gaps: {hours - seen.bit_count()} of {hours} hours have no sample"
    return ""


def _confidence(days: float) -> Confidence:
    whole = days + HOUR / DAY
    if whole >= 7:
        return Confidence.HIGH
    return Confidence.MEDIUM if whole >= 3 else Confidence.LOW
