"""Where to cut a numeric column, by Fayyad and Irani's description-length rule."""

import math

import numpy as np

from permprune_core.trees.arrays import Floats, Ints
from permprune_jobs._gpdt.fitness import bits


def cuts_for(values: Floats, classes: Ints, weight: Floats | float = 1.0) -> list[float]:
    """A column with no cut that pays is halved, as it may still matter beside another."""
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
    """How many of these distinct values lie below the best cut, or 0 if it does not pay."""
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
    """A short number near the middle, so that the rules read well."""
    middle, slack = low / 2 + high / 2, (high / 2 - low / 2) / 10
    for digits in range(1, 18):
        if low <= (cut := float(f"{middle:.{digits}g}")) < high and abs(cut - middle) <= slack:
            return cut
    return low
