"""A spreadsheet of prices, typed by hand or exported from a site such as ec2instances.info."""

import re
from dataclasses import dataclass, replace

from bursar._errors import BursarError
from bursar._files.numbers import NumberStyle
from bursar._files.sheet import Row, Sheet, column_key
from bursar._files.text import quoted
from bursar._pricing.formats.columns import add_shape
from bursar._pricing.money import parse_money, parse_price, period_in, price_cell
from bursar._pricing.table import LABEL, ON_DEMAND, SPOT, PriceRow, Table, match_of, provider_id

# The headings of each column, as `column_key` spells them, the surest first.
_IDENTITIES = {
    "node": "node nodename nodes hostname host",
    "providerID": "providerid instanceid",
    "label": "label labels nodelabel selector nodeselector labelselector",
    "instanceType": "instancetype instancetypes apiname nodekubernetesioinstancetype machinetype nodetype vmsize "
    "armskuname instancename instanztyp type instance flavor sku size",
    "name": "name",
}
_QUALIFIERS = {
    "region": "region regioncode armregionname topologykubernetesioregion",
    "zone": "zone availabilityzone az topologykubernetesiozone zoneid availabilityzoneid azid topologyk8sawszoneid",
    "os": "os operatingsystem kubernetesioos",
    "capacityType": "capacitytype karpentershcapacitytype lifecycle purchaseoption pricingmodel market markettype "
    "isspot spotondemand spotorondemand",
}
# Headings that can mean anything, and mean the capacity type if that is what their cells hold.
_CAPACITY_BY_CONTENT = "spot preemptible capacity type pricing pricetype purchase billing"
_CAPACITY_TYPES = {
    **dict.fromkeys(["spot", "preemptible", "true", "yes", "y", "x", "1", "wahr", "ja"], SPOT),
    **dict.fromkeys(
        ["ondemand", "regular", "normal", "standard", "false", "no", "n", "0", "falsch", "nein"], ON_DEMAND
    ),
}
_PRICE_HEADING = re.compile(
    r"price|cost|preis|kosten|prix|precio|hourly|monthly|ondemand|^(?:spot|rate|usd|eur|hour|hr?$|per)|rate$"
    r"|^(?:linux|windows|mswin)(?:spot|usd|eur|hour|hr|per|$)"
)
_OTHER_PRICE = re.compile(
    r"reserved|saving|commit|rhel|redhat|sles|suse|ubuntupro|byol|licen[cs]e|dedicated|sql|emr"
    r"|interrupt|center|centre|perv?cpu|pergi?b|percore|period|perform|percent"
)
_LABEL_KEY = re.compile(r"[\w-]+(?:\.[\w-]+)+/[\w.-]+")
_NO_PRICE = ("", "unavailable", "n/a", "na", "-", "\u2013", "\u2014")


@dataclass(frozen=True, slots=True)
class _PriceColumn:
    position: int
    capacity_type: str | None
    os: str | None
    hours: float


def is_header(keys: list[str]) -> bool:
    identities = {heading for headings in _IDENTITIES.values() for heading in headings.split()}
    return any(key in identities or _is_type_heading(key) for key in keys) and any(map(_is_price_heading, keys))


def is_row(cells: list[str]) -> bool:
    """Whether this could start a table with no header: a name, then a price."""
    if len(cells) != 2 or not re.fullmatch(r"[a-zA-Z][\w.-]*", cells[0]):
        return False
    try:
        parse_price(cells[1], NumberStyle(comma_is_likely=True))
    except ValueError:
        return False
    return True


def read_pairs(sheet: Sheet, hours: float) -> Table:
    # Lines above the first price that have no second cell are a title. Any other is a bad row, and is reported.
    start = next((at for at, row in enumerate(sheet.rows) if row.problem or row.cells[1]), 0)
    table = read(replace(sheet, header=["name", "price"], rows=sheet.rows[start:]), hours)
    table.notes.append("found no header: read the columns as a node's name or instance type, and a price")
    return table


