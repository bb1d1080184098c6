"""Models whose fitness ignored their offset and factor."""

import json
import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from deap import gp
from gplearn.fitness import make_fitness
from gplearn.genetic import SymbolicRegressor
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app

rng = np.random.default_rng(0)
X, NEW = rng.uniform(-2, 2, (100, 3)), rng.uniform(-2, 2, (500, 3))
TREE = "0.001 * (x0 * x1 + sin(x0) + 0.001 * x2 + (x1 - x1))"
CALLS = pytest.mark.parametrize("call", [permprune.prune, permprune.refine])


def law(rows):
    return 50 + 20 * (rows[:, 0] * rows[:, 1] + np.sin(rows[:, 0]))


Y = law(X) + rng.normal(0, 2, 100)


def outputs_of(tree, rows):
    [result] = permprune.evaluate(tree, rows, dialect="infix", predictions=True)
    return np.array(result.predictions)


def correlation(outputs):
    return np.corrcoef(outputs, law(NEW))[0, 1]


@CALLS
@pytest.mark.parametrize("backend", ["cpu", pytest.param("numpy", marks=pytest.mark.slow)])
def test_the_tree_stays_unscaled_and_all_else_is_of_the_scaled_one(call, backend):
    options = {"linear_scaling": True, "outputs": ["infix"], "holdout": (NEW, law(NEW))}
    options |= {"effort": 0.2} if call is permprune.refine else {}
    [result] = call(TREE, X, Y, dialect="infix", backend=backend, **options)
    assert "x2" not in result.tree and result.nodes_after <= 8 and result.nodes_before == 16
    assert not result.warnings and result.holdout.loss_after < 0.5

    own = outputs_of(result.tree, X)
    factor, offset = np.polyfit(own, Y, 1)
    assert (result.scaling.offset, result.scaling.factor) == pytest.approx((offset, factor), 1e-3)
    assert result.loss_after == pytest.approx(np.mean((offset + factor * own - Y) ** 2), 1e-4)
    copy = pickle.loads(pickle.dumps(result))
    for scaled in (result.predict(X), copy.predict(X), outputs_of(result.outputs["infix"], X)):
        assert scaled == pytest.approx(offset + factor * own, abs=0.05)
    assert "without the scaling" in permprune.html_report([result, copy])


@CALLS
def test_by_default_a_tree_that_is_good_only_once_scaled_is_not_lost(call):
    [result] = call(TREE, X, Y, dialect="infix")
    assert correlation(outputs_of(result.tree, NEW)) > 0.999 and "x1 - x1" not in result.tree
    [as_it_stands] = permprune.evaluate(result.tree, X, Y, dialect="infix")
    assert result.loss_after == pytest.approx(as_it_stands.loss)
    codes = [each.code for each in result.warnings]
    assert ("needs_scaling" in codes) == (result.loss_after > 10)


def test_a_refined_tree_still_rises_with_the_targets():
    y = 5 - 3 * X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 100)
    tree = "(0.05 * x2 - x0) * x1 * 7"
    [result] = permprune.refine(tree, X, y, dialect="infix", linear_scaling=True)
    assert outputs_of(result.tree, X) == pytest.approx(-X[:, 0] * X[:, 1])


@CALLS
def test_the_service_and_the_command_scale_alike(call, url, tmp_path, monkeypatch):
    [here] = call(TREE, X, Y, dialect="infix", linear_scaling=True)
    with permprune.Client(url) as client:
        [served] = getattr(client, call.__name__)(TREE, X, Y, dialect="infix", linear_scaling=True)
    assert served.tree == here.tree and served.predict(NEW) == pytest.approx(here.predict(NEW))
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=["x0", "x1", "x2"]).assign(y=Y).to_csv("rows.csv", index=False)
    (tmp_path / "tree.txt").write_text(TREE)
    command = f"{call.__name__} tree.txt rows.csv --dialect infix --linear-scaling"
    assert f"an offset of {here.scaling.offset:.6g}" in CliRunner().invoke(app, command).stdout
    [printed] = json.loads(CliRunner().invoke(app, f"{command} --json").stdout)["results"]
    assert printed["tree"] == here.tree


@pytest.mark.parametrize("simplify", [permprune.prune_model, permprune.refine_model])
def test_a_set_without_a_product_gains_none_from_the_scaling(simplify):
    pset = gp.PrimitiveSet("main", 3)
    pset.addPrimitive(operator.sub, 2)
    pset.addPrimitive(np.sin, 1, name="sin")
    tree = gp.PrimitiveTree.from_string("sub(sub(sin(ARG0), ARG1), sub(ARG2, ARG2))", pset)
    y = 7 - 30 * (np.sin(X[:, 0]) - X[:, 1]) + rng.normal(0, 1, 100)
    assert str(simplify(tree, X, y, pset=pset, linear_scaling=True)) == "sub(sin(ARG0), ARG1)"


def evolved(metric):
    settings = {"population_size": 200, "generations": 5, "parsimony_coefficient": 0}
    model = SymbolicRegressor(metric=metric, stopping_criteria=1.0, random_state=0, **settings)
    return model.fit(X, Y)


@pytest.mark.parametrize("simplify", [permprune.prune_model, permprune.refine_model])
def test_a_model_of_gplearn_keeps_its_correlation(simplify, url):
    model = evolved("pearson")
    copy, result = simplify(model, X, Y, return_report=True)
    assert abs(correlation(copy.predict(NEW))) > 0.99 * abs(correlation(model.predict(NEW))) > 0.9
    assert result.loss_after < Y.var() / 5 and copy._program.length_ <= model._program.length_
    with permprune.Client(url) as client:
        assert str(simplify(model, X, Y, service=client)) == str(copy)


def median_error(y, predictions, weights):
    return float(np.median(np.abs(y - predictions)))


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        ("spearman", "'spearman'"),
        (make_fitness(function=median_error, greater_is_better=False), "'median_error'"),
    ],
)
def test_any_other_metric_is_refused_by_name(metric, name):
    model = evolved(metric)
    with pytest.raises(permprune.ModelError, match=name):
        permprune.prune_model(model, X, Y)
    same = permprune.prune_model(model, X, Y, rule="identical")
    assert same.predict(X) == pytest.approx(model.predict(X))
