"""Finds the rows at the foot of a table that sum it up, and so are not data."""

import math
import re

from permprune_files import numbers
from permprune_files.delimited import Row

_TOTAL = re.compile(r"(?i)((grand|sub)[ -]?)?(total[es]?|sum|summe|somme|gesamt\w*)\W*")
_MEAN = re.compile(r"(?i)(mean|average|avg|mittelwert|moyenne)\W*")
_MOST_AT_THE_FOOT = 4
_ROWS_TO_TELL, _MOST_ROWS_ADDED = 5, 20_000


def summary_rows(body: list[Row]) -> int:
    """How many there are."""
    for count in range(min(_MOST_AT_THE_FOOT, len(body) - 1), 0, -1):
        if all(_sums_up(cells, body[:-count]) for _, cells in body[-count:]):
            return count
    return 0


def _sums_up(cells: list[str], above: list[Row]) -> bool:
    words = [(at, cell) for at, cell in enumerate(cells) if cell and not numbers.is_number(cell)]
    at, label = words[0] if words else (0, "")
    if label and any(own[at : at + 1] == [label] for _, own in above):
        return False  # it is a category
    if _TOTAL.fullmatch(label):
        return True
    figures = [at for at, cell in enumerate(cells) if numbers.is_number(cell)]
    is_mean = bool(_MEAN.fullmatch(label))
    if len(above) > _MOST_ROWS_ADDED or len(figures) < (1 if is_mean else 2):
        return False
    return all(
        _matches(cells[at], [own[at] for _, own in above if at < len(own)], is_mean)
        for at in figures
    )


def _matches(cell: str, column: list[str], is_mean: bool) -> bool:
    values = [numbers.roughly(each) for each in column if numbers.is_number(each)]
    if sum(map(bool, values)) < _ROWS_TO_TELL:
        return False
    total = sum(values) / (len(values) if is_mean else 1)
    slack = 0.05 * max(map(abs, values)) if is_mean else 0
    return math.isclose(numbers.roughly(cell), total, rel_tol=1e-3, abs_tol=slack)
