"""Text for a terminal."""

from collections.abc import Sequence

_WIDEST_COLUMN = 100


def printable(text: str) -> str:
    """Names and messages are other people's text, which may not steer the terminal."""
    return text if text.isprintable() else ascii(text)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines in columns, as kubectl prints them. A very long cell shifts only its own line."""
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def without_controls(text: str) -> str:
    """For a page or a spreadsheet, where the rest of the text should stay as it is."""
    return text if text.isprintable() else "".join(each if each.isprintable() else "\ufffd" for each in text)
