"""Numbers with decimal commas and thousands separators."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from bursar._files.text import quoted

_PLAIN = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
# The groups of two are India's: 12,34,567.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<group>[., '])(?:\d{2,3}(?P=group))*\d{3}(?:(?P<mark>[.,])\d*)?", re.ASCII)
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}", re.ASCII)
_WITH_A_MARK = re.compile(r"\d[\d.,]*[.,]\d+", re.ASCII)
_LONGEST = 64


@dataclass(frozen=True, slots=True)
class NumberStyle:
    """How one file writes numbers. Only a number such as 1,234 or 1.234 needs it: the others speak for themselves."""

    decimal_marks: frozenset[str] = frozenset()
    group_marks: frozenset[str] = frozenset()
    comma_is_likely: bool = False

    @classmethod
    def of(cls, cells: Iterable[str], separator: str = ",") -> "NumberStyle":
        """Learns from the cells that can be read in only one way. They may carry units, as in `0,5 Gi`."""
        decimal: set[str] = set()
        group: set[str] = set()
        for cell in cells:
            found = _WITH_A_MARK.search(cell[:_LONGEST]) if "." in cell or "," in cell else None
            if found is None or _EITHER.fullmatch(found[0]):
                continue
            if _PLAIN.fullmatch(found[0]):
                decimal.add("," if "," in found[0] else ".")
            elif grouped := _GROUPED.fullmatch(found[0]):
                group.add(grouped["group"])
                decimal.update(grouped["mark"] or "")
        # Spreadsheets separate with semicolons where the comma is taken for decimals.
        return cls(frozenset(decimal), frozenset(group), comma_is_likely=separator == ";" and "." not in decimal)

    def parse(self, text: str) -> float:
        """A finite number, or a ValueError that says why it is none."""
        if len(text) > _LONGEST:
            raise ValueError(f"{quoted(text)} is too long for a number")
        digits = text.strip()
        if not digits.isascii():
            digits = unicodedata.normalize("NFKC", digits).replace("\u2212", "-").replace("\u2019", "'")
        if either := _EITHER.fullmatch(digits):
            mark = either["mark"]
            digits = digits.replace(mark, "." if self._is_decimal(mark, digits) else "")
        elif not _PLAIN.fullmatch(digits):
            grouped = _GROUPED.fullmatch(digits)
            if grouped is None or grouped["group"] == grouped["mark"]:
                raise ValueError(f"{quoted(text)} is not a number")
            digits = digits.replace(grouped["group"], "")
        number = float(digits.replace(",", "."))
        if not math.isfinite(number):
            raise ValueError(f"{quoted(text)} is too large")
        return number

    def _is_decimal(self, mark: str, digits: str) -> bool:
        if (mark in self.decimal_marks) != (mark in self.group_marks):
            return mark in self.decimal_marks
        if mark not in self.decimal_marks:
            if mark == "." and "," not in self.decimal_marks:
                return True
            if mark == "," and self.comma_is_likely:
                return True
        raise ValueError(
            f"{digits!r} could be a fraction or thousands; write {digits}0 for the one "
            f"or {digits.replace(mark, '')} for the other"
        )
