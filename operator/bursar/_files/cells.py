"""Other people's text, in a CSV file that a spreadsheet will open."""

import re

from bursar._files.terminal import without_controls

# Where semicolons are the custom, a spreadsheet starts a new cell after each, even in a file of commas.
_BEFORE_A_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-+=@])')


def as_text(cell: str) -> str:
    """Puts an apostrophe wherever a spreadsheet would see a formula begin."""
    return _BEFORE_A_FORMULA.sub("'", without_controls(cell))
