"""A price as people write it, such as `$0.096 hourly` or `70,08 € / month`."""

import re
import unicodedata
from typing import NamedTuple

from bursar._api.pricing import MAX_PRICE
from bursar._files.numbers import NumberStyle
from bursar._files.sheet import Row
from bursar._files.text import quoted

HOURS_IN_A_MONTH = 730
_PERIODS = {
    word: hours
    for hours, words in (
        (1 / 3600, "s sec second secondly"),
        (1 / 60, "min minute minutely"),
        (1, "h hr hrs hour hours hourly std stunde heure hora"),
        (24, "d day daily tag jour"),
        (168, "wk week weekly"),
        (HOURS_IN_A_MONTH, "mo mth month monthly monat monatlich mois mes"),
        (8760, "y yr year yearly annual annually jahr"),
    )
    for word in words.split()
}
_CODES = "usd|eur|gbp|jpy|cny|rmb|inr|chf|cad|aud|nzd|sgd|hkd|brl|mxn|sek|nok|dkk|pln|czk|krw|zar|try|rub|kr|zł"
_CURRENCY = rf"(?:[a-z]{{0,2}}\$|[€£¥₹₩₽₺]|{_CODES})"
_SIGNS = {"$": "usd", "us$": "usd", "€": "eur", "£": "gbp", "₹": "inr"}
_PRICE = re.compile(
    rf"(?P<minus>[-\u2212])?(?P<before>{_CURRENCY})? ?"
    r"(?P<number>[-+\u2212]?[.,]?\d(?:[\d.,'\u2019]| (?=\d))*(?:e[-+]?\d+)?)"
    rf" ?(?P<after>{_CURRENCY})?(?: ?(?:/ ?|per |an? |pro |par )?(?P<period>[a-z]+)\.?)?"
)
_LONGEST = 80


class Money(NamedTuple):
    per_hour: float
    currency: str | None


def parse_money(text: str, style: NumberStyle | None = None, *, hours: float = 1) -> Money:
    """`hours` is the period of a price that names none. A ValueError says why the text is no price."""
    # Spreadsheets mark a cell as text with a leading apostrophe.
    words = unicodedata.normalize("NFKC", text[:_LONGEST]).lower().lstrip("'").split()
    match = _PRICE.fullmatch(" ".join(words)) if len(text) <= _LONGEST else None
    if match is None or (match["period"] and match["period"] not in _PERIODS):
        raise ValueError(f"{quoted(text)} is not a price" if text.strip() else "the price is missing")
    amount = (style or NumberStyle()).parse(match["number"])
    if amount < 0 or (match["minus"] and amount):
        raise ValueError(f"{quoted(text)} is negative")
    per_hour = abs(amount) / _PERIODS.get(match["period"], hours)
    if per_hour > MAX_PRICE:
        raise ValueError(f"{quoted(text)} is above the limit of {MAX_PRICE:,.0f} an hour")
    currency = match["after"] or match["before"]
    return Money(per_hour, _SIGNS.get(currency, currency))


def parse_price(text: str, style: NumberStyle | None = None) -> float:
    """The price per hour, or a ValueError."""
    return parse_money(text, style).per_hour


def price_cell(row: Row, position: int, separator: str) -> str:
    """The cell, unless it is the first half of a price that an unquoted decimal comma split: `0,096` is not free."""
    cell, following = [*row.cells[position : position + 2], ""][:2]
    is_split = separator == "," and re.fullmatch(r"\D{0,3}\d+", cell) and following.isdigit()
    if is_split and (row.trimmed or (following[0] == "0" and len(following) > 1)):
        raise ValueError(f"{quoted(f'{cell},{following}')} is split over two cells; put it in quotes or use a point")
    return cell


def period_in(words: str) -> float | None:
    """The hours in the period that a heading such as `Cost (USD/month)` or `pricePerHour` names."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", words).lower()
    # Single letters and `min` mean other things in a heading, unless they follow a slash or `per`.
    for marker, word in re.findall(r"(/ ?|per[ _-]?)?([a-z]+)", spaced):
        if word in _PERIODS and (marker or (len(word) > 1 and word not in ("min", "tag", "std"))):
            return _PERIODS[word]
    joined = re.search(r"(?:hour|month|year|week)(?:ly)?|daily|(?<=per)day", spaced)
    return _PERIODS[joined[0]] if joined else None


def format_price(price: float) -> str:
    """Free of exponents and of arithmetic's noise, so that the same price is always the same text."""
    return f"{price:.9f}".rstrip("0").rstrip(".")
