"""A result predicts, converts and draws itself, also after pickling."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from gplearn.functions import make_function
from gplearn.genetic import SymbolicRegressor
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import permprune

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.uniform(1, 3, (5000, 3)), columns=["u", "v", "w"])
Y = 2 * FRAME["u"] / FRAME["v"] + rng.normal(0, 0.1, 5000)
TREE = "add(div(mul(2.01, u), v), mul(0.001, bump(w)))"
READING = {"dialect": "gplearn", "operators": {"bump(x)": "1 / (1 + x^4)"}}


def reopened(value):
    return pickle.loads(pickle.dumps(value))


def but_for_rows(result):
    """The words of its report, less the plots of its rows and the note that a pickle has none."""
    plots = r"<figure.*?</figure>|<h3>Predictions on.*?</h3>|<p[^>]*>A pickled result keeps.*?</p>"
    return re.sub(plots, "", permprune.html_report(result), flags=re.DOTALL).split()


@pytest.mark.parametrize("call", ["prune", "refine"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_pickled_result_does_all_that_the_original_does(call, is_remote, url):
    with permprune.Client(url) as client:
        trees = [TREE, "bump(v)", "add(u"]
        results = getattr(client if is_remote else permprune, call)(trees, FRAME, Y, **READING)
    copies = reopened(reopened(results))
    assert copies == results and len(pickle.dumps(results[0])) < FRAME.to_numpy().nbytes / 4
    assert "Start with" in permprune.html_report(copies)
    for result, copy in zip(results[:2], copies, strict=False):
        assert np.mean((copy.predict(FRAME) - Y) ** 2) == pytest.approx(result.loss_after)
        assert copy.to_sympy() == result.to_sympy()
        assert but_for_rows(copy) == but_for_rows(result)
    with pytest.raises(permprune.PermpruneError, match="was not read"):
        copies[2].predict(FRAME)


def test_a_frame_goes_by_name_and_an_array_by_position():
    [result] = permprune.prune(TREE, FRAME, Y, **READING)
    expected = (2.01 * FRAME["u"] / FRAME["v"]).to_numpy()
    for X in (FRAME[["v", "u"]].assign(note="seen"), FRAME.to_numpy(), FRAME.to_numpy().tolist()):
        np.testing.assert_array_equal(result.predict(X), expected)
    assert np.isinf(result.predict([[np.inf, 1, 1]])[0])
    for X, message in [
        (FRAME[["u", "w"]], "lack the column 'v'"),
        (np.ones((2, 2)), "takes 3 columns, not 2"),
        ([["a", 1, 1]], "as numbers"),
    ]:
        with pytest.raises(permprune.RequestError, match=message):
            result.predict(X)
    with pytest.raises(permprune.PermpruneError, match="dumped"):
        permprune.PruneResult.model_validate(result.model_dump()).predict(FRAME)


def test_a_decision_tree_in_a_pipeline():
    X, y = load_iris(return_X_y=True, as_frame=True)
    y = np.array(["setosa", "versicolor", "virginica"])[y]
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(X[::2], y[::2])
    pruned, result = permprune.prune_model(model, X[1::2], y[1::2], return_report=True)
    assert reopened(result).predict(X).tolist() == pruned.predict(X).tolist()
    assert "The pruned decision tree" in reopened(result)._repr_html_()


def test_a_lambda_cannot_stop_a_result_from_being_pickled():
    bump = make_function(function=lambda a: 1 / (1 + a * a), name="bump", arity=1, wrap=False)
    formula = SymbolicRegressor(
        function_set=("mul", bump), population_size=50, generations=2, random_state=0
    )
    model = make_pipeline(FunctionTransformer(lambda X: 2 * X), formula).fit(FRAME[:99], Y[:99])
    pruned, result = permprune.prune_model(model, FRAME[99:199], Y[99:199], return_report=True)
    np.testing.assert_allclose(result.predict(FRAME), pruned.predict(FRAME))
    assert but_for_rows(reopened(result)) == but_for_rows(result)
    with pytest.raises(permprune.PermpruneError, match="did not survive pickling"):
        reopened(result).predict(FRAME)
