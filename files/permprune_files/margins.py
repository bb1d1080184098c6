"""Finds the settings that some instruments write beside the rows."""

import bisect

from permprune_files import numbers
from permprune_files.comments import is_comment
from permprune_files.rows import Row, filled, filled_width

_ROWS_SAMPLED = 50


def own_columns(rows: list[Row], block: list[Row]) -> range | None:
    """Returns the columns of a block that has settings beside it, or None for any other.

    They are a list of names and values that ends before the rows do and that no header joins to
    them, or they are names in the header whose one value stands among the units.
    """
    width, last = max(len(cells) for _, cells in block[:_ROWS_SAMPLED]), block[-1][1]
    start, stop = last.index(filled(last)[0]), filled_width(last)
    under_header = rows[bisect.bisect(rows, block[0]) : bisect.bisect_left(rows, block[:2][-1])]
    under_header = [row for row in under_header if not is_comment(row[1])]
    has_values = any(numbers.is_number(cell) for _, own in under_header for cell in own[stop:])
    if has_values and not any(any(cells[stop:]) for _, cells in block[1:]):
        return range(stop)
    left = next((at + 1 for at in reversed(range(start)) if _is_list(block, range(at + 1), at)), 0)
    right = next((at for at in range(stop, width) if _is_list(block, range(at, width), at)), width)
    return range(left, right) if right - left < width else None


def _is_list(block: list[Row], columns: range, nearest: int) -> bool:
    """`nearest` is the one of the columns that lies next to the table."""
    head, top = block[0][1], block[:_ROWS_SAMPLED]
    is_header = not any(map(numbers.is_number, head[columns.start : columns.stop]))
    if is_header and any(head[nearest : nearest + 1]):
        return False
    entries = list(filter(None, (filled(cells[columns.start : columns.stop]) for _, cells in top)))
    settings = [own for own in entries if len(own) > 1 and numbers.is_word(own[0])]
    return 2 * len(settings) > len(entries)
