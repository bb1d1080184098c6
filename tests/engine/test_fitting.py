"""Derivatives, fits and standard errors, against differences and SciPy."""

import numpy as np
import pytest
from scipy import optimize

from benchmarks.corpus import notation_for, rockett_models
from permprune_core.backend.steps import SolverOptions, Starts
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.form import Form
from permprune_core.fitting.goals import data_goal
from permprune_core.fitting.solving import solve
from permprune_core.text.parameters import parse_with_parameters
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.tree import Batch
from tests.engine.calls import NUMPY, fit_of, linearised, predict, table

rng = np.random.default_rng(0)
X, WEIGHT = rng.uniform(0.2, 0.8, 90), rng.uniform(0.5, 2, 90)
Y = 2.3 * np.exp(-1.4 * X) + 0.7 + rng.normal(0, 0.02, 90)


def batch_of(text, rows):
    return Batch.pack([notation_for("infix", rows).read(text).nodes])


def test_every_operators_derivatives_match_differences(backend):
    rows, constants = table(x=X, y=Y), [1.1, 0.9, 0.7, 0.6]
    forms = [
        f"{name}({', '.join(['{} * x'] * (operator.arity + extra))})"
        for name, operator in FUNCTIONS.items()
        for extra in ((0, 1) if operator.takes(operator.arity + 1) else (0,))
        if not operator.boolean and name != "acosh"
    ]
    _, vectors, _, _ = linearised(backend, [form.format(*constants) for form in forms], rows)
    at = 0
    for form in forms:
        for place in range(form.count("{}")):
            step = 1e-6 * np.eye(4)[place]
            above, below = (
                predict(NUMPY, form.format(*constants + by), rows) for by in (step, -step)
            )
            own = vectors[at + 2 + place]
            np.testing.assert_allclose(
                own, (above - below) / 2e-6, rtol=1e-4, atol=1e-4, err_msg=form
            )
        at += 2 + form.count("{}")


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("count", [20, 1100])
def test_the_kernels_linearise_to_numpys_very_bits(kernels, loss, count):
    x = np.random.default_rng(count).uniform(-1, 1, count)
    rows = table(x=x, y=x**3, weight=np.resize([1, 0, 2.5], count))
    trees = [model.tree for model in rockett_models()[::40]] + ["x", "0.5", "sqrt(x * 2) / 3"]
    ours, theirs = (linearised(each, trees, rows, loss) for each in (kernels, NUMPY))
    for own, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(own, expected)


@pytest.mark.parametrize("loss", ["squared", "absolute", "log"])
def test_a_weighted_fit_reaches_scipys_least_loss(backend, loss):
    y = (Y + rng.logistic(0, 0.2, 90) > 1.9) * 1.0 if loss == "log" else Y
    rows = table(x=X, y=y, weight=WEIGHT)

    def mean_loss(constants):
        output = constants[0] * X * X + constants[1] * X + constants[2]
        losses = {"squared": np.square, "absolute": np.abs}.get(loss)
        own = losses(output - y) if losses else np.logaddexp(0, output) - y * output
        return np.average(own, weights=WEIGHT)

    goal = data_goal(backend, rows, loss, np.array([0.02]))
    fitted = goal.fit(problem_of(batch_of("1 * x * x + 1 * x + 1", rows)), 200, 1e-10)
    constants = fitted.batch.nodes["value"][fitted.batch.nodes["op"] == 0]
    best = optimize.minimize(mean_loss, constants, method="Nelder-Mead", tol=1e-12).fun
    assert fitted.loss[0] == pytest.approx(mean_loss(constants)) == pytest.approx(best, rel=2e-3)


def test_standard_errors_are_scipys(backend):
    rows = table(x=X, y=Y, weight=WEIGHT)
    fitted, covariance = optimize.curve_fit(
        lambda x, a, b, c: a * np.exp(b * x) + c, X, Y, [2, -1, 1], sigma=WEIGHT**-0.5, xtol=1e-14
    )
    batch = batch_of("{} * exp({} * x) + {}".format(*fitted), rows)
    errors = fit_of(backend, rows, "squared", batch).constant_errors()
    np.testing.assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=1e-3)


def test_a_constant_that_the_rows_leave_open_has_no_error(backend):
    rows = table(x=X, y=Y)
    errors = fit_of(backend, rows, "squared", batch_of("2 * x^2 * 3 + 1", rows)).constant_errors()
    assert np.isnan(errors).tolist() == [True, True, True, False]


def test_a_row_is_scored_as_if_the_fit_had_left_it_out(backend):
    rows, (slope, offset) = table(x=X, y=Y, weight=WEIGHT), np.polyfit(X, Y, 1, w=WEIGHT**0.5)
    batch = batch_of(f"{slope} * x + {offset}", rows)
    shifts = fit_of(backend, rows, "squared", batch).left_out_shifts()
    for row in (0, 17):
        line = np.polyfit(np.delete(X, row), np.delete(Y, row), 1, w=np.delete(WEIGHT, row) ** 0.5)
        assert slope * X[row] + offset + shifts[row] == pytest.approx(np.polyval(line, X[row]))


def test_a_parameter_may_stand_in_several_places(backend):
    rows = table(x=X, y=Y, weight=WEIGHT)
    tree, names = parse_with_parameters(notation_for("infix", rows), "a*exp(b*x) + a/b^2 - b", ())
    form = Form.named(Batch.of_one(tree, ()), names, {})
    found = solve(backend, rows, "squared", form, seed=0, effort=0.1)
    best, _ = optimize.curve_fit(
        lambda x, a, b: a * np.exp(b * x) + a / b**2 - b,
        X,
        Y,
        found.values,
        WEIGHT**-0.5,
        xtol=1e-14,
    )
    assert found.has_converged and found.values == pytest.approx(best, rel=1e-6)

    start, goal = (
        Starts(np.arange(1), 1.1 * best[None]),
        data_goal(backend, rows, "squared", np.ones(1)),
    )
    whole = goal.descend(form.problem, start, SolverOptions(50, 1e-14))
    assert whole.constants[0] == pytest.approx(best, rel=1e-5)


def test_cases_with_equal_values_each_get_their_own_rows(backend):
    tree = "Piecewise((1.5, x < x * x * x + x * x), (1.5, x > x * x))"
    _, vectors, _, _ = linearised(backend, [tree], table(x=X, y=Y))
    is_first = X < X**3 + X**2
    assert np.array_equal(vectors[2:4] != 0, [is_first, ~is_first]) and 0 < is_first.mean() < 1
