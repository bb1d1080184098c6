"""Probe rows: inputs without targets, on which an edit must also behave."""

from functools import lru_cache

import numpy as np

from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.splitmix import Stream, random_words, stream_key
from permprune_core.trees.table import Table

PROBE_ROWS = 256
WIDENING = 0.25  # of a column's range, on each side


def make_probes(table: Table, seed: int, widening: float = WIDENING, steps: bool = True) -> Table:
    """Draws each column on its own: half from its observed values, and half from around them.

    With `steps`, a column of whole numbers is sure to take those just past its range.
    """
    width, half = table.X.shape[1], PROBE_ROWS // 2
    words = random_words(stream_key(seed, Stream.PROBES), table.column_numbers, PROBE_ROWS)
    uniform = (words >> np.uint64(11)) * 2.0**-53
    probes = np.empty((PROBE_ROWS, width))
    for column, (observed, draws) in enumerate(zip(table.X.T, uniform, strict=True)):
        probes[:half, column] = observed[(draws[:half] * len(observed)).astype(np.int64)]
        with np.errstate(over="ignore", invalid="ignore"):
            finite = observed[np.isfinite(observed)]
            probes[half:, column] = _around(finite, draws[half:], widening, steps)
    return Table(probes)


def dense_rows(table: Table, columns: Ints, count: int, seed: int) -> Floats:
    """Returns rows that take one value in each of `count` equal parts of those columns' ranges."""
    rows = np.empty((count, len(columns)), order="F")
    for at, column in enumerate(columns.tolist()):
        observed = table.X[:, column]
        shares = _shuffled_shares(seed, int(table.column_numbers[column]), count)
        with np.errstate(over="ignore", invalid="ignore"):
            rows[:, at] = _around(observed[np.isfinite(observed)], shares, 0, steps=False)
    return rows


@lru_cache(256)
def _shuffled_shares(seed: int, column_number: int, count: int) -> Floats:
    [words] = random_words(stream_key(seed, Stream.DENSE), np.array([column_number]), count)
    return (words.argsort() + 0.5) / count


def steps_past(finite: Floats) -> Floats:
    """Returns the whole numbers next to a column's range, or none if it has other numbers.

    A flag has no third value, and a count none below 0.
    """
    if not len(finite) or (finite != np.rint(finite)).any():
        return finite[:0]
    low, high = finite.min(), finite.max()
    is_flag = ((finite == low) | (finite == high)).all()
    return finite[:0] if is_flag else np.array([low - 1 if low else 0, high + 1])


def _around(finite: Floats, draws: Floats, widening: float, steps: bool) -> Floats:
    if not len(finite):
        return np.full_like(draws, np.nan)
    low, high = float(finite.min()), float(finite.max())
    if low == high:  # the column may be a flag that these rows never raise
        return low + (np.floor(3 * draws) - 1) * max(1.0, abs(low))
    whole = bool((finite == np.rint(finite)).all())
    if whole and ((finite == low) | (finite == high)).all():
        lower_half = np.argsort(np.argsort(draws, kind="stable")) < len(draws) // 2
        return np.where(lower_half, low, high)
    share = (1 + 2 * widening) * draws - widening
    values = low * (1 - share) + high * share
    if whole and steps:  # in place of middling values, which the observed half has too
        middling = np.argsort(draws, kind="stable")[len(draws) // 2 :][:4]
        values[middling] = steps_past(finite).repeat(2)
    return np.rint(values) if whole else values
