"""Finds the rows that one table repeats from another."""

import math

import numpy as np

from permprune_core.trees.arrays import Bools, Words, even_tiles
from permprune_core.trees.splitmix import mix
from permprune_core.trees.table import Table

# So many repeats, and so many standard deviations more than chance would give, are no accident.
_FEWEST_REPEATS, _DEVIATIONS = 3, 5
_CELLS_AT_A_TIME = 2**16


def repeated_rows(table: Table, other: Table) -> Bools:
    """Marks the rows that are also in `other`, with their targets, unless chance explains that."""
    own, others = _digests(table), _digests(other)
    is_repeated = np.isin(own, others)
    if not is_repeated.any():
        return is_repeated
    small, large = sorted((own, others), key=len)
    if any(np.array_equal(small, end) for end in (large[: len(small)], large[-len(small) :])):
        return is_repeated
    by_chance = len(small) * _chance_of_a_repeat(other if large is others else table, large)
    excess = np.isin(small, large).sum() - by_chance
    return is_repeated & (excess >= _FEWEST_REPEATS + _DEVIATIONS * math.sqrt(by_chance))


def are_the_same(table: Table, other: Table) -> bool:
    """Returns whether the tables have the same rows and targets, in any order."""
    if len(table) != len(other) or table.y is None or other.y is None:
        return False
    return np.array_equal(np.sort(_digests(table)), np.sort(_digests(other)))


def shared_groups(table: Table, other: Table) -> int:
    if table.groups is None or other.groups is None:
        return 0
    return len(set(table.groups.tolist()) & set(other.groups.tolist()))


def _chance_of_a_repeat(table: Table, digests: Words) -> float:
    """Returns the chance that a new row is one of these, as it may be if columns have few values.

    That is about as likely as that one of them has a twin, as Good and Turing found. A few rows may
    have no twins by luck, so it is at least what independent columns would give.
    """
    rows = len(table)
    with_twins = 1 - float(np.sum(np.unique(digests, return_counts=True)[1] == 1)) / rows
    if_independent = float(rows)
    for column in (*table.X.T, np.asarray(table.y)):
        uses = np.unique(column, return_counts=True)[1]
        if_independent *= float(uses @ (uses - 1)) / max(1, rows * (rows - 1))
    return max(with_twins, 1 - math.exp(-if_independent))


def _digests(table: Table) -> Words:
    assert table.y is not None
    keys = mix(np.arange(table.X.shape[1] + 1, dtype=np.uint64) + np.uint64(1))
    digests = np.empty(len(table), dtype=np.uint64)
    for rows in even_tiles(len(table), _CELLS_AT_A_TIME // len(keys)):
        cells = np.column_stack([table.X[rows], table.y[rows]])
        cells = np.where(np.isnan(cells), np.nan, cells + 0.0)  # one NaN, and one zero
        digests[rows] = mix(mix(cells.view(np.uint64)) + keys).sum(axis=1)
    return digests
