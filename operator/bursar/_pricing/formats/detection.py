"""Tells the format of a price table from its content."""

import re
from dataclasses import replace
from itertools import takewhile
from typing import Any

from bursar._errors import BursarError
from bursar._files.documents import load_json_values
from bursar._files.sheet import Row, Sheet, column_key, parse_sheet
from bursar._files.text import MIB
from bursar._pricing.formats import aws_offers, aws_spot_history, azure, gcp, opencost, spreadsheet
from bursar._pricing.table import MAX_ROWS, Table

MAX_SIZE = 32 * MIB
# Comments and ``` lines are not JSON, but the JSON reader has the better message for them.
_LOOKS_LIKE_JSON = re.compile(r'(?:\s|(?://|#|```).*|/\*(?s:.*?)\*/)*+(?:\{|\[\s*[\[\]{"])')
_LETTER = re.compile("[a-zA-Z]")
_TOTALS = ("total", "totals", "subtotal", "grandtotal", "sum", "summe", "gesamt")
# How to know each sheet with fixed columns by its header, and how to read it. Any other is a spreadsheet.
_FIXED_COLUMNS = (
    (opencost.is_header, opencost.read_csv),
    (aws_offers.is_header, aws_offers.read),
    (azure.is_header, azure.read),
    (gcp.is_machine_types, gcp.read_machine_types),
    (gcp.is_skypilot, gcp.read_skypilot),
)


def parse_table(text: str, name: str, hours: float = 1) -> Table:
    """Raises BursarError if the text is no price table at all. Single bad rows are in the table's `problems`.

    `hours` is the period of the prices in a spreadsheet or in rates, where they name none.
    """
    parse = _parse_json if _LOOKS_LIKE_JSON.match(text) else _parse_sheet
    return checked(parse(text, name, hours), name)


def checked(table: Table, name: str) -> Table:
    if not table.rows and not table.problems:
        raise BursarError("; ".join([f"{name} holds no prices", *table.warnings, *table.notes]))
    table.problems.sort()
    return table


def _parse_json(text: str, name: str, hours: float) -> Table:
    documents = load_json_values(text, name)
    if items := _azure_items(documents):
        prices = azure.RetailPrices()
        prices.add_items(items)
        return prices.finish()
    if len(documents) == 1 and isinstance(document := documents[0], dict):
        fields = {column_key(key): value for key, value in document.items()}
        if isinstance(history := fields.get("spotpricehistory"), list):
            return aws_spot_history.read(history, text, name)
        if "config" in document:
            return aws_offers.read_spot_list(document)
        if opencost.are_rates(document):
            return opencost.read_rates(document, text, hours)
    raise BursarError(
        f"{name} is JSON, but neither OpenCost's rates (CPU, RAM), AWS's spot prices nor Azure's retail prices"
    )


def _azure_items(values: list[Any]) -> list[Any]:
    """Out of one reply or several, or a list of their items."""
    items = []
    for value in values:
        if isinstance(value, list):
            items += _azure_items(value)
        elif isinstance(value, dict):
            items += [value] if "retailPrice" in value else _azure_items([value.get("Items")])
    return items


def _parse_sheet(text: str, name: str, hours: float) -> Table:
    sheet = parse_sheet(
        text,
        name,
        is_header=lambda keys: spreadsheet.is_header(keys) or any(fits(keys) for fits, _ in _FIXED_COLUMNS),
        expected="a price column and one of node, provider ID, label or instance type",
        is_first_row=lambda cells: opencost.is_row(cells) or spreadsheet.is_row(cells),
        max_rows=MAX_ROWS,
    )
    totals = {row.line for row in takewhile(_starts_as_total, reversed(sheet.rows))}
    totals |= {row.line for row in sheet.rows if _is_subtotal(row)}
    table = _read_sheet(replace(sheet, rows=[row for row in sheet.rows if row.line not in totals]), hours)
    if totals:
        more = f", and {len(totals) - 1:,} more" if len(totals) > 1 else ""
        table.notes.append(f"left out the total on line {min(totals)}{more}")
    return table


def _starts_as_total(row: Row) -> bool:
    """By its first cell with a letter, since the sums may stand before it."""
    return column_key(next(filter(_LETTER.search, row.cells), "")) in _TOTALS


def _is_subtotal(row: Row) -> bool:
    """Amid the prices, the word may be a team's beside a type, or in lower case a node's name."""
    texts = list(filter(_LETTER.search, row.cells))
    return len(texts) == 1 and not texts[0].islower() and _starts_as_total(row)


def _read_sheet(sheet: Sheet, hours: float) -> Table:
    if not sheet.header_line:
        return spreadsheet.read_pairs(sheet, hours) if len(sheet.header) == 2 else opencost.read_csv(sheet)
    keys = [column_key(cell) for cell in sheet.header]
    read = next((read for fits, read in _FIXED_COLUMNS if fits(keys)), None)
    return read(sheet) if read else spreadsheet.read(sheet, hours)
