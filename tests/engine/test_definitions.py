"""Operators that are defined by a formula run on every back end, as their bodies would."""

import numpy as np
import pytest

from permprune_core import calls
from permprune_core.calls import refining
from permprune_core.refining.options import RefineOptions
from permprune_core.text.definitions import read_definitions
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.trees.operators import meaning_of
from permprune_core.trees.options import Options
from tests.engine.calls import NUMPY, linearised, table

FORMULAS = {
    "twice(x)": "bump(x) + bump(2 * x)",
    "bump(x)": "1 / (1 + x * x * x * x)",
    "wide(a, b, c, d, e, f)": "max(a, b, c) * d - pdiv(e, f) * g",
    "steps(p, q)": "Piecewise((p * q, p > 0), (q * q, q > 0), (-p, True))",
    "sqrt(x)": "sqrt(abs(x))",
    "ratio(a, b)": "a / b",
}
DEFINED = read_definitions(FORMULAS, {"pdiv": meaning_of("div", 0.5, 7)}, {"g": 3})
RNG = np.random.default_rng(0)
U, V = RNG.uniform(-2, 2, (2, 100))
ROWS = table(3 / (1 + (0.7 * U) ** 4) + RNG.normal(0, 0.01, 100), u=U, v=V)


def notation():
    return Scope(DIALECTS["infix"], 2, ROWS.names, DEFINED).notation()


def job(*trees):
    return calls.Job(notation(), trees, ROWS)


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ("twice(u)", 1 / (1 + U**4) + 1 / (1 + 16 * U**4)),
        (
            "wide(u, v, 0, 2, u, v)",
            2 * np.max([U, V, 0 * U], 0) - 3 * np.where(abs(V) > 0.5, U / V, 7),
        ),
        ("steps(u, v)", np.select([U > 0, V > 0], [U * V, V * V], -U)),
        ("SQRT(sqrt(u))", abs(U) ** 0.25),
    ],
)
def test_values(backend, tree, expected):
    [result] = calls.evaluate(backend, job(tree), True)
    assert result["predictions"] == pytest.approx(expected, rel=1e-12)


def test_derivatives_are_those_of_the_body_and_the_same_bits_everywhere(backend):
    trees = ["twice(0.3 * u) * 2", "wide(u, 0.2, v, 1.5, 0.4, 2 * v)", "steps(u - 0.1, 3 * v)"]
    _, vectors, *_ = linearised(backend, trees, ROWS, notation=notation())
    assert np.array_equal(vectors, linearised(NUMPY, trees, ROWS, notation=notation())[1])
    z = 0.3 * U
    assert vectors[2] == pytest.approx(
        -8 * U * (z**3 / (1 + z**4) ** 2 + 16 * z**3 / (1 + 16 * z**4) ** 2)
    )


@pytest.mark.slow_on_numpy
def test_a_call_is_one_node_and_keeps_its_name(backend):
    tree = "bump(u * 0.5 * 1 + (v - v)) * 2 + 0 * twice(v)"
    [pruned] = calls.prune(backend, job(tree), Options(rule="identical")).results
    assert (pruned["tree"], pruned["nodes_after"]) == ("bump(u * 0.5) * 2", 6)
    [refined] = refining.refine(backend, job(tree), ROWS, RefineOptions()).results
    assert refined["tree"] == "3 * bump(0.7 * u)"


@pytest.mark.slow_on_numpy
def test_a_fit_moves_no_pole_of_a_body_into_the_data(backend):
    u = np.append(U[1:], 2.2)
    rows = table(1 / (u - 2.1), u=u, v=V)
    fitted = calls.Job(notation(), ["ratio(1, u - 2.3)"], rows)
    [result] = refining.refine(backend, fitted, rows, RefineOptions()).results
    assert all(point["loss"] > 0.01 for point in result["front"])
