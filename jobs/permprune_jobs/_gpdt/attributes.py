"""Makes each usable column into the one split that a tree may make on it."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from permprune import RequestError
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import Cells, Label, canonical, plain_label
from permprune_core.trees.table import Table
from permprune_jobs._gpdt.fitness import bits
from permprune_jobs._gpdt.trees import Split

MOST_CATEGORIES = 50
OTHER = "other"  # the branch for missing cells and rare categories

_ROWS_TO_TELL_IDENTIFIERS = 10
_SUSPICIOUS_REPEATS = 5  # so many were to be expected of a measurement, and none was seen
_IDENTIFIER_NAME = re.compile(r"(?i:(\b|_)(id|uid|key|index)(\b|_))|[a-z](Id|ID)$")


def splits_for(
    table: Table, classes: Ints, keep: Collection[str | int], categorical: Collection[str | int]
) -> tuple[list[Split], dict[str, str]]:
    """Returns the splits, and for each column that has none the reason."""
    weight = np.ones(len(table)) if table.weight is None else table.weight
    names: Sequence[str | int] = table.names or range(table.X.shape[1])
    for field, given in (("keep", keep), ("categorical", categorical)):
        for name in (name for name in given if name not in names):
            raise RequestError(f"{field}: there is no column {quoted(name)}")
    splits, left_out = [], {}
    for column, name in enumerate(names):
        if name not in (*keep, *categorical) and _is_identifier(table, column):
            left_out[str(name)] = "identifiers"
        elif split := (
            _by_category(table.cells(column))
            if column in table.text or name in categorical
            else _by_cuts(table.X[:, column], classes, weight)
        ):
            splits.append({"split": name, **split})
        else:
            left_out[str(name)] = "one value"
    return splits, left_out


def _is_identifier(table: Table, column: int) -> bool:
    if column in table.text:
        cells = [cell for cell in table.text[column].tolist() if cell is not None]
        distinct = len(set(cells))
        return distinct > 2 and (
            distinct == len(cells) or distinct > max(len(cells) / 2, _ROWS_TO_TELL_IDENTIFIERS)
        )
    values = table.X[np.isfinite(table.X[:, column]), column]
    if len(values) < 3 or len(np.unique(values)) < len(values) or (values % 1).any():
        return False
    if table.names and _IDENTIFIER_NAME.search(table.names[column]):
        return True
    expected_repeats = len(values) ** 2 / 2 / (float(values.max()) - float(values.min()) + 1)
    counts_up = len(values) >= _ROWS_TO_TELL_IDENTIFIERS and (values[1:] > values[:-1]).all()
    return bool(counts_up) or expected_repeats >= _SUSPICIOUS_REPEATS


def _by_cuts(values: Floats, classes: Ints, weight: Floats) -> Split | None:
    finite, absent = np.isfinite(values), np.isnan(values)
    if not (cuts := cuts_for(values[finite], classes[finite], weight[finite])):
        return None
    counts = np.zeros((len(cuts) + 1, classes.max() + 1))
    np.add.at(counts, (np.searchsorted(cuts, values[~absent]), classes[~absent]), weight[~absent])
    if not absent.any():
        return {"cuts": cuts, "missing": int(counts.sum(axis=1).argmax())}
    of_absent: Any = np.bincount(classes[absent], weight[absent], counts.shape[1])
    return {"cuts": cuts, "missing": int((bits(counts + of_absent) - bits(counts)).argmin())}


def _by_category(cells: Cells | Floats) -> Split | None:
    spellings: dict[str | float, Label] = {}
    uses: Counter[str | float] = Counter()
    for cell, count in Counter(cells.tolist()).items():
        if isinstance(cell, str) or (cell is not None and math.isfinite(cell)):
            spellings.setdefault(canonical(cell), plain_label(cell))
            uses[canonical(cell)] += count
    ranked = sorted(uses, key=lambda key: (-uses[key], str(key)))
    keys = sorted(ranked[:MOST_CATEGORIES], key=str)
    usual = next(iter(ranked), OTHER)
    if sum(uses[key] for key in keys) < len(cells):
        keys, usual = [*(key for key in keys if key != OTHER), OTHER], OTHER
    if len(keys) < 2:
        return None
    return {"categories": [spellings.get(key, key) for key in keys], "missing": keys.index(usual)}


def cuts_for(values: Floats, classes: Ints, weight: Floats | float = 1.0) -> list[float]:
    """Cuts by Fayyad and Irani's rule, or else in half, as the column may matter beside another."""
    distinct, position = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return []
    counts = np.zeros((len(distinct), classes.max() + 1))
    np.add.at(counts, (position, classes), weight)
    starts, pending = [], [(0, len(distinct))]
    while pending:
        first, stop = pending.pop()
        if taken := _paying_cut(counts[first:stop]):
            starts.append(first + taken)
            pending += [(first, first + taken), (first + taken, stop)]
    if not starts:
        below = counts.sum(axis=1).cumsum()[:-1]
        starts = [int(np.abs(below - counts.sum() / 2).argmin()) + 1]
    return [_between(float(distinct[at - 1]), float(distinct[at])) for at in sorted(starts)]


def _paying_cut(counts: Floats) -> int:
    """Counts the distinct values below the best cut, or returns 0 if it does not pay."""
    if len(counts) < 2:
        return 0
    whole, left = counts.sum(axis=0), counts.cumsum(axis=0)[:-1]
    right = counts[::-1].cumsum(axis=0)[-2::-1]  # a difference of weights might not be exactly 0
    remaining = bits(left) + bits(right)
    best = int(remaining.argmin())

    def labelling(part: Floats) -> float:
        return float(np.count_nonzero(part) * bits(part) / part.sum())

    price = math.log2(max(whole.sum() - 1, 1)) + math.log2(3 ** int(np.count_nonzero(whole)) - 2)
    price += labelling(left[best]) + labelling(right[best]) - labelling(whole)
    return best + 1 if bits(whole) - remaining[best] > price else 0


def _between(low: float, high: float) -> float:
    """Returns a short number near the middle, so that the rules read well."""
    middle, slack = low / 2 + high / 2, (high / 2 - low / 2) / 10
    for digits in range(1, 18):
        if low <= (cut := float(f"{middle:.{digits}g}")) < high and abs(cut - middle) <= slack:
            return cut
    return low
