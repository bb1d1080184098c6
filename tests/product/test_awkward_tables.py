"""A table alone, on the kinds of real table that once led its score astray."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app
from permprune_core.calls.finalists import _chi_squared_exceeded
from permprune_core.fitting.noise import Noise


def answer(X, y):
    return permprune.refine(None, X, y)[0]


@pytest.mark.parametrize(("rows", "scatter", "seed"), [(25, 0.3, 3), (100, 1.2, 0), (100, 1.2, 2)])
def test_a_power_law_is_found_under_scatter_by_factors(rows, scatter, seed):
    rng = np.random.default_rng([seed, rows])
    X = 10 ** rng.uniform(-2, 3, (rows, 1))
    result = answer(X, 8 * X[:, 0] ** 0.7 * rng.lognormal(0, scatter, rows))
    assert result.law == "Power law" and result.noise.kind == "proportional"
    assert result.constants[1].value == pytest.approx(0.7, abs=0.06)


@pytest.mark.parametrize("kind", ["counts", "proportional"])
def test_reweighted_squares_are_the_quasi_deviance(kind):
    y, outputs, signal = np.array([[10, 0, -3, 5], [3, 2, -4, 5 + 1e-9], [9, 1, -2, 70]], float)
    noise = Noise(kind, 1.5, signal, np.zeros(4, dtype=bool))
    ours = np.square((y - outputs) / noise.spreads) * noise.reweighting(y, outputs)

    def slope(mean, target):
        return 2 * (target - mean) / np.hypot(mean, 1.5) ** (2 * noise.growth)

    theirs = [integrate.quad(slope, a, b, (b,))[0] for a, b in zip(outputs, y, strict=True)]
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_a_constant_answer_is_the_mean_and_not_a_number_that_costs_nothing():
    rng = np.random.default_rng(25)
    y = rng.lognormal(3, 2, 20)
    result = answer(rng.uniform(1, 5, (20, 1)), y)
    assert float(result.tree) == pytest.approx(np.delete(y, result.noise.wild_rows).mean(), 0.2)


def test_a_constant_is_not_weighted_by_a_signal_that_was_turned_down():
    X = pd.DataFrame({"batch": np.tile(list("abc"), 18)})
    y = np.tile([34, 27, 22], 18) * np.random.default_rng(19).gamma(6, 1 / 6, 54)
    result = answer(X, y)
    assert result.nodes_after == 1 and result.noise.kind == "even"


@pytest.mark.parametrize("seed", [0, 10])
def test_three_doses_show_no_wave(seed):
    dose = np.tile([0.5, 1, 2], 20)
    y = np.tile([10.5, 19.7, 26], 20) + np.random.default_rng(seed).normal(0, 2, 60)
    result = answer(dose[:, None], y)
    assert (np.diff(result.predict(np.linspace(0.5, 1.5, 200)[:, None])) > 0).all()
    assert "wave" not in (result.law or "")


def test_a_sign_that_alternates_is_still_a_wave():
    step = np.arange(40.0)
    y = 5 + 3 * (-1) ** step + np.random.default_rng(0).normal(0, 0.1, 40)
    assert answer(step[:, None], y).loss_after < 0.02


def test_a_logistic_beats_the_steep_power_that_mimics_it():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"age": np.linspace(9, 17.5, 25), "girls": rng.integers(90, 400, 25)})
    y = rng.binomial(X.girls, 1 / (1 + np.exp(-1.6 * (X.age - 13))))
    assert "exp" in answer(X, y).tree


@pytest.mark.parametrize("seed", [1, 2, 9])
def test_a_column_that_the_rows_are_sorted_by_does_not_pass_for_a_series(seed):
    rng = np.random.default_rng(seed)
    hardness = rng.uniform(45, 90, 30)
    strength = np.sort(rng.uniform(120, 240, 30))
    y = 885 - 6.5 * hardness - 1.4 * strength + 40 * np.sin(strength / 15) + rng.normal(0, 10, 30)
    result = answer(pd.DataFrame({"hardness": hardness, "strength": strength}), y)
    assert result.loss_after < 1.2 * result.loss_before
    assert result.expected_loss < 2 * result.loss_after


def test_many_small_terms_are_kept_if_together_they_are_clear():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 6))
    result = answer(X, 10 + X @ [8, 1, 1, 1, 1, 1] + rng.normal(size=20))
    assert result.loss_after < 2 * result.loss_before


@pytest.mark.parametrize("degrees", [1, 2, 5, 40])
def test_the_quantile_of_chi_squared_is_scipys(degrees):
    exact = stats.chi2.isf(0.01, degrees)
    assert _chi_squared_exceeded(0.01, degrees) == pytest.approx(exact, rel=0.01)


def test_labels_may_mix_numbers_with_words_but_a_quantity_may_not(tmp_path):
    distance = np.random.default_rng(0).uniform(1, 9, 12)
    station = "101 102 103 c168 105 106 c203 108 109 110 111 112".split()
    X = pd.DataFrame({"station": station, "distance": distance})
    result = answer(X, 3 / distance)
    assert result.roles["station"] == "label" and result.tree == "3 / distance"
    for name, is_read in (("station", True), ("depth", False)):
        path = tmp_path / f"{name}.csv"
        X.assign(y=3 / distance).rename(columns={"station": name}).to_csv(path, index=False)
        run = CliRunner().invoke(app, ["refine", "--data", str(path)])
        assert ("3 / distance" if is_read else "'c168' is not a number") in run.output
