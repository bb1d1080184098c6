"""Sums and losses over rows, rounded as the kernels round them, and the submitted trees' own."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.steps import (
    ALLOWANCE_CAP,
    BLOCK_ROWS,
    EPSILON,
    ERROR_TOLERANCE,
    LANES,
    LEAST_SPREAD_TOLERANCE,
    RELATIVE_TOLERANCE,
    Baseline,
    Outputs,
    Rows,
)
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.losses import (
    CLASS_LOSSES,
    LOSSES,
    SPREAD_TOLERANCE,
    SQUARED_LOSSES,
    Metric,
    drift_loss,
    loss_between,
)
from permprune_core.trees.options import Options
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table

# Overflow and NaN are ordinary outcomes of a GP tree.
quietly = np.errstate(all="ignore")


@quietly
def sums(matrix: Floats) -> Floats:
    """Sums each vector in the order that `LANES` describes, as `np.sum` promises none."""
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
    """Averages by weights whose mean is 1. A row without weight plays no part, even if NaN."""
    return sums(np.where(weight > 0, matrix * weight, 0.0)) / len(weight)


def finite_medians(matrix: Floats) -> Floats:
    """Returns the median of each vector's finite cells, or 0 if it has none."""
    finite = np.isfinite(matrix)
    ordered = np.sort(np.where(finite, matrix, np.inf), axis=1)
    counts, each = finite.sum(axis=1), np.arange(len(matrix))
    middle = 0.5 * ordered[each, (counts - 1) // 2] + 0.5 * ordered[each, counts // 2]
    return np.where(counts > 0, middle, 0.0)


@dataclass(frozen=True)
class Vectors:
    columns: Floats  # with the probes after the rows
    target: Floats
    weight: Floats


def load(table: Table, probes: Table | None = None) -> Rows:
    X = table.X if probes is None else np.vstack([table.X, probes.X])
    target = np.zeros(len(table)) if table.y is None else table.y
    data = Vectors(np.ascontiguousarray(X.T), target, table.unit_weights())
    return Rows(table, len(X) - len(table), data)


def load_outputs(rows: Rows, matrix: Floats) -> Floats:
    return matrix


def predictions(rows: Rows, outputs: Outputs) -> Floats:
    return outputs.matrix[outputs.places, : rows.count]


def mean_losses(rows: Rows, outputs: Outputs, loss: Metric) -> Floats:
    losses = loss_between(predictions(rows, outputs), rows.stored.target, loss)
    checkpoint()
    return weighted_means(losses, rows.stored.weight)


def residual_sums(rows: Rows, outputs: Outputs, loss: Metric) -> Floats:
    values, data = predictions(rows, outputs), rows.stored
    checkpoint()
    with np.errstate(all="ignore"):
        roots = np.sqrt(loss_between(values, data.target, loss) * data.weight)
        residuals = np.where(values < data.target, -roots, roots)
        steps = np.diff(residuals, append=residuals[:, -1:])
        return np.column_stack([sums(each) for each in (residuals, residuals**2, steps**2)])


def matching(a: Floats, b: Floats) -> Bools:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def _tolerances(outputs: Floats, on_rows: Floats, losses: Floats, loss: Metric) -> Floats:
    """Returns how far each output may move and still be identical."""
    centre = finite_medians(on_rows)
    spread = finite_medians(np.abs(on_rows - centre[:, None]))
    at_centre = SPREAD_TOLERANCE * spread + RELATIVE_TOLERANCE * np.abs(centre)
    if (row := LOSSES[loss]).power and row.link == "linear":
        error = np.sqrt(finite_medians(losses)) if row.power == 2 else finite_medians(losses)
        rounding = LEAST_SPREAD_TOLERANCE * spread + EPSILON * np.abs(centre)
        at_centre = np.fmin(at_centre, np.fmax(ERROR_TOLERANCE * error, rounding))
    away = np.abs(outputs - centre[:, None])
    tolerance = at_centre[:, None] + RELATIVE_TOLERANCE * np.where(np.isfinite(away), away, 0.0)
    if row.own_tolerance:
        return np.fmin(tolerance, row.own_tolerance * np.abs(outputs))
    return tolerance


class Submitted:
    """Each array has an entry for each submitted tree."""

    @quietly
    def __init__(self, rows: Rows, outputs: Floats, options: Options) -> None:
        data, on_rows, loss = rows.stored, outputs[:, : rows.count], options.loss
        self.outputs, self.loss = outputs, loss
        self.losses = loss_between(on_rows, data.target, loss)

        self.tolerance = _tolerances(outputs, on_rows, self.losses, loss)

        is_capped = loss in SQUARED_LOSSES
        cap = ALLOWANCE_CAP * finite_medians(self.losses)[:, None] if is_capped else np.inf
        self.allowance = options.margin * np.abs(np.minimum(self.losses, cap))
        if options.margin == 0:
            self.allowance[:] = 0.0  # even where a loss is not finite

        self.drift_slack = weighted_means(self.allowance, data.weight)
        if loss in CLASS_LOSSES:
            errors = loss_between(on_rows, data.target, drift_loss(loss))
            self.drift_slack = options.margin * weighted_means(errors, data.weight)

    @quietly
    def alike(self, a: Floats, b: Floats, ids: Ints) -> Bools:
        """Compares outputs cell by cell, on as many of the first rows as are given."""
        return matching(a, b) | (np.abs(a - b) <= self.tolerance[ids, : a.shape[1]])

    @quietly
    def drifts(self, outputs: Floats, ids: Ints, cells: slice, weight: Floats | float) -> Floats:
        """Returns the mean loss against the submitted tree's finite outputs in those cells."""
        original = self.outputs[ids, cells]
        counted = np.isfinite(original)
        loss = drift_loss(self.loss)
        gaps = np.where(np.isfinite(outputs), loss_between(outputs, original, loss), np.inf)
        return sums(np.where(counted, gaps * weight, 0.0)) / np.maximum(counted.sum(axis=1), 1)


def baseline(rows: Rows, submitted: Outputs, options: Options) -> Baseline:
    stored = Submitted(rows, submitted.matrix[submitted.places], options)
    checkpoint()
    return Baseline(rows, weighted_means(stored.losses, rows.stored.weight), stored)
