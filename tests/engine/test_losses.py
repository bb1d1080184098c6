"""Each row of the table of losses, against SciPy and on every back end."""

from typing import get_args

import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar

from benchmarks.corpus import notation_for
from permprune_core.fitting.refit import refit
from permprune_core.trees.losses import CLASS_LOSSES, Loss, fitting_loss, loss_between
from permprune_core.trees.table import best_constant_loss
from permprune_core.trees.tree import Batch
from tests.engine.calls import evaluate, table

pytestmark = pytest.mark.parametrize("loss", get_args(Loss))
X, WEIGHT, NOISE = np.random.default_rng(0).uniform(0.5, 2, (3, 41))


def rows_for(loss):
    y = (X + NOISE > 2.3) if loss in CLASS_LOSSES else 1 + 2 * X * NOISE
    return table(x=X, y=y, weight=WEIGHT)


def mean_loss(outputs, rows, loss):
    return np.average(loss_between(outputs + 0 * X, rows.y, loss), weights=WEIGHT)


def test_a_back_end_computes_the_loss_that_the_table_defines(backend, loss):
    rows = rows_for(loss)
    [result] = evaluate(backend, ["3 * x - 1.4"], rows, loss=loss)
    assert result["loss"] == pytest.approx(mean_loss(3 * X - 1.4, rows, loss), rel=1e-12)


def test_the_best_constant_is_the_one_that_scipy_finds(loss):
    rows = rows_for(loss)
    found = minimize_scalar(mean_loss, bounds=(0.01, 9), args=(rows, loss))
    assert best_constant_loss(rows, loss) == pytest.approx(found.fun, rel=1e-5)


def test_the_working_values_lead_to_the_least_loss(backend, loss):
    rows, smooth = rows_for(loss), fitting_loss(loss)
    start = Batch.pack([notation_for("infix", rows).read("1.5 * x + 0.5").nodes])
    slope, offset = refit(backend, rows, loss, start, 200).nodes["value"][[0, 3]]
    best = minimize(
        lambda c: mean_loss(c[0] * X + c[1], rows, smooth), [2, 1], method="Nelder-Mead"
    )
    share = 1e-3 if loss == "absolute" else 1e-7  # its kink is rounded off
    assert mean_loss(slope * X + offset, rows, smooth) == pytest.approx(best.fun, rel=share)
