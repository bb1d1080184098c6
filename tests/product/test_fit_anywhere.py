"""`fit` against years, Julian dates and Unix time, and on waves of few and of many cycles."""

import pickle

import numpy as np
import pytest
from scipy.optimize import curve_fit

import permprune

rng = np.random.default_rng(0)
U, NOISE = np.sort(rng.random(80)), rng.normal(0, 0.05, 80)
CLOCKS = pytest.mark.parametrize(
    ("origin", "span"), [(1980, 40), (2460000.5, 30), (1.7e9, 20_000), (-5e4, 100)]
)


def values_of(result):
    return {each.name: each.value for each in result.parameters}


def assert_as_scipy(parameter, value, variance):
    assert parameter.value == pytest.approx(value, abs=0.01 * variance**0.5)
    assert parameter.standard_error == pytest.approx(variance**0.5, rel=0.01)


@CLOCKS
def test_a_parabola_has_the_same_curvature_and_band_from_any_origin(origin, span):
    t, y = span * U, 3 + 4 * (U - 0.4) ** 2 + NOISE
    [near], [far] = (permprune.fit("a + b * x + c * x^2", x, y) for x in (t, origin + t))
    values, covariance = np.polyfit(t, y, 2, cov=True)
    assert_as_scipy(far.parameters[2], values[0], covariance[0, 0])
    assert not far.warnings and far.left_out_loss == pytest.approx(near.left_out_loss, rel=0.01)
    band = np.array(far.predict(origin + t, 0.95))
    assert band == pytest.approx(np.array(near.predict(t, 0.95)), abs=0.002)


@CLOCKS
@pytest.mark.parametrize(
    "formula", ["A * sin(2 * pi * x / P + p)", "A * cos(2 * pi * (x - t) / P)"]
)
def test_a_sine_has_the_same_period_from_any_origin(origin, span, formula):
    def wave(t, amplitude, period, phase):
        return amplitude * np.sin(2 * np.pi * t / period + phase)

    t, truth = span * U, (2, span / 7.3, 1)
    y = wave(t, *truth) + NOISE
    [result] = permprune.fit(formula, origin + t, y)
    values, covariance = curve_fit(wave, t, y, truth)
    [period] = [each for each in result.parameters if each.name == "P"]
    assert_as_scipy(period, values[1], covariance[1, 1])
    assert not result.warnings and values_of(result)["A"] == pytest.approx(values[0], rel=1e-4)


def test_starts_and_bounds_are_those_of_the_formula_as_written():
    t, y = 1.7e9 + 1e5 * U, 2 * np.sin(40 * U) + NOISE
    hints = {"A": {"min": 0}, "p": {"min": 0, "max": 2 * np.pi}, "w": 0.0004}
    [result] = permprune.fit("A * sin(w * x + p)", t, y, parameters=hints)
    assert result.loss <= np.mean(NOISE**2) and 0 <= values_of(result)["p"] <= 2 * np.pi


def test_a_column_that_must_keep_its_origin_does_not_hold_another_back():
    X = np.column_stack([1.7e9 + 1e5 * U, rng.uniform(300, 350, 80)])
    y = 2 * np.sin(40 * U) + (X[:, 1] / 300) ** 9 + NOISE
    [result] = permprune.fit("A * sin(w * t + p) + (T / c)^n", X, y, columns=["t", "T"])
    assert result.loss <= np.mean(NOISE**2) and values_of(result)["n"] == pytest.approx(9, rel=0.05)


@pytest.mark.parametrize("formula", ["A * exp(-x / tau) + c", "a + b * x + c * x^2 + d * x^3"])
def test_a_formula_that_floats_cannot_hold_is_written_from_the_first_row(formula):
    t, y = np.linspace(0, 3600, 80), 5 * np.exp(-np.linspace(0, 1, 80)) + NOISE
    [near], [far] = (permprune.fit(formula, x, y) for x in (t, 1.7e9 + t))
    assert "(x - 1700000000)" in far.tree and [w.code for w in far.warnings] == ["moved_origin"]
    assert values_of(far) == pytest.approx(values_of(near), rel=1e-5)
    rows = {"X": 1.7e9 + t[:, None], "columns": ["x"]}
    [saved] = permprune.evaluate(far.tree, dialect="infix", predictions=True, **rows)
    for predictions in (saved.predictions, pickle.loads(pickle.dumps(far)).predict(1.7e9 + t)):
        assert predictions == pytest.approx(near.predict(t))


@pytest.mark.parametrize("cycles", [0.6, 3.3, 38.1])
@pytest.mark.parametrize("noise", [0, 1])
def test_of_the_aliases_on_even_rows_the_lowest_positive_is_given(cycles, noise):
    t = np.arange(80) / 2
    y = np.exp(-t / 30) * np.cos(2 * np.pi * cycles * t / 40 + 4) + noise * NOISE
    [result] = permprune.fit("A * exp(-x / T) * cos(2 * pi * f * x + p)", t, y)
    assert values_of(result)["f"] == pytest.approx(cycles / 40, rel=0.05)
    assert values_of(result)["A"] > 0


@pytest.mark.parametrize("t", [np.linspace(0, 1, 2000), np.sort(rng.random(300))])
def test_two_sines_of_hundreds_of_cycles_are_found(t):
    y = 2 * np.sin(2 * np.pi * 640.3 * t) + np.cos(2 * np.pi * 211.7 * t) + np.resize(NOISE, len(t))
    [result] = permprune.fit("A * sin(2 * pi * f * x + p) + B * sin(2 * pi * g * x + q)", t, y)
    found = sorted(values_of(result)[name] for name in "fg")
    assert found == pytest.approx([211.7, 640.3], abs=0.05)


def test_variables_that_count_from_one_are_not_fitted_to_the_wrong_columns():
    X = rng.uniform(1, 5, (80, 3))
    y = 3 * X[:, 0] * X[:, 1] + NOISE
    [misread], [read] = (permprune.fit("a * x1 * x2", X, y, first_index=at) for at in (None, 1))
    assert misread.error.code == "shifted_columns"
    assert values_of(read) == pytest.approx({"a": 3}, rel=0.01)
