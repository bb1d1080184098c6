"""The search builds laws up from the rows, whatever tree it was given."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.optimize import curve_fit

from permprune_core.algebra.expressions import batch_of, number
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import goal_without_a_tree
from permprune_core.searching.building import screened
from permprune_core.searching.products import Products, call, centred_logs, snapped
from permprune_core.searching.score import are_simple
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from permprune_native import native_backend
from tests.engine.calls import NUMPY, predict, refine, table
from tests.engine.emulator.build import host_libraries


@pytest.fixture(scope="module")
def native():
    return native_backend(threads=1, folder=host_libraries())


def observed(law, seed, count=200, noise=0.01, **ranges):
    rng = np.random.default_rng(seed)
    rows = table(**{name: rng.uniform(*ends, count) for name, ends in ranges.items()})
    y = predict(NUMPY, law, rows)
    return replace(rows, y=y + rng.normal(0, noise * np.sqrt(np.mean(y * y)), count))


def refined(backend, tree, law, ranges, dialect="infix", noise=0.01, **settings):
    rows, training = (observed(law, seed, noise=noise, **ranges) for seed in (1, 2))
    return refine(backend, [tree], rows, dialect, training, **settings)[0]


def test_real_exponents_are_fitted_as_scipy_fits_them(backend):
    rows = observed("3 * u^1.3 / (1 + 0.2 * v^2 / u)", 0, u=(1, 5), v=(1, 5))
    logs, centres = centred_logs(rows.X)
    products = Products(centres, Vocabulary({}, [], []), frozenset({0, 1}))
    above, below = (products.product(*each) for each in ((9, np.ones(2)), (1, np.zeros(2))))
    batch = batch_of([call("div", above, call("add", number(1), below))], [0], Batch.pack([]))
    goal = goal_without_a_tree(backend, Table(np.hstack([rows.X, logs]), rows.y), "squared")
    fitted = goal.fit(problem_of(batch, are_simple(batch)), 100, 1e-12).batch

    def law(logs, a, b, factor, c, d, share):
        return factor * np.exp(logs @ [a, b]) / (1 + share * np.exp(logs @ [c, d]))

    expected = curve_fit(law, logs, rows.y, [1, 1, 9, 0, 0, 1], xtol=1e-14, ftol=1e-14)[0]
    assert np.delete(fitted.nodes["value"][:7], 3) == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    ("law", "ranges"),
    [
        ("m / sqrt(1 - v^2 / c^2)", {"m": (1, 5), "v": (1, 2.7), "c": (3, 6)}),
        ("m * exp(-2 * v / c)", {"m": (1, 5), "v": (1, 3), "c": (1, 5)}),
        ("m * v * sin(c)", {"m": (-3, 3), "v": (1, 3), "c": (0, 6)}),
        ("3 * m^1.27 / v + 0 * c", {"m": (1, 50), "v": (1, 3), "c": (0, 6)}),
    ],
)
def test_a_law_far_from_the_submitted_tree_is_found(native, law, ranges):
    result = refined(native, "m * v * c + m * m * v + v * c + m * c + m + v + c", law, ranges)
    wider = observed(law, 3, noise=0, **ranges | {"m": (100, 200)})
    assert predict(NUMPY, result["tree"], wider) == pytest.approx(wider.y, rel=0.02)
    assert result["nodes_after"] <= 12


def test_without_powers_a_formula_has_only_products_and_roots(native):
    tree = "add(mul(add(sqrt(u), u), mul(v, 0.3)), sub(mul(u, u), mul(v, u)))"
    result = refined(native, tree, "2.5 * u^1.5 / v^2", {"u": (1, 5), "v": (1, 5)}, "gplearn")
    assert result["tree"] == "div(mul(mul(2.5, u), sqrt(u)), mul(v, v))"
    assert not any("pow" in point["tree"] for point in result["front"])


def test_what_is_built_depends_on_neither_the_batch_nor_the_threads(native):
    rows, training = (observed("u / (1 + v)", seed, 60, u=(1, 5), v=(1, 5)) for seed in (1, 2))
    trees = ["u * v + u + v + 0.5 * u * u", "sin(u) + 0.3 * u", "0.3 * u - 0.1 * v + u / v + 0.2"]
    alone = [refine(native, [tree], rows, training=training)[0] for tree in trees]
    threaded = native_backend(threads=3, folder=host_libraries())
    assert refine(threaded, trees[::-1], rows, training=training) == alone[::-1]
    assert alone[0]["tree"] == "u / (v + 1)"


def test_a_typed_whole_number_is_part_of_the_form(native):
    law, ranges = "238.9 * (1 - exp(-0.00055 * t))", {"t": (80, 8000)}
    result = refined(native, "250 * (1 - exp(-0.0005 * t))", law, ranges, noise=0.002)
    rows = observed(law, 2, noise=0.002, **ranges)
    covariance = curve_fit(lambda t, a, k: a * -np.expm1(k * t), rows.X[:, 0], rows.y, [250, -5e-4])
    rate, one, size = sorted(result["constants"], key=lambda each: abs(each["value"]))
    assert abs(one["value"]) == 1 and one["standard_error"] is None
    errors = [size["standard_error"], rate["standard_error"]]
    assert errors == pytest.approx(np.sqrt(covariance[1].diagonal()), rel=0.5)


def test_a_typed_whole_number_is_refitted_where_that_pays(native):
    result = refined(native, "u / (2 + u)", "u / (2.6 + u)", {"u": (1, 9)})
    [constant] = result["constants"]
    assert constant["value"] == 2.6 and constant["standard_error"] > 0


def test_pi_is_named_only_where_a_coincidence_is_unlikely(native):
    exact = refined(native, "0.16 * u", "u / (2 * pi)", {"u": (1, 5)}, noise=0)
    assert exact["constants"][0]["value"] == 1 / (2 * np.pi)
    noisy = refined(native, "1.1 * u", "1.047 * u", {"u": (1, 5)}, noise=0.02)
    assert noisy["constants"][0]["value"] == round(noisy["constants"][0]["value"], 3)


def test_screening_keeps_the_columns_that_matter():
    X = np.random.default_rng(0).uniform(-1, 1, (500, 200))
    assert {7, 50, 199} <= set(screened(Table(X, X[:, 7] * X[:, 50] + X[:, 199] ** 2), 10))


def test_rounding_exponents_ends_although_some_are_past_the_limit_of_a_fit(native):
    rows = observed("3 * u / v + u", 0, u=(1, 5), v=(1, 5))
    logs, centres = centred_logs(rows.X)
    products = Products(centres, Vocabulary({"div": None}, [], []), frozenset({0, 1}))
    tree = call(
        "add", products.product(3, np.array([1.1, -0.9])), products.product(3, np.eye(2)[0])
    )
    goal = goal_without_a_tree(native, Table(np.hstack([rows.X, logs]), rows.y), "squared")
    work = snapped(goal, problem_of(batch_of([tree], [0], Batch.pack([])), most=4), products)
    assert len(list(islice(work, 1000))) < 1000
