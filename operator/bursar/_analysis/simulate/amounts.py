"""Cells that hold an amount of a resource: Kubernetes quantities, and what people type in their place."""

import math
import re

from bursar._files.numbers import NumberStyle
from bursar._files.text import quoted

_AMOUNT = re.compile(r"(?P<number>[-+]?[\d.,](?:[\d.,'\u2019]| (?=\d))*(?:[eE][-+]?\d+)?) ?(?P<unit>[A-Za-z]*)")
_COUNTS = dict.fromkeys(("", "core", "cores", "cpu", "cpus", "vcpu", "vcpus", "gpu", "gpus", "b", "bytes"), 1.0)
_MILLI = dict.fromkeys(("milli", "millicores", "millicpu", "mcpu"), 1e-3)
_SIZES = {
    prefix + suffix: float(base**power)
    for power, prefix in enumerate("kmgtpe", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_UNITS = _COUNTS | _MILLI | _SIZES
_LARGEST = 2**53
_LEAST_MEMORY = 2**20


def is_unit(word: str) -> bool:
    return word.lower() in _UNITS


def read_amount(text: str, resource: str, style: NumberStyle, column_unit: str = "") -> int:
    """Thousandths of a CPU, or whole units of anything else, rounded up as Kubernetes does. Else a ValueError."""
    found = _AMOUNT.fullmatch(" ".join(text.split()).lstrip("'"))
    if found is None or not is_unit(found["unit"]):
        example = {"cpu": "500m or 2", "memory": "512Mi or 4Gi"}.get(resource, "0 or 1")
        problem = f"{quoted(text)} is not a quantity" if text else "it is empty"
        raise ValueError(f"{problem}; write it as {example}")
    number, unit = style.parse(found["number"]), found["unit"] or column_unit
    if number < 0:
        raise ValueError(f"{quoted(text)} is negative")
    # To Kubernetes 500M is half a billion CPUs, but no one means that.
    milli = unit == "m" or (resource == "cpu" and unit == "M")
    if resource == "cpu" and not milli and unit.lower() in _SIZES:
        raise ValueError(f"{quoted(text)} is a size, not a number of CPUs")
    amount = number * (1e-3 if milli else _UNITS[unit.lower()]) * (1000 if resource == "cpu" else 1)
    if amount > _LARGEST:
        raise ValueError(f"{quoted(text)} is too large")
    if resource == "memory" and 0 < amount < _LEAST_MEMORY and (milli or not unit):
        raise ValueError(f"{quoted(text)} is only {amount:g} bytes; write a unit such as Mi or Gi")
    if "/" in resource and abs(amount - round(amount)) > 1e-6:
        raise ValueError(f"{quoted(text)} is not a whole number, which Kubernetes requires of an extended resource")
    return math.ceil(round(amount, 6))
