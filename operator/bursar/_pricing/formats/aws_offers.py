"""AWS's offer file for EC2, as CSV, and its list of spot prices."""

import csv
from collections.abc import Iterator
from typing import Any

from bursar._cluster.types import Json
from bursar._errors import BursarError
from bursar._files.numbers import NumberStyle
from bursar._files.sheet import MAX_COLUMNS, MAX_LINE, Sheet, column_key
from bursar._files.text import MIB, check_size, quoted
from bursar._pricing.formats.columns import Record, add_shape, records, style_of
from bursar._pricing.money import parse_price
from bursar._pricing.table import ON_DEMAND, SPOT, PriceRow, Table, match_of

MAX_SIZE = 2048 * MIB
START = b'"FormatVersion",'

# Of the dozens of rows for a type, these are the plain price of an hour. Not every file has every column.
_WANTED = {
    "termtype": ("ondemand",),
    "tenancy": ("shared",),
    "capacitystatus": ("used",),
    "preinstalledsw": ("na", ""),
    "unit": ("hrs",),
    "operatingsystem": ("linux", "windows"),
    "licensemodel": ("no license required",),
    "marketoption": ("ondemand", ""),
    "locationtype": ("aws region", "aws local zone", "aws wavelength zone", ""),
}
_NOTE = "read only on-demand prices for shared Linux and Windows instances with no other software"
_SPOT_SYSTEMS = {"linux": "linux", "mswin": "windows"}
_MOST_LINES_ABOVE_HEADER = 50
_MOST_OFFERS = 50_000
_MOST_WARNINGS = 5


def is_header(keys: list[str]) -> bool:
    return {"termtype", "priceperunit", "instancetype"} <= set(keys)


def read(sheet: Sheet) -> Table:
    table = Table("AWS offer file", notes=[_NOTE])
    style = style_of(sheet, "priceperunit")
    for line, record in records(sheet, table):
        if _is_wanted(record):
            _add_offer(table, line, record, style)
    return table


def _add_offer(table: Table, line: int, record: Record, style: NumberStyle) -> None:
    with table.reading(line):
        if price := parse_price(record["priceperunit"], style):  # Capacity that is sold another way is listed at 0.
            match = match_of(
                instanceType=record["instancetype"],
                capacityType=ON_DEMAND,
                os=record.get("operatingsystem", "").lower(),
                region=record.get("regioncode"),
            )
            table.add(PriceRow(line, match, price))
            add_shape(table, record["instancetype"], record, style)


def _is_wanted(record: Record) -> bool:
    return bool(record["instancetype"]) and all(record[key].lower() in _WANTED[key] for key in _WANTED.keys() & record)


class OfferStream:
    """Reads an offer file of hundreds of megabytes as it comes, and keeps only the prices."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._rest = b""
        self._size = 0
        self._line = 0
        self._keys: list[str] = []
        self._table = Table("AWS offer file", notes=[_NOTE])

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        check_size(self._size, self._name, MAX_SIZE)
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        if len(self._rest) > MAX_LINE:
            raise BursarError(f"{self._name} has a line longer than the limit of {MAX_LINE:,} characters")
        for line in lines:
            self._line += 1
            # Most rows are for reservations, which is quick to see without splitting them.
            if not self._keys or (b"OnDemand" in line and b'"Reserved"' not in line):
                self._read(line)

    def finish(self) -> Table:
        self.feed(b"\n")
        if not self._keys:
            raise self._not_an_offer_file()
        return self._table

    def _read(self, line: bytes) -> None:
        try:
            cells = next(csv.reader([line.decode(errors="replace")]), [])
        except csv.Error as error:
            raise self._not_an_offer_file() from error
        if not self._keys:
            if is_header(keys := [column_key(cell) for cell in cells[:MAX_COLUMNS]]):
                self._keys = keys
            elif self._line > _MOST_LINES_ABOVE_HEADER:
                raise self._not_an_offer_file()
        elif len(cells) < len(self._keys):
            return  # A row that is cut short may have lost its region, or its software.
        elif _is_wanted(record := dict(zip(self._keys, map(str.strip, cells), strict=False))):
            _add_offer(self._table, self._line, {key: cell[:100] for key, cell in record.items()}, NumberStyle())
            if len(self._table.rows) + len(self._table.problems) > _MOST_OFFERS:
                raise BursarError(f"{self._name} has more than the limit of {_MOST_OFFERS:,} on-demand prices")

    def _not_an_offer_file(self) -> BursarError:
        return BursarError(f"{self._name} is not an offer file: it has no header with TermType and PricePerUnit")


def read_spot_list(document: Any, only_region: str | None = None) -> Table:
    """`spot.json`. It is undocumented, so whatever has another form is passed over, with a warning."""
    table = Table("AWS spot prices")
    for region in _entries(document.get("config") if isinstance(document, dict) else None, "regions", table):
        if only_region in (None, region.get("region")):
            for size, column in _columns(region, table):
                try:
                    _add_spot_price(table, region, size, column)
                except ValueError as error:
                    _pass_over(table, str(error))
    table.problems.clear()  # Types are listed more than once, and the first price counts.
    return table


def _columns(region: Json, table: Table) -> Iterator[tuple[Json, Json]]:
    """Each entry with a price, after that of its instance type."""
    for family in _entries(region, "instanceTypes", table):
        for size in _entries(family, "sizes", table):
            for column in _entries(size, "valueColumns", table):
                yield size, column


def _add_spot_price(table: Table, region: Json, size: Json, column: Json) -> None:
    name = _text(column, "name")
    if not (system := _SPOT_SYSTEMS.get(column_key(name))):
        raise ValueError(f"the name {quoted(name)} is neither linux nor mswin")
    match = match_of(instanceType=_text(size, "size"), capacityType=SPOT, os=system, region=_text(region, "region"))
    match column:
        case {"prices": {"USD": "N/A*" | "N/A" | ""}}:
            return
        case {"prices": {"USD": text}}:
            if price := parse_price(str(text)):
                table.add(PriceRow(1, match, price, is_lowest=True))
        case _:
            raise ValueError("an entry has no prices.USD")


def _text(entry: Json, key: str) -> str:
    if not isinstance(text := entry.get(key), str) or not text.strip():
        raise ValueError(f"an entry has no {key}")
    return text.strip()


def _entries(parent: Any, key: str, table: Table) -> list[Json]:
    items = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(items, list):
        _pass_over(table, f"an entry has no {key}")
        return []
    return [item for item in items if isinstance(item, dict)]


def _pass_over(table: Table, cause: str) -> None:
    warning = f"left out some spot prices: {cause}"
    if warning not in table.warnings and len(table.warnings) < _MOST_WARNINGS:
        table.warnings.append(warning)
