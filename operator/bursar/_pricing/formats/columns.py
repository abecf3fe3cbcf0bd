"""What the readers of formats with fixed columns share."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from bursar._files.numbers import NumberStyle
from bursar._files.sheet import Sheet, column_key
from bursar._pricing.table import Shape, Table

Record = Mapping[str, str]
"""A row's cells by `column_key`."""

_CPUS = ("vcpu", "vcpus", "cpu", "cpus", "cores")
_MEMORY = ("memory", "memorygib", "memorygb", "instancememory")
_GPUS = ("gpu", "gpus", "acceleratorcount")
_PROCESSOR = ("physicalprocessor", "processor")
_STORAGE = ("instancestorage", "storage")
_LONGEST_TEXT = 100
_AMOUNT = re.compile(r"([\d.,]+) ?(?:gib?|gb|vcpus?\b.*)?", re.IGNORECASE)


def records(sheet: Sheet, table: Table) -> Iterator[tuple[int, Record]]:
    """Each sound row with its line. The others go to the table's problems."""
    keys = [column_key(cell) for cell in sheet.header]
    for row in sheet.rows:
        if row.problem:
            table.refuse(row.line, row.problem)
        else:
            yield row.line, dict(zip(keys, row.cells, strict=True))


def style_of(sheet: Sheet, *price_columns: str) -> NumberStyle:
    positions = [at for name in price_columns if (at := sheet.column(name)) is not None]
    return NumberStyle.of((row.cells[at] for row in sheet.rows for at in positions), sheet.separator)


def add_shape(table: Table, instance_type: str, record: Record, style: NumberStyle) -> None:
    """A size that is missing or cannot be read is no fault in a table of prices."""
    if instance_type.lower() in table.shapes:
        return
    cpus, memory, gpus = (_amount(record, keys, style) for keys in (_CPUS, _MEMORY, _GPUS))
    if cpus and memory:
        table.shapes[instance_type.lower()] = Shape(
            round(cpus * 1000),
            round(memory * 2**30),
            gpus,
            name=instance_type,
            processor=_text(record, _PROCESSOR),
            storage=_text(record, _STORAGE),
        )


def _text(record: Record, keys: tuple[str, ...]) -> str:
    return next((record[key][:_LONGEST_TEXT] for key in keys if key in record), "")


def _amount(record: Record, keys: tuple[str, ...], style: NumberStyle) -> float | None:
    cell = next((record[key] for key in keys if key in record), None)
    if cell is None or not (found := _AMOUNT.fullmatch(cell or "0")):
        return None
    try:
        # No machine has 1.152 GiB, so in a file with decimal points such a comma marks thousands.
        return (style if "," in style.decimal_marks else replace(style, group_marks=frozenset(","))).parse(found[1])
    except ValueError:
        return None
