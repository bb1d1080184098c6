"""`expm1` keeps its digits near 0, where `exp(x) - 1` has none, and its range far from it."""

import math

import numpy as np
import pytest
import sympy

import permprune
from tests.engine.calls import predict, table
from tests.product.browsing import needs
from tests.product.spreadsheets import in_gnumeric

POINTS = [1e-20, -3e-17, 1e-9, -1e-5, 0.0, 0.5, -2.0, 700.0, -2000.0]
EXACT = pytest.approx([math.expm1(x) for x in POINTS], rel=1e-14, abs=0)


def unpruned(*outputs):
    options = {"dialect": "infix", "columns": ["x"], "outputs": list(outputs)}
    return permprune.prune("np.expm1(x)", [[1]], [0], **options)[0]


def test_every_back_end_keeps_the_digits(backend):
    assert predict(backend, "expm1(x)", table(x=POINTS)).tolist() == EXACT


def test_sympy_keeps_the_digits():
    result, x = unpruned("sympy"), sympy.Symbol("x")
    for expression in (result.to_sympy(), sympy.sympify(result.outputs["sympy"])):
        assert [float(expression.subs(x, point)) for point in POINTS] == EXACT
        assert sympy.lambdify(x, expression)(np.array(POINTS)).tolist() == EXACT


@needs("ssconvert")
def test_a_spreadsheet_keeps_the_digits():
    [cells] = in_gnumeric([unpruned("excel").outputs["excel"]], ["x"], [[x] for x in POINTS])
    assert list(map(float, cells)) == EXACT


def test_programs_call_their_languages_own_function():
    outputs = unpruned("python", "c", "infix").outputs
    assert "np.expm1(x0)" in outputs["python"] and "expm1(x0)" in outputs["c"]
    assert outputs["infix"] == "expm1(x)"


def test_latex_shows_it_as_a_paper_would():
    [result] = permprune.evaluate("2 * expm1(x0)", [[1]], dialect="infix", outputs=["latex"])
    assert result.outputs["latex"] == r"2 \left(\exp\left(x_{0}\right) - 1\right)"


def test_plancks_law_is_fitted():
    x = np.linspace(0.01, 8, 60)
    [result] = permprune.fit("a * x0^3 / expm1(b * x0)", x[:, None], 2 * x**3 / np.expm1(1.3 * x))
    assert {each.name: each.value for each in result.parameters} == pytest.approx(
        {"a": 2, "b": 1.3}
    )
