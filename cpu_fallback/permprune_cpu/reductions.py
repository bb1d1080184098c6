"""Sums and medians along lines, rounded as the kernels round them."""

import numpy as np

from permprune_core.arrays import Floats
from permprune_core.backend import Rows

# From this many lines per row, adding whole rows beats adding along each line.
_LINES_PER_ROW_FOR_ROWWISE = 32


def sums(matrix: Floats) -> Floats:
    """Add each line's cells from first to last. `np.sum` promises no order."""
    lines, width = matrix.shape
    if lines < _LINES_PER_ROW_FOR_ROWWISE * width:
        return np.cumsum(matrix, axis=1)[:, -1].copy()
    totals = matrix[:, 0].copy()
    for row in range(1, width):
        totals += matrix[:, row]
    return totals


def quick_sums(matrix: Floats) -> Floats:
    return np.einsum("ij->i", matrix)


def averages(rows: Rows, matrix: Floats) -> Floats:
    if (rows.weight != 1).any():
        matrix = np.where(rows.weight > 0, matrix * rows.weight, 0.0)
    return sums(matrix) / rows.count


def finite_medians(matrix: Floats) -> Floats:
    """The median of each line's finite cells, or 0 if it has none."""
    finite = np.isfinite(matrix)
    ordered = np.sort(np.where(finite, matrix, np.inf), axis=1)
    counts, lines = finite.sum(axis=1), np.arange(len(matrix))
    middle = 0.5 * ordered[lines, (counts - 1) // 2] + 0.5 * ordered[lines, counts // 2]
    return np.where(counts > 0, middle, 0.0)
