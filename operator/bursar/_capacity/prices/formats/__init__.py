"""The formats of price tables, told apart by their content."""

import os
import re

from bursar._capacity.prices.formats import aws, opencost, spreadsheet
from bursar._capacity.prices.table import MAX_ROWS, Table
from bursar._errors import BursarError
from bursar._files.documents import load_json
from bursar._files.sheet import column_key, find_sheet
from bursar._files.text import MIB, display_name, quoted, read_text

MAX_SIZE = 32 * MIB
# Comments are not JSON, but the JSON reader has the better message for them.
_LOOKS_LIKE_JSON = re.compile(r'(?:\s|(?://|#).*|/\*(?s:.*?)\*/)*+(?:\{|\[\s*[\[\]{"])')


def read_table(path: str | os.PathLike[str]) -> Table:
    return parse_table(read_text(path, limit=MAX_SIZE), display_name(path))


def parse_table(text: str, name: str) -> Table:
    """Raises BursarError if the text is no price table at all. Single bad rows are in the table's `problems`."""
    table = _parse_json(text, name) if _LOOKS_LIKE_JSON.match(text) else _parse_sheet(text, name)
    if not table.rows and not table.problems:
        raise BursarError("; ".join([f"{name} holds no prices", *table.notes]))
    table.problems.sort()
    return table


def _parse_json(text: str, name: str) -> Table:
    document = load_json(text, name)
    if isinstance(document, dict):
        fields = {column_key(key): value for key, value in document.items()}
        if isinstance(history := fields.get("spotpricehistory"), list):
            return aws.read_spot_history(history, text, name)
        if opencost.are_rates(document):
            return opencost.read_rates(document, text)
    raise BursarError(f"{name} is JSON, but neither OpenCost's rates (CPU, RAM) nor AWS's SpotPriceHistory")


def _parse_sheet(text: str, name: str) -> Table:
    if not text.strip():
        raise BursarError(f"{name} is empty")
    sheet = find_sheet(
        text,
        name,
        is_header=lambda keys: opencost.is_header(keys) or spreadsheet.is_header(keys),
        is_first_row=lambda cells: opencost.is_row(cells) or spreadsheet.is_row(cells),
        max_rows=MAX_ROWS,
    )
    if sheet is None:
        first = text.lstrip().partition("\n")[0]
        raise BursarError(
            f"{name} has no header with a price column and one of node, provider ID, label or instance type; "
            f"it starts with {quoted(first)}"
        )
    if sheet.header_line:
        is_opencost = opencost.is_header([column_key(cell) for cell in sheet.header])
        return opencost.read_csv(sheet) if is_opencost else spreadsheet.read(sheet)
    return spreadsheet.read_pairs(sheet) if len(sheet.header) == 2 else opencost.read_csv(sheet)
