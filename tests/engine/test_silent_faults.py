"""Inputs on which a careless pruner gives a wrong answer and says nothing."""

from itertools import product

import numpy as np
import pytest

from tests.engine.calls import NUMPY, compare, predict, prune, refine, table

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


@pytest.mark.parametrize("offset", [0, 7.7, 1000.3, -1000.3, 123456.789, 1e9 + 0.1])
@pytest.mark.parametrize("seed", range(4))
def test_losses_tie_as_they_do_on_paper(backend, offset, seed):
    rng = np.random.default_rng(seed)
    levels, steps = rng.integers(0, 9, 12), rng.integers(-3, 4, 12)
    sums = np.array(list(product((1, -1), repeat=12))) @ steps
    reference = offset + 0.1 * levels
    [p], _ = compare(backend, reference, [reference + 0.1 * steps], margin=0)
    assert p == np.mean(sums <= steps.sum())


def test_one_huge_loss_that_does_not_change_blurs_no_other(backend):
    reference = np.append(np.ones(9), 1e15)
    [p], _ = compare(backend, reference, [reference - np.append(np.full(9, 1e-6), 0)], margin=0)
    assert p == 2**-9


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


@pytest.mark.parametrize("run", [prune, refine])
@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("0.0005 * c", 0),
        ("1e-25 * c", 0),
        ("0.001 * sin(c)", 0),
        ("0.0001 * v * c", 0),
        ("1e-6 * c", 300),
        ("0.001 * (c > 50000)", 1),
        ("0.0005 * (c - d)", 0),
    ],
)
@pytest.mark.skip_stand_in
@pytest.mark.slow_on_numpy
def test_a_term_whose_column_never_varies_is_kept_as_it_is(backend, run, term, value):
    rows = table(U + NOISE, u=U, v=V, c=0 * U + value, d=0 * U)
    [result] = run(backend, [f"u + {term} + 0.002 * sin(v)"], rows)
    assert "sin(v)" not in result["tree"] and codes(result) == ["constant_column"]
    later = table(u=U, v=V, c=0 * U + (1e25 if "e-25" in term else 1e5), d=0 * U)
    response = predict(backend, result["tree"], later) - predict(backend, result["tree"], rows)
    expected = predict(backend, term, later) - predict(backend, term, rows)
    assert response == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("tree", ["u + 0 * c", "u + (c - c)", "(u + c) - c", "u + 0 * exp(c)"])
def test_one_that_has_no_effect_at_any_scale_goes(backend, tree):
    [result] = prune(backend, [tree], table(U + NOISE, u=U, c=0 * U + 2))
    assert result["tree"] == "u" and not result["warnings"]


@pytest.mark.parametrize(
    ("run", "options"),
    [(prune, {"rule": rule}) for rule in ("identical", "noninferior", "rockett")] + [(refine, {})],
)
def test_a_tree_that_is_never_finite_is_left_and_its_term_named(backend, run, options):
    trees = ["u * v + sqrt(-0.25) * u + cos(v)", "u + 0 * v", "1 * u + exp(v / 0)^0 / 0"]
    nan, fine, infinite = run(backend, trees, table(U + NOISE, u=U, v=V), **options)
    assert (nan["status"], nan["tree"], codes(nan)) == ("unchanged", trees[0], ["non_finite"])
    assert all(part in nan["warnings"][0]["message"] for part in ("'sqrt(-0.25)'", "protected"))
    assert infinite["tree"] == trees[2] and fine["status"] != "unchanged"


def test_the_same_output_passes_the_holdout_test(backend):
    exact = table(U[:30], u=U[:30], v=V[:30])
    trees = ["u", "u + (v - v)", "u + 0.002 * v"]
    results = prune(backend, trees, table(U + NOISE, u=U, v=V), holdout=exact)
    assert [result["holdout"]["p"] for result in results] == [0, 0, pytest.approx(1e-4, rel=1e-3)]


@pytest.mark.parametrize("rule", ["rockett", "noninferior"])
@pytest.mark.parametrize("offset", [1e11, 1e13, 1e15])
def test_differences_far_below_the_losses_are_counted_as_numpy_counts_them(kernels, offset, rule):
    count = 10 if rule == "rockett" else 20
    rows = table(offset + NOISE[:count], u=U[:count], v=V[:count])
    trees = [f"u + {10.0**power} * v" for power in range(-3, 7)]
    options = {"rule": rule, "margin": 0, "loss": "absolute", "explain": True}
    assert prune(kernels, trees, rows, **options) == prune(NUMPY, trees, rows, **options)


def rows_that_miss(*centres):
    """`y` is twice `u`, and no `z` is near a centre."""
    z = 50 + 50 * V
    is_far = np.abs(z[:, None] - centres).min(axis=1) > 2
    return table((2 * U + NOISE)[is_far], u=U[is_far], z=z[is_far])


@pytest.mark.parametrize("rule", ["noninferior", "identical"])
@pytest.mark.parametrize(
    "peak",
    [
        "8 * exp(-((z - {}) / 0.1)^2)",
        "8 / (1 + ((z - {}) / 0.03)^4)",
        "8 / (1 + square((z - {}) / 0.1))",
        "8 * max(0, 1 - 9 * abs(z - {}))",
    ],
)
def test_a_narrow_peak_that_no_row_has_tested_stays(backend, peak, rule):
    centres = np.array([20, 35, 50, 65])
    trees = [f"2 * u + {peak.format(centre)} + (u - u)" for centre in centres]
    results = prune(backend, trees, rows_that_miss(*centres), rule=rule)
    for result, centre in zip(results, centres, strict=True):
        assert "(u - u)" not in result["tree"]
        assert predict(NUMPY, result["tree"], table(u=[0], z=[centre])) == pytest.approx(8)


def test_every_line_of_a_spectrum_stays_when_pruned_or_refined():
    centres = np.arange(10, 90, 8)
    tree = " + ".join(["2 * u", *(f"8 * exp(-((z - {centre}) / 0.1)^2)" for centre in centres)])
    for call, settings in ((prune, {}), (refine, {"effort": 0.1})):
        [result] = call(NUMPY, [tree], rows_that_miss(*centres), **settings)
        heights = predict(NUMPY, result["tree"], table(u=0 * centres, z=centres))
        assert heights == pytest.approx(8, rel=0.1)


@pytest.mark.parametrize("pole", ["0.01 / (z - 50)", "0.0001 * tan(z / 31.831)"])
def test_a_pole_may_still_go_from_beside_a_peak(backend, pole):
    peak = "8 * exp(-((z - 20) / 0.1)^2)"
    [result] = prune(backend, [f"2 * u + {pole} + {peak}"], rows_that_miss(20, 50))
    heights = predict(NUMPY, result["tree"], table(u=[0, 0], z=[20, 50.00001]))
    assert heights == pytest.approx([8, 0], abs=0.1)
