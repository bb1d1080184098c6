"""The straight line that stands in for a submitted tree when there is only a table."""

from dataclasses import replace

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, batch_of, number
from permprune_core.backend.steps import Backend
from permprune_core.fitting.goals import sample_of
from permprune_core.fitting.refit import refit
from permprune_core.searching.building import screened
from permprune_core.searching.products import call
from permprune_core.searching.tuning import MOST_VARIABLES
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.losses import CLASS_LOSSES, LOSSES, SQUARED_LOSSES, Metric
from permprune_core.trees.operators import CONSTANT, VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree

_ROWS, _STEPS = 4096, 20
_LEAST_DIGITS, _ROUNDING = 3, 0.02  # it may move the outputs by this share of their error


def straight_line(backend: Backend, table: Table, loss: Metric, seed: int) -> Tree:
    """Returns the best line under the loss, in the columns that pass screening.

    Where it must keep the targets' sign, it is a line for the logarithm.
    """
    table = sample_of(table.without_weightless_rows(), _ROWS, seed)[0]
    assert table.y is not None
    columns, is_negative = screened(table, MOST_VARIABLES), table.y[0] < 0
    link, given, y = LOSSES[loss].link, table, table.y
    if link == "root":  # an empty bin has no logarithm
        units = np.square(LOSSES[loss].error_unit(y))
        table = replace(table, y=np.log(units), weight=table.unit_weights() * units)
    else:
        table = replace(table, y=LOSSES[loss].on_link(y))
    design = np.column_stack([np.ones(len(table)), table.X[:, columns]])
    coefficients = _least_squares(design, table) * (loss not in CLASS_LOSSES)
    if loss not in SQUARED_LOSSES or link == "root":
        start = _line(coefficients, columns, "add")
        batch = batch_of([call("exp", start) if link == "root" else start], [0], Batch.pack([]))
        nodes = refit(backend, given, loss, batch, _STEPS).nodes
        coefficients = nodes["value"][nodes["op"] == CONSTANT]

    line = _line(_shortened(coefficients, design, table), columns, "sub")
    if link in ("log", "root"):
        line = call("neg", call("exp", line)) if is_negative else call("exp", line)
    return batch_of([line], [0], Batch.pack([])).tree_at(0)


def _least_squares(design: Floats, table: Table) -> Floats:
    """Solves in centred and scaled columns, so that no unit looks like rounding."""
    means, spreads = design[:, 1:].mean(axis=0), np.ptp(design[:, 1:], axis=0)
    scaled = np.column_stack([design[:, 0], (design[:, 1:] - means) / spreads])
    weights = np.sqrt(table.unit_weights())
    fitted = np.linalg.lstsq(scaled * weights[:, None], table.y * weights)[0]
    return np.append(fitted[0] - fitted[1:] / spreads @ means, fitted[1:] / spreads)


@np.errstate(all="ignore")
def _shortened(coefficients: Floats, design: Floats, table: Table) -> Floats:
    """Drops the digits that the line does not need, as on few rows it is the result."""
    weights = np.sqrt(table.unit_weights())
    error = np.linalg.norm((design @ coefficients - np.asarray(table.y)) * weights)
    for digits in range(_LEAST_DIGITS, 15):
        short = np.array([float(f"{each:.{digits}g}") for each in coefficients])
        if np.linalg.norm(design @ (short - coefficients) * weights) <= _ROUNDING * error:
            break
    return short


def _line(coefficients: Floats, columns: Ints, if_negative: str) -> Expression:
    """Returns the line, in which a term with a negative slope is joined by `if_negative`."""
    line = number(float(coefficients[0]))
    for column, slope in zip(columns.tolist(), coefficients[1:].tolist(), strict=True):
        join = if_negative if slope < 0 else "add"
        factor = number(-slope if join == "sub" else slope)
        line = call(join, line, call("mul", factor, Expression(Head(VARIABLE, column=column))))
    return line