def read(sheet: Sheet, hours: float) -> Table:
    table = Table("spreadsheet")
    columns = _match_columns(sheet)
    prices = _price_columns(sheet, taken=set(columns.values()), hours=hours)
    unit = sheet.column("unit", "period", "per", "unitofmeasure")
    used = {*columns.values(), *(column.position for column in prices), unit}
    if unused := [quoted(name, 30) for at, name in enumerate(sheet.header) if name and at not in used]:
        shown = [*unused[:10], "..."] if len(unused) > 10 else unused
        table.notes.append(f"did not use the column(s) {', '.join(shown)}")
    style = NumberStyle.of((row.cells[column.position] for row in sheet.rows for column in prices), sheet.separator)
    currency: str | None = None
    unavailable = 0
    keys = [column_key(heading) for heading in sheet.header]
    for row in _without_other_systems(sheet, columns, table):
        try:
            match = _match(row, columns)
        except ValueError as error:
            table.refuse(row.line, error)
            continue
        if instance_type := match.get("instanceType"):
            add_shape(table, instance_type, dict(zip(keys, row.cells, strict=True)), style)
        given = [column for column in prices if row.cells[column.position].lower() not in _NO_PRICE]
        if not given and any(row.cells[column.position].lower() == "unavailable" for column in prices):
            unavailable += 1
            continue
        row_hours = None if unit is None else period_in("per " + row.cells[unit])
        for column in given or prices[:1]:
            with table.reading(row.line):
                cell = price_cell(row, column.position, sheet.separator)
                money = parse_money(cell, style, hours=row_hours or column.hours)
                currency = currency or money.currency
                if money.currency not in (None, currency):
                    raise ValueError(f"{quoted(cell)} is not in the currency of the rows above")
                narrowed = match_of(capacityType=column.capacity_type, os=column.os)
                table.add(PriceRow(row.line, match | narrowed, money.per_hour))
    if unavailable:
        table.notes.append(f"left out {unavailable} row(s) marked unavailable")
    return table


def _without_other_systems(sheet: Sheet, columns: dict[str, int], table: Table) -> list[Row]:
    """No label tells one Linux from another, so where a sheet has plain Linux, the rows of paid ones do not count."""
    at = columns.get("os")
    if at is None or not any(column_key(row.cells[at]).startswith("linux") for row in sheet.rows):
        return sheet.rows
    rows = [row for row in sheet.rows if not _OTHER_PRICE.search(column_key(row.cells[at]))]
    if others := len(sheet.rows) - len(rows):
        table.notes.append(f"left out {others} row(s) for other systems than plain Linux and Windows")
    return rows


def _is_type_heading(key: str) -> bool:
    """Such as `EC2 instance type` or `VM size (API)`."""
    return bool(re.search("(?:instance|machine|node|server|vm)(?:type|size)", key)) and not _is_price_heading(key)


def _is_price_heading(key: str) -> bool:
    return bool(_PRICE_HEADING.search(key)) and not _OTHER_PRICE.search(key)


def _match_columns(sheet: Sheet) -> dict[str, int]:
    """The position of each column that says which nodes a row is for."""
    types = [at for at, name in enumerate(sheet.header) if _is_type_heading(column_key(name))]
    columns = {"instanceType": types[0]} if types else {}
    for heading in _CAPACITY_BY_CONTENT.split():
        if (at := sheet.column(heading)) is not None:
            cells = [column_key(row.cells[at]) for row in sheet.rows if row.cells[at]]
            if sum(cell in _CAPACITY_TYPES for cell in cells) > len(cells) / 2:
                columns.setdefault("capacityType", at)
    for field, headings in (_IDENTITIES | _QUALIFIERS).items():
        for heading in headings.split():
            if (at := sheet.column(heading)) is not None and at != columns.get("capacityType"):
                columns[field] = at
                break
    if "name" in columns and "instanceType" in columns:
        # Beside a type, a name is a node's, unless it is a description such as "M5 General Purpose Large".
        at = columns.pop("name")
        if sheet.column("apiname") is None and all(re.fullmatch(r"[a-z0-9.-]*", row.cells[at]) for row in sheet.rows):
            columns.setdefault("node", at)
    for at, heading in enumerate(sheet.header):
        if at not in columns.values() and _LABEL_KEY.fullmatch(heading) and not _counts_a_resource(sheet, at):
            columns[LABEL + heading] = at
    return columns


