"""A name that may mean a column is never fitted as a parameter without asking."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app

T = np.linspace(0, 40, 30)
DECAY = 30 * np.exp(-T / 14) + 5


def fitted(formula, columns, **options):
    X = np.random.default_rng(0).uniform(1, 2, (30, len(columns)))
    [result] = permprune.fit(formula, X, X.sum(axis=1), columns=columns, effort=0.1, **options)
    return result


@pytest.mark.parametrize("formula", ["a*exp(-x/tau) + c", "Y = a exp(-X/tau) + c + 0 X(1 - X)"])
@pytest.mark.parametrize("name", ["minutes", "t (min)"])
def test_x_is_the_only_column(url, formula, name):
    table = pd.DataFrame({name: T})
    with permprune.Client(url) as client:
        results = [caller.fit(formula, table, DECAY)[0] for caller in (permprune, client)]
    for result in results:
        assert [each.value for each in result.parameters] == pytest.approx([30, 14, 5])
        assert name in result.tree and result.predict(table) == pytest.approx(DECAY)


@pytest.mark.parametrize("saved", ["law.txt", "law.json"])
def test_what_was_fitted_in_x_predicts_from_a_wider_table(tmp_path, saved):
    data, new, saved = (str(tmp_path / name) for name in ("d.csv", "new.csv", saved))
    table = pd.DataFrame({"who": "me", "minutes": [np.nan, *T[1:]], "activity": DECAY})
    table.to_csv(data, index=False)
    pd.DataFrame({"x": [99], "minutes": [0]}).to_csv(new, index=False)
    assert (
        CliRunner().invoke(app, ["fit", "a*exp(-x/tau) + c", data, "--out", saved]).exit_code == 0
    )
    run = CliRunner().invoke(app, ["predict", saved, new, "--dialect", "infix"])
    assert float(run.stdout.split()[1]) == pytest.approx(35)


@pytest.mark.parametrize(
    ("formula", "columns", "name", "mention"),
    [
        ("k * q1 * q3", ["q1", "q2"], "q3", "column 'q2'"),
        ("A * exp(-t)", ["t", "a"], "A", "column 'a'"),
        ("a * temp + tmep^2", ["temp"], "tmep", "column 'temp'"),
        ("u * emperature", ["u", "temperature"], "emperature", "column 'temperature'"),
        ("u * times", ["u", "time"], "times", "column 'time'"),
        ("u * temp", ["u", "temperature"], "temp", "column 'temperature'"),
        ("u * T", ["u", "T (K)"], "T", "column 'T (K)'"),
        ("u * x", ["u", "w"], "x", "'u', 'w'"),
        ("u * x", ["u"], "x", "only input column"),
        ("2 * t", ["minutes"], "t", "reads no column"),
    ],
)
def test_a_name_that_may_mean_a_column_is_asked_about(formula, columns, name, mention):
    error = fitted(formula, columns).error
    assert error.code == "ambiguous_name" and mention in error.message
    settled = fitted(formula, columns, parameters={name: {}})
    assert name in [each.name for each in settled.parameters]


@pytest.mark.parametrize(
    ("formula", "columns", "names"),
    [
        ("(T - T0) / Tc + T_ref", ["T"], ["T0", "Tc", "T_ref"]),
        ("T0 + u * temp0 + k_temp * u^2", ["u", "T", "temp"], ["T0", "temp0", "k_temp"]),
        ("q1 * q2 * q3 + R * r", ["q1", "q2", "r"], ["q3", "R"]),
        ("b1 * x1 + b2 + a", ["x1", "x2", "age"], ["b1", "b2", "a"]),
        ("Vmax * S / (Km + S) + rate", ["S", "Tmax", "date"], ["Vmax", "Km", "rate"]),
        ("a * (x - x0)^2", ["minutes"], ["a", "x0"]),
        ("2 * X1 * X2", ["x1", "x2"], ["c1"]),
        ("c", ["u"], ["c"]),
    ],
)
def test_ordinary_names_need_no_declaration(formula, columns, names):
    assert [each.name for each in fitted(formula, columns).parameters] == names


def test_the_command_takes_a_parameter_without_a_start(tmp_path):
    pd.DataFrame({"t": T, "a": T**2, "y": 3 * T}).to_csv(tmp_path / "d.csv", index=False)
    command = ["fit", "A * t", str(tmp_path / "d.csv"), "--json"]
    assert CliRunner().invoke(app, command).exit_code == 1
    [result] = json.loads(CliRunner().invoke(app, [*command, "--parameters", "A"]).stdout)[
        "results"
    ]
    assert result["parameters"][0]["value"] == pytest.approx(3)
