"""`fit` learns the noise from the rows. SciPy and statsmodels are told it."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import curve_fit
from scipy.signal import lfilter

import permprune
from benchmarks import noise
from benchmarks.corpus import notation_for
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.fit import fits_of
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from permprune_cpu import numpy_backend

DECAY, X = "A * exp(-k * x)", np.linspace(0, 10, 200)


def decay(x, A=400, k=0.4):
    return A * np.exp(-k * x)


def normal(seed, rows=200):
    return np.random.default_rng(seed).normal(size=rows)


def estimates(result):
    return np.array([(each.value, each.standard_error) for each in result.parameters]).T


def assert_matches(result, y, x=X, sigma=None, within=1e-4):
    values, covariance = curve_fit(decay, x, y, (400, 0.4), sigma)
    errors, (ours, our_errors) = np.sqrt(covariance.diagonal()), estimates(result)
    assert (np.abs(ours - values) <= within * errors).all()
    assert our_errors == pytest.approx(errors, rel=within)


def test_even_noise_gives_plain_least_squares():
    y = decay(X) + 5 * normal(0)
    [result] = permprune.fit(DECAY, X, y)
    assert (result.noise.kind, result.noise.wild_rows, result.warnings) == ("even", [], [])
    assert_matches(result, y)


@pytest.mark.parametrize("rows", [8, 25, 100])
def test_even_noise_keeps_the_benefit_of_the_doubt(rows):
    x = np.linspace(0, 10, rows)
    fits = [permprune.fit("a + b * x", x, 5 + 30 * x + normal(n, rows))[0] for n in range(100)]
    assert sum(each.noise.kind != "even" or bool(each.warnings) for each in fits) <= 5


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize(("kind", "growth"), [("counts", 0.5), ("proportional", 1)])
def test_growing_noise_gives_the_fit_that_its_error_bars_would(kind, growth, backend):
    sigma = 0.05 * decay(X) ** growth
    y = decay(X) + sigma * normal(1)
    [result] = permprune.fit(DECAY, X, y, backend=backend, effort=0.2)
    assert result.noise.kind == kind and not result.warnings
    assert_matches(result, y, sigma=sigma, within=0.05)
    assert result.loss == pytest.approx(np.square(result.predict(X) - y).mean())


def test_the_squared_loss_by_name_is_plain_least_squares_whatever_the_rows():
    y = decay(X) * (1 + 0.05 * lfilter([0.6], [1, -0.8], normal(2)))
    y[50] *= 10
    [result] = permprune.fit(DECAY, X, y, loss="squared")
    assert result.noise is None and "noise" not in result.model_dump()
    assert_matches(result, y, within=1e-3)


def test_a_band_grows_with_the_noise_wherever_the_result_goes(url):
    y = decay(X) * (1 + 0.05 * normal(3))
    [result] = permprune.fit(DECAY, X, y)
    with permprune.Client(url) as client:
        [served] = client.fit(DECAY, X, y)
    for each in (result, served, pickle.loads(pickle.dumps(result))):
        middle, _, upper = each.predict([1, 9], interval=0.95)
        assert upper / middle - 1 == pytest.approx([0.098, 0.098], rel=0.15)
    middle, _, upper = result.predict([9], interval=0.95, sigma=3)
    assert upper - middle == pytest.approx(3 * 1.97, rel=0.01)


def test_a_slow_decay_is_found_decades_below_a_fast_one():
    y = (1e6 * np.exp(-3 * X) + 2 * np.exp(-0.2 * X)) * (1 + 0.02 * normal(4))
    one, two = permprune.fit([DECAY, "A * exp(-k * x) + B * exp(-m * x)"], X, y)
    assert one.ruled_out and one.noise == two.noise and not two.warnings
    assert sorted(estimates(two)[0]) == pytest.approx([0.2, 2, 3, 1e6], rel=0.05)


def test_targets_may_have_both_signs_or_be_zero():
    x = np.linspace(-5, 5, 101)
    [line] = permprune.fit("a * x + b", x, 3 * x * (1 + 0.05 * normal(5, 101)))
    assert line.noise.kind == "proportional" and not line.noise.wild_rows
    assert estimates(line)[0] == pytest.approx([3, 0], abs=0.04)
    counts = np.random.default_rng(5).poisson(decay(X, k=1))
    [tail] = permprune.fit(DECAY, X, counts)
    assert (counts == 0).sum() > 50 and (tail.noise.kind, tail.noise.wild_rows) == ("counts", [])


@pytest.mark.parametrize("rows", [[0], [199], [3, 90, 120]])
def test_slipped_decimal_points_are_set_aside(rows):
    y = decay(X) + normal(6)
    slipped = y.copy()
    slipped[rows] *= 10
    [result] = permprune.fit(DECAY, X, slipped)
    assert result.noise.wild_rows == rows
    assert_matches(result, np.delete(y, rows), np.delete(X, rows))
    [warning] = result.warnings
    assert warning.code == "wild_rows" and f"{slipped[rows[0]]:.10g}" in warning.message
    report = permprune.html_report(result)
    assert f"{200 - len(rows)} fitted rows" in report
    ringed = report.split('<g class="wild">')[1].split("</g>")[0]
    assert ringed.count("<circle") == len(rows)


def test_a_wild_row_does_not_draw_a_pole_to_itself():
    x = np.sort(np.random.default_rng(7).uniform(0.1, 10, 60))
    y = 200 * x / (3 + x) + 5 * normal(7, 60)
    y[40] *= 10
    [result] = permprune.fit("V * x / (K + x)", x, y)
    assert result.noise.wild_rows == [40]
    theirs, _ = curve_fit(lambda x, V, K: V * x / (K + x), np.delete(x, 40), np.delete(y, 40))
    assert estimates(result)[0] == pytest.approx(theirs, rel=1e-5)


def test_a_narrow_peak_that_the_formula_lacks_loses_no_rows():
    y = decay(X) + 100 * np.exp(-np.square((X - 5) / 0.05)) + normal(8)
    order = np.random.default_rng(8).permutation(200)
    assert permprune.fit(DECAY, X[order], y[order])[0].noise.wild_rows == []


@pytest.mark.parametrize("y", [decay(X), 0 * X, 1.0 * (X[70] == X), decay(X).round()])
def test_exact_targets_and_rare_ones_lose_no_rows(y):
    [result] = permprune.fit(DECAY, X, y)
    assert (result.noise.kind, result.noise.wild_rows) == ("even", [])


def test_validation_rows_share_the_noise_of_the_training_rows():
    trained, unseen = (decay(X) * (1 + 0.05 * normal(seed)) for seed in (9, 10))
    trained[20] *= 10
    plain, raised = permprune.fit([DECAY, f"{DECAY} + 3"], X + 1e-3, unseen, training=(X, trained))
    assert (plain.noise.kind, plain.noise.wild_rows) == ("proportional", [20]) and raised.ruled_out


def test_the_errors_of_a_series_are_about_those_of_its_true_covariance():
    x = np.linspace(0, 10, 2000)
    y = 1 + 2 * x + lfilter([0.6], [1, -0.8], normal(11, 2000))
    lags = np.abs(np.subtract.outer(np.arange(2000), np.arange(2000)))
    theirs = sm.GLS(y, sm.add_constant(x), sigma=0.8**lags).fit()
    [result] = permprune.fit("a + b * x", x, y)
    assert estimates(result)[1] == pytest.approx(theirs.bse, rel=0.1)
    assert [each.code for each in result.warnings] == ["dependent_rows"]


def test_a_series_does_not_rule_out_its_own_law():
    ruled_out = 0
    for seed in range(40):
        y = 1 + 2 * X + lfilter([0.44], [1, -0.9], normal(seed))
        ruled_out += permprune.fit(["a + b * x", "a + b*x + c*x^2 + d*x^3"], X, y)[0].ruled_out
    assert ruled_out <= 3


def test_a_table_that_is_sorted_by_its_target_is_no_series():
    y = X + 5 * normal(12)
    [result] = permprune.fit("a + b * x", X[y.argsort()], np.sort(y))
    assert estimates(result)[1] == pytest.approx(sm.OLS(y, sm.add_constant(X)).fit().bse)


def test_the_benchmark_runs():
    rng = np.random.default_rng(0)
    for case in noise.CASES.values():
        assert min(noise.trial(noise.TUNED_ON[0], case, 200, rng)[1:3]) > 0.8


def test_a_rounded_exponent_keeps_its_uncertainty_unless_it_was_submitted():
    x = np.linspace(1, 12, 60)
    y = 3 * x**2.03 + 5 * normal(13, 60)
    [found] = permprune.refine(None, x[:, None], y)
    assert found.tree.endswith("^2")
    for constant, truth in zip(found.constants, (3, 2.03), strict=True):
        assert abs(constant.value - truth) < 2 * constant.standard_error < 0.3 * truth
    [typed] = permprune.refine("2 * x0^2", x[:, None], y, dialect="infix", training="same")
    assert typed.constants[1].standard_error is None


def test_constants_that_are_off_on_exact_rows_leave_no_series():
    x = np.linspace(0, 1, 30)[:, None]
    table = Table(x, 1 + 2 * x[:, 0])
    line = Batch.pack([notation_for("infix", table).read("1.1 + 2.3 * x0").nodes])
    [fit] = fits_of(numpy_backend(), table, "squared", problem_of(line))
    assert fit.series is None and np.isfinite(fit.standard_errors()).all()


def test_error_bars_over_forty_decades_still_tell_formulas_apart():
    x = np.linspace(1, 90, 60)
    y = np.exp(-x) * (1 + 0.02 * x) * np.random.default_rng(0).normal(1, 0.01, 60)
    formulas = ["a * exp(-k * x)", "a * exp(-k * x) * (1 + b * x)"]
    wrong, right = permprune.fit(formulas, x, y, sigma=0.01 * y, parameters={"k": 1})
    assert wrong.ruled_out and right.recommended
