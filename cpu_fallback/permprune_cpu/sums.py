"""Sums and medians along the last axis, rounded as the kernels round them."""

import numpy as np

from permprune_core.backend.steps import BLOCK_ROWS, LANES
from permprune_core.trees.arrays import Floats

# Overflow and NaN are ordinary outcomes of a GP tree.
quietly = np.errstate(all="ignore")


@quietly
def sums(matrix: Floats) -> Floats:
    """In the one shape that `LANES` describes. `np.sum` promises no order."""
    totals = np.zeros(len(matrix))
    for first in range(0, matrix.shape[1], BLOCK_ROWS):
        block, lanes = matrix[:, first : first + BLOCK_ROWS], np.zeros((len(matrix), LANES))
        for row in range(0, block.shape[1], LANES):
            cells = block[:, row : row + LANES]
            lanes[:, : cells.shape[1]] += cells
        totals += halved(lanes)
    return totals


def halved(lanes: Floats) -> Floats:
    while (half := lanes.shape[1] // 2) > 0:
        lanes = lanes[:, :half] + lanes[:, half:]
    return lanes[:, 0]


@quietly
def weighted_means(matrix: Floats, weight: Floats) -> Floats:
    """The weights have a mean of 1. A row without weight plays no part, even if it is NaN."""
    return sums(np.where(weight > 0, matrix * weight, 0.0)) / len(weight)


def finite_medians(matrix: Floats) -> Floats:
    """The median of each vector's finite cells, or 0 if it has none."""
    finite = np.isfinite(matrix)
    ordered = np.sort(np.where(finite, matrix, np.inf), axis=1)
    counts, each = finite.sum(axis=1), np.arange(len(matrix))
    middle = 0.5 * ordered[each, (counts - 1) // 2] + 0.5 * ordered[each, counts // 2]
    return np.where(counts > 0, middle, 0.0)
