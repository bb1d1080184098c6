"""Array types, and index arithmetic on runs of equal keys."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Words = NDArray[np.uint64]
Bools = NDArray[np.bool_]
Records = NDArray[Any]


def offsets_of(lengths: NDArray[Any]) -> Ints:
    """Returns where each of several joined pieces starts, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.add.accumulate(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


def run_starts(keys: NDArray[Any]) -> Bools:
    """Marks the first of each run of equal keys."""
    starts = np.ones(len(keys), dtype=np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts


def run_offsets(keys: NDArray[Any]) -> Ints:
    return np.append(np.flatnonzero(run_starts(keys)), len(keys))


def runs(keys: NDArray[Any]) -> Iterator[slice]:
    return (slice(first, stop) for first, stop in pairwise(run_offsets(keys).tolist()))


def joined_ranges(firsts: Ints, lengths: Ints) -> Ints:
    """Returns `arange(first, first + length)` for each pair, end to end."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], lengths)


def stable_order(keys: NDArray[Any]) -> Ints:
    """Returns the stable order of keys from 0 up. NumPy sorts narrow integers by radix."""
    narrow = np.min_scalar_type(int(keys.max(initial=0)))
    return np.argsort(keys.astype(narrow), kind="stable")


def even_tiles(count: int, length: int) -> Iterator[slice]:
    length = max(1, length)
    return (slice(first, min(first + length, count)) for first in range(0, count, length))


def costed_tiles(costs: Ints, budget: int) -> Iterator[slice]:
    """Yields consecutive slices that each cost at most `budget`, or hold a single item."""
    offsets = offsets_of(costs)
    first = 0
    while first < len(costs):
        fits = int(np.searchsorted(offsets, offsets[first] + budget, side="right")) - 1
        stop = max(first + 1, fits)
        yield slice(first, stop)
        first = stop


def are_covered(firsts: Ints, stops: Ints, length: int) -> Bools:
    """Returns whether each index lies in any of the ranges from a first to its stop."""
    opened = np.bincount(firsts, minlength=length + 1) - np.bincount(stops, minlength=length + 1)
    return np.cumsum(opened[:-1]) > 0


def finite_lists(numbers: Floats) -> list[Any]:
    """Returns the numbers as lists, with None for whatever JSON cannot hold."""
    finite = np.isfinite(numbers)
    cells = numbers if finite.all() else np.where(finite, numbers, np.array(None))
    listed: list[Any] = cells.tolist()
    return listed