def _counts_a_resource(sheet: Sheet, position: int) -> bool:
    return all(row.cells[position].isdigit() for row in sheet.rows if row.cells[position])


def _price_columns(sheet: Sheet, taken: set[int], hours: float) -> list[_PriceColumn]:
    """At most one each for on-demand nodes, spot nodes, and both; and as many again for Windows."""
    found: dict[tuple[str | None, bool], list[_PriceColumn]] = {}
    for at, heading in enumerate(sheet.header):
        key = column_key(heading)
        if at not in taken and _is_price_heading(key):
            kind = SPOT if re.search("spot|preemptible", key) else ON_DEMAND if "ondemand" in key else None
            is_windows = bool(re.search("windows|mswin", key))
            if key == "windows" and all(row.cells[at].lower() in ("", *_CAPACITY_TYPES) for row in sheet.rows):
                continue  # It says yes or no.
            column = _PriceColumn(at, kind, "windows" if is_windows else None, period_in(heading) or hours)
            found.setdefault((kind, is_windows), []).append(column)
    if not found:
        raise BursarError(f"line {sheet.header_line}: no column holds prices")

    def preference(column: _PriceColumn) -> tuple[bool, ...]:
        key = column_key(sheet.header[column.position])
        has_numbers = any(re.search(r"\d", row.cells[column.position]) for row in sheet.rows)
        return has_numbers, column.hours == 1, key == "price", bool(re.search("average|avg", key)), "min" in key

    chosen = []
    for candidates in found.values():
        best, *others = sorted(candidates, key=preference, reverse=True)
        if others and preference(others[0]) == preference(best) and others[0].hours == best.hours:
            first, second = (quoted(sheet.header[column.position]) for column in (best, others[0]))
            raise BursarError(f"line {sheet.header_line}: both {first} and {second} could be the price; remove one")
        chosen.append(best)
    if any(column.os for column in chosen):
        return [replace(column, os=column.os or "linux") for column in chosen]
    return chosen


def _match(row: Row, columns: dict[str, int]) -> dict[str, str]:
    if row.problem:
        raise ValueError(row.problem)
    match = {field: row.cells[at] for field, at in columns.items() if row.cells[at].lower() not in ("", "*", "any")}
    if not any(row.cells[at] for field, at in columns.items() if field not in _QUALIFIERS):
        raise ValueError("it names no node, provider ID, label or instance type; write * for every node")
    if "node" in match or "providerID" in match:
        match.pop("instanceType", None)
    for field in match.keys() & {"node", "instanceType", "name"}:
        if not re.fullmatch(r"[\w.-]+", match[field]):
            raise ValueError(f"{quoted(match[field])} cannot be a node's name or an instance type")
    if "providerID" in match:
        match["providerID"] = provider_id(match["providerID"])
    if "capacityType" in match:
        if column_key(match["capacityType"]) not in _CAPACITY_TYPES:
            raise ValueError(f"{quoted(match['capacityType'])} is neither spot nor on-demand")
        match["capacityType"] = _CAPACITY_TYPES[column_key(match["capacityType"])]
    if "os" in match:
        match["os"] = "windows" if "windows" in match["os"].lower() else "linux"
    for selector in filter(None, match.pop("label", "").split(",")):
        key, _, value = (part.strip() for part in selector.replace("==", "=").partition("="))
        if not value or not re.fullmatch(r"[\w./-]+", key):
            raise ValueError(f"the label {quoted(selector)} is not like key=value")
        match[LABEL + key] = value
    return match
