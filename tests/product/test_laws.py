"""Curves with a place and a width, columns that lie far from 0, and the known laws."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app
from permprune_core.algebra.expressions import Expression, Head, number
from permprune_core.laws.catalogue import catalogue, instance, standard_laws
from permprune_core.laws.matching import recognised
from permprune_core.trees.operators import VARIABLE


def noisy(clean, seed=0, share=0.01):
    return clean + np.random.default_rng(seed).normal(0, share * np.std(clean), len(clean))


def found(x, y, **options):
    return permprune.refine(None, pd.DataFrame({"x": x}), y, **options)[0]


def values_of(result):
    return {each.name: each.value for each in result.parameters}


X = np.random.default_rng(1).uniform(0, 1, 70)
CONC = np.geomspace(0.01, 1.1, 30)
RATE = noisy(212 * CONC / (0.064 + CONC), share=0.03)


@pytest.fixture(scope="module")
def saturation():
    return found(CONC, RATE)


def test_a_known_law_is_named_and_has_curve_fits_values_and_errors(saturation):
    values, covariance = curve_fit(lambda x, v, k: v * x / (k + x), CONC, RATE, [200, 0.1])
    errors = np.sqrt(covariance.diagonal())
    assert (saturation.law, list(values_of(saturation))) == ("Michaelis-Menten", ["Vmax", "Km"])
    assert (np.abs([*values_of(saturation).values()] - values) < errors).all()
    assert [each.standard_error for each in saturation.parameters] == pytest.approx(errors, 0.05)


def test_the_name_survives_a_pickle_a_service_and_a_report(saturation, url):
    with permprune.Client(url) as client:
        [served] = client.refine(None, pd.DataFrame({"x": CONC}), RATE)
    copy = pickle.loads(pickle.dumps(served))
    assert copy == saturation and copy.predict(CONC) == pytest.approx(saturation.predict(CONC))
    assert "It is a known law: Michaelis-Menten." in permprune.html_report(copy)


def test_laws_that_few_rows_cannot_rule_out_stand_beside_the_answer():
    result = found(CONC[::3], noisy(212 * CONC / (0.064 + CONC), share=0.15)[::3])
    allowed = {each.law for each in result.front if not each.ruled_out}
    assert "Michaelis-Menten" in allowed and len(allowed - {None}) > 2


@pytest.mark.parametrize(
    ("x", "curve", "law", "values"),
    [
        (
            1.7e9 + 6000 * X,
            lambda x: 21 + 55 * np.exp(-(x - 1.7e9) / 700),
            "Exponential decay",
            {"A": 55, "k": 1 / 700, "c": 21},
        ),
        (
            5e7 + 3 * X,
            lambda x: 9 / (1 + ((x - 50000001.2) / 0.15) ** 2),
            "Lorentzian",
            {"A": 9, "t0": 50000001.2, "gamma": 0.15},
        ),
        (
            290 + 60 * X,
            lambda x: 3e7 * np.exp(-6000 / x),
            "Arrhenius",
            {"A": pytest.approx(3e7, 0.2), "Ta": 6000},
        ),
        (
            np.linspace(0, 1000, 1000),
            lambda x: 3 + 20 * np.exp(-0.5 * ((x - 412) / 2.5) ** 2),
            "Gaussian",
            {"A": 20, "mu": 412, "sigma": 2.5, "c": 3},
        ),
        (4e-9 * X, lambda x: 3 * np.sin(2e10 * x), "Sine wave", {"A": 3, "omega": 2e10}),
        (
            np.geomspace(0.1, 300, 40),
            lambda x: 80 * x**1.7 / (9**1.7 + x**1.7),
            "Hill",
            {"Vmax": 80, "K": 9, "n": 1.7},
        ),
    ],
)
def test_a_law_is_found_wherever_it_lies(x, curve, law, values):
    result = found(x, noisy(curve(x)))
    assert result.law == law
    assert values_of(result) == {
        name: pytest.approx(own, 0.03) if np.isscalar(own) else own for name, own in values.items()
    }
    assert all(each.standard_error for each in result.parameters)
    lower, upper = result.predict(x, interval=0.999, sigma=0)[1:]
    assert (upper - lower).max() < 0.03 * np.ptp(curve(x))
    assert result.predict(x) == pytest.approx(curve(x), abs=0.02 * np.std(curve(x)))


def test_a_parabola_in_unix_time_is_one_around_its_vertex():
    x = 1.7e9 + 345600 * X
    result = found(x, noisy(40 - 1e-9 * (x - 1700150000) ** 2))
    assert result.nodes_after == 9 and "(x - 17001" in result.tree


def test_shapes_are_found_among_several_inputs_and_without_the_known_laws():
    x, z = np.random.default_rng(2).uniform([[500], [1]], [[540], [5]], (2, 150))
    clean = 7 * z * np.exp(-((x - 523) ** 2) / 12)
    [result] = permprune.refine(None, np.column_stack([x, z]), noisy(clean), known_laws=False)
    assert not any(each.law for each in result.front) and result.nodes_after == 12
    assert result.predict(np.column_stack([x, z])) == pytest.approx(clean, abs=0.1)


def test_a_peak_is_found_in_the_difference_of_two_inputs():
    rows = np.random.default_rng(2).uniform(1, 4, (200, 2))
    clean = np.exp(-np.square(rows[:, 0] - rows[:, 1]) / 2)
    [result] = permprune.refine(None, rows, noisy(clean))
    assert result.nodes_after <= 10
    assert result.predict([[7, 6], [7, 10]]) == pytest.approx(np.exp([-0.5, -4.5]), abs=0.01)


def test_a_season_in_monthly_rows_is_no_alias():
    def curve(year):
        return 320 + 1.3 * (year - 1980) + 2.8 * np.sin(2 * np.pi * year + 0.4)

    year, between = 1980 + (np.arange(150) + 0.5) / 12, 1980 + 12 * X
    assert found(year, noisy(curve(year))).predict(between) == pytest.approx(
        curve(between), abs=0.1
    )


def test_a_submitted_model_gains_a_law_within_its_dialects_operators():
    x = 480 + 60 * X
    y = noisy(12 + 70 * np.exp(-(((x - 514) / 6) ** 2) / 2))
    bloated = " + ".join(f"{k} * tanh((x0 - {500 + 7 * k}) / 9)" for k in range(1, 5))
    options = {"dialect": "infix", "training": "same"}
    [result] = permprune.refine(bloated, x[:, None], y, **options)
    assert result.law == "Gaussian" and values_of(result)["mu"] == pytest.approx(514, abs=0.1)
    [plain] = permprune.refine(bloated, x[:, None], y, vocabulary=["+", "-", "*", "/"], **options)
    assert not any("exp" in each.tree or "^" in each.tree for each in plain.front)


def test_every_form_of_every_law_is_recognised():
    inputs = {at: Expression(Head(VARIABLE, column=at)) for at in range(3)}
    for law in catalogue():
        values = [number(1.37 + at) for at in range(len(law.parameters))]
        match = recognised(instance(law, inputs, values), [law])
        assert [each.signed().code for each in match.values] == [e.code for e in values], law.text


def test_fit_takes_a_name_and_keeps_only_the_optional_parts_that_the_rows_show():
    x = 10 * X
    for level, names in ((0, ["A", "k"]), (4, ["A", "k", "c"])):
        [result] = permprune.fit("exponential decay", x, noisy(level + 30 * np.exp(-0.7 * x)))
        assert (result.law, list(values_of(result))) == ("Exponential decay", names)
        assert values_of(result)["k"] == pytest.approx(0.7, 0.02)


def test_a_named_law_takes_any_formula_of_columns_and_a_constant_for_each_group():
    frame = pd.DataFrame({"A": np.tile(20 + 60 * X, 2), "lot": np.repeat(["p", "q"], len(X))})
    y = np.repeat([2e7, 5e7], len(X)) * np.exp(-6000 / (frame.A + 273.15))
    [result] = permprune.fit("y = Arrhenius(A + 273.15, A[lot])", frame, y)
    assert values_of(result) == pytest.approx({"A_[p]": 2e7, "A_[q]": 5e7, "Ta": 6000})


def test_every_known_law_can_be_fitted_by_its_name():
    frame = pd.DataFrame({"u": 1 + X[:12], "w": 1 + X[12:24]})
    widths = {law.name: len(law.inputs) for law in catalogue()}
    names = [f"{name}({', '.join(frame.columns[: widths[name]])})" for name in standard_laws()]
    results = permprune.fit(names, frame, 3 + frame.u, loss="squared", effort=0.2)
    assert [each.law for each in results] == list(standard_laws())


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("Hill", "Write Hill(x), with your own columns"),
        ("Hill(a, b)", "The input columns are"),
        ("Hill(a, V[b])", "no parameter 'V', only Vmax, K, n"),
        ("Hill(a) + Hill(b)", "the whole formula"),
    ],
)
def test_a_misused_name_gets_its_cause(typed, cause):
    [result] = permprune.fit(typed, pd.DataFrame({"a": X, "b": X**2}), X)
    assert cause in result.error.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a * x / (a + x)", "'a' appears only once"),
        ("a * y", "an input, which is x, t or z"),
        ("a * x; b > 0", "no parameter 'b'"),
        ("a * x; a is positive", "no condition"),
        ("a * erf(x)", "may use only"),
        ("a * (x", "cannot be used"),
        ("a * x" + " + x" * 100, "300 characters"),
    ],
)
def test_a_faulty_law_of_ones_own_is_refused(text, cause):
    with pytest.raises(permprune.RequestError, match=cause):
        found(X, X, laws={"Mine": text})


def test_the_command_reads_laws_from_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = 4 + 6 * X
    pd.DataFrame({"pH": x, "y": noisy(0.9 / (1 + 10 ** (6.8 - x)))}).to_csv("t.csv", index=False)
    laws = '\ufeff# Ours\r\n"Titration" = "top / (1 + 10^(pKa - t)) [+ base]; top > 0"\r\n'
    (tmp_path / "laws.toml").write_bytes(laws.encode())
    shown = CliRunner().invoke(app, "refine --data t.csv --law-file laws.toml").stdout
    assert "(1 + 10^(6.8" in shown and "Titration: top = 0.9" in shown
    fitted = CliRunner().invoke(app, "fit titration t.csv --law-file laws.toml --json").stdout
    [result] = json.loads(fitted)["results"]
    assert result["parameters"][1]["value"] == pytest.approx(6.8, abs=0.01)
    (tmp_path / "laws.toml").write_text("Titration: a * x")
    refused = CliRunner().invoke(app, "fit titration t.csv --law-file laws.toml")
    assert refused.exit_code == 2 and "line 1" in refused.stderr


def test_a_law_by_name_passes_over_the_row_names():
    conc = np.geomspace(0.02, 1, 12)
    X = pd.DataFrame({"rownames": np.arange(1, 13), "conc": conc})
    [result] = permprune.fit("Michaelis-Menten", X, 212 * conc / (0.064 + conc))
    assert "conc" in result.tree and result.loss < 1e-6
    [failed] = permprune.fit("Michaelis-Menten", X.rename(columns={"rownames": "salt"}), conc)
    assert "your own columns in the brackets" in failed.error.message
