"""Every row of the operator table agrees with itself."""

import numpy as np
import pytest

from permprune_core.trees.operators import FUNCTIONS, PARAMETERS
from tests.engine.calls import NUMPY, predict, table

STEP = 1e-5


def operands_for(name):
    values = np.random.default_rng(0).uniform(-2.5, 2.5, (len(PARAMETERS), 400))
    if name in ("if_then_else", "piecewise"):
        values[FUNCTIONS[name].arity % 3 // 2, ::2] = 0  # the condition
    return dict(zip(PARAMETERS, values, strict=True))


def value_at(name, operands, operand, step):
    call = f"{name}({', '.join(PARAMETERS[: FUNCTIONS[name].arity])})"
    return predict(NUMPY, call, table(**operands | {operand: operands[operand] + step}))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_partial_derivatives_are_the_slopes(name):
    operator, operands = FUNCTIONS[name], operands_for(name)
    formulas = operator.partials.split(";")
    for operand, formula in zip(PARAMETERS[: operator.arity], formulas, strict=True):
        below, at, above = (value_at(name, operands, operand, s) for s in (-STEP, 0, STEP))
        smooth = np.abs(above - 2 * at + below) < 1e-7
        assert smooth.sum() > 50
        ours = predict(NUMPY, formula, table(**operands))
        slopes = (above - below) / (2 * STEP)
        np.testing.assert_allclose(ours[smooth], slopes[smooth], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if FUNCTIONS[name].affine_in])
def test_an_affine_operator_follows_its_slope_however_far(name):
    operator, operands = FUNCTIONS[name], operands_for(name)
    for operand in operator.affine_in:
        formula = operator.partials.split(";")[PARAMETERS.index(operand)]
        rise = value_at(name, operands, operand, -7) - value_at(name, operands, operand, 0)
        np.testing.assert_allclose(rise, -7 * predict(NUMPY, formula, table(**operands)))
