"""Inputs on which a careless pruner gives a wrong answer and says nothing."""

import numpy as np
import pytest

from tests.engine.calls import prune, table

RNG = np.random.default_rng(0)
U, V, NOISE = RNG.uniform(-1, 1, 100), RNG.uniform(-1, 1, 100), RNG.normal(0, 0.1, 100)


@pytest.mark.parametrize("rule", ["identical", "noninferior", "rockett"])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize(
    ("tree", "y"),
    [
        ("1.7e15 + (u + 5 * v)", 1.7e15 + (U + 5 * V + NOISE)),
        ("1e13 + 0.05 * u", 1e13 + 0.05 * (U + NOISE)),
        ("u + 1e-10 * v", U + 1e-10 * (V + NOISE)),
    ],
)
def test_a_term_that_is_small_beside_the_output_is_not_identical(backend, tree, y, loss, rule):
    [result] = prune(backend, [tree], table(y, u=U, v=V), rule=rule, loss=loss)
    assert result["tree"] == tree


@pytest.mark.parametrize("y", [U, U + NOISE])
def test_mere_rounding_is_still_identical(backend, y):
    trees = ["(u + 30 * v) - 30 * v", "u * (sin(v)^2 + cos(v)^2)"]
    results = prune(backend, trees, table(y, u=U, v=V), rule="identical")
    assert [result["tree"] for result in results] == ["u", "u"]


def test_an_identical_edit_changes_no_class(backend):
    tree, rows = "max(u, 0) + 1e-13 * v", table((U > 0) | (V > 0), u=U + 0.0, v=V)
    [result] = prune(backend, [tree], rows, rule="identical", loss="zero-one")
    assert result["loss_after"] == result["loss_before"] == 0
