"""The straight line that stands in for a submitted tree when there is only a table."""

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, batch_of, number
from permprune_core.backend.steps import Backend
from permprune_core.fitting.goals import sample_of
from permprune_core.fitting.refit import refitted
from permprune_core.searching.products import call
from permprune_core.searching.screening import screened
from permprune_core.searching.tuning import MOST_VARIABLES
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.options import CLASS_LOSSES, Metric
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree
from permprune_core.trees.work import Work

_ROWS, _STEPS = 4096, 20


def straight_line(backend: Backend, table: Table, loss: Metric, seed: int) -> Work[Tree]:
    """The best under the loss, in the columns that pass screening."""
    table = sample_of(table.without_weightless_rows(), _ROWS, seed)[0]
    columns = screened(table, MOST_VARIABLES)
    X, weights = table.X[:, columns], np.sqrt(table.unit_weights())
    means, spreads = X.mean(axis=0), np.ptp(X, axis=0)
    design = np.column_stack([np.ones(len(X)), (X - means) / spreads]) * weights[:, None]
    fitted = np.linalg.lstsq(design, table.y * weights)[0] * (loss not in CLASS_LOSSES)
    slopes = fitted[1:] / spreads

    line = number(float(fitted[0] - slopes @ means))
    for column, slope in zip(columns.tolist(), slopes.tolist(), strict=True):
        line = call(
            "add", line, call("mul", number(slope), Expression(Head(VARIABLE, column=column)))
        )
    batch = batch_of([line], [0], Batch.pack([]))
    if loss != "squared":
        batch = yield from refitted(backend, table, loss, batch, _STEPS)
    return batch.tree_at(0)
