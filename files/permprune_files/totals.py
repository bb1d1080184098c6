"""Finds the rows at the foot of a table that sum it up, and so are not data."""

import math
import re

from permprune_files import numbers
from permprune_files.rows import Row

_TOTAL = re.compile(r"(?i)((grand|sub)[ -]?)?(total[es]?|sum|summe|somme|gesamt\w*)\W*")
_MEAN = re.compile(r"(?i)(mean|average|avg|mittelwert|moyenne)\W*")
_STATISTIC = re.compile(
    r"(?i)(min|max)(imum)?|median|s\.?d|st(an)?d(ard)?\W*(dev|err)?\w*|sem?|variance|%? ?(cv|rsd)"
    r"|count|n|range|highest|lowest|peak|slope|intercept|r\^?[2²]|area|rms|result|end|eof"
)
_MOST_AT_THE_FOOT = 8
_ROWS_TO_TELL, _MOST_ROWS_ADDED = 5, 20_000


def names_a_result(label: str) -> bool:
    """Tells whether a label has a word such as `Total`, `Max` or `Slope` in it."""
    words = [label, *re.findall(r"\w+", label)]
    return any(kind.fullmatch(word) for kind in (_TOTAL, _MEAN, _STATISTIC) for word in words)


def summary_rows(body: list[Row]) -> int:
    """Counts the last rows that are totals or means, and other statistics that come with them."""
    for count in range(min(_MOST_AT_THE_FOOT, len(body) - 1), 0, -1):
        foot = [cells for _, cells in body[-count:]]
        sums = [cells for cells in foot if not _STATISTIC.fullmatch(cells[0].rstrip(".:"))]
        if sums and all(_sums_up(cells, body[:-count]) for cells in sums):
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
