"""Rows that are commented out with `#` or `%`."""

import re

from permprune_files.pattern import pattern_of
from permprune_files.rows import Row

SIGNS = ("#", "%")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]+[!?])")


def is_comment(cells: list[str]) -> bool:
    """Tells whether a row starts with a comment sign. `#DIV/0!` is a spoilt number instead."""
    return cells[0].startswith(SIGNS) and not _SPREADSHEET_ERROR.fullmatch(cells[0])


def without_comments(rows: list[Row]) -> list[Row]:
    """Leaves out the comments, unless the sign belongs to the rows' names, such as `#12`."""
    comments = [row for row in rows if is_comment(row[1])]
    if len(comments) in (0, len(rows)):
        return rows
    others = [row for row in rows if not is_comment(row[1])]
    signed, plain = pattern_of(comments), pattern_of(others)
    are_names = (
        signed.weight > plain.weight
        and not plain.starts_with_figure
        and (signed.width == plain.width or not (plain.weight or plain.figures))
    )
    return rows if are_names else others
