"""The GP job's preset for tables, and its estimator."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import check_estimator

import permprune
from permprune_core.trees.table import Table
from permprune_jobs import GPRegressor, JobResult, run_gp, sample_function
from permprune_jobs._gp.job import baselines

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(1, 5, (300, 3)), columns=["q", "r", "unused"])
Y = 8.99 * X["q"] / X["r"] ** 2 + rng.normal(0, 0.1, 300)
QUICK = {"evaluations": 3000}


def test_the_default_preset_breeds_what_the_first_release_bred():
    runs = (
        run_gp(*sample_function("french"), evaluations=400, node_limit=16, seed=s) for s in (3, 5)
    )
    assert [result.original for result in runs] == [
        "aq(-aq(0.7 - x0, 0.5) - 0.6, x0)",
        "aq(aq(x0, 0.7) - 0.9, x0 * (x0 * x0))",
    ]


def test_it_finds_a_law_in_awkward_units(url):
    rows, y = X * [1e-9, 1e4, 1], Y * 1e-17
    model = pickle.loads(pickle.dumps(GPRegressor(**QUICK).fit(rows, y)))
    assert model.result_.nodes_after <= 8 and "unused" not in model.formula_
    truth = 8.99 * 2 * rows["q"] / (2 * rows["r"]) ** 2
    np.testing.assert_allclose(model.predict(2 * rows), truth, rtol=0.01)
    [written] = permprune.evaluate(model.formula_, rows, dialect="infix", predictions=True)
    assert written.predictions == model.predict(rows).tolist()
    assert GPRegressor(url=url, **QUICK).fit(rows, y).formula_ == model.formula_


@pytest.mark.slow
def test_check_estimator():
    outcomes = check_estimator(GPRegressor(evaluations=30, population=30), on_skip=None)
    assert sum(outcome["status"] == "passed" for outcome in outcomes) > 40


@pytest.mark.parametrize("operators", ["add,mul", "sin", "aq max"])
def test_only_the_chosen_operators_and_the_scaling_appear(operators):
    settings = {"operators": operators, "evaluations": 300, "population": 50, "prune_every": 2}
    result = run_gp((X[:200], Y[:200]), (X[200:], Y[200:]), preset="table", **settings)
    used = {node.get("op") for point in result.front for node in point.outputs["json"]["nodes"]}
    assert used <= {None, "add", "mul", *operators.replace(",", " ").split()}


def test_the_command_keeps_its_fields_and_shows_its_rivals(command):
    X.assign(force=Y).to_csv("data.csv", index=False)
    flags = ("gp", "--data", "data.csv", "--evaluations", 1500, "--population", 150)
    result = command(*flags, "--json", "--report", "r.html")
    assert result.keys() >= JobResult.model_fields.keys() - {
        "proposals",
        "scaling_before",
        "scaling",
        "chi_squared",
        "degrees_of_freedom",
    }
    assert result["status"] == "pruned" and result["test_loss"] < 0.02
    assert result["tree"] in [point["tree"] for point in result["front"]]
    assert "<svg" in Path("r.html").read_text(encoding="utf-8")
    shown = command(*flags, "--rule", "identical")
    assert "Pruned:" in shown.stdout and "class labels" not in shown.stderr
    formula, line, constant = (
        float(row.split("R² ")[1].split(",")[0]) for row in shown.stdout.splitlines()[-3:]
    )
    assert formula > 0.99 > line > 0.3 > 0 >= constant
    assert "default rule" in command(*flags, "--rule", "rockett", "--refine", status=2).stderr
    assert "operators" in command(*flags, "--operators", "add,cosine", status=2).stderr


def test_the_straight_line_is_scikit_learns():
    rows = X.assign(flat=1.0).to_numpy() + 1e6
    line = LinearRegression().fit(rows[:200], Y[:200])
    expected = np.mean((line.predict(rows[200:]) - Y[200:]) ** 2)
    found = baselines(Table(rows[:200], Y[:200]), Table(rows[200:], Y[200:]))
    assert found["line"] == pytest.approx(expected)


def test_a_target_of_classes_gets_a_warning(command):
    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    assert (
        "0, 1, 2, and looks like class labels"
        in command("gp", "--data", "iris.csv", "--evaluations", 50).stderr
    )


def test_values_that_would_overflow_are_refused():
    with pytest.raises(permprune.RequestError, match="Rescale"):
        GPRegressor().fit(X, Y * 1e200)
