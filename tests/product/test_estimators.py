"""PrunedRegressor and PrunedClassifier, under scikit-learn's own checks and tools."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from gplearn.genetic import SymbolicRegressor
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import permprune
from permprune import PrunedClassifier, PrunedRegressor

X, Y = datasets.load_diabetes(return_X_y=True, as_frame=True)
WEIGHT = np.random.default_rng(0).uniform(0.2, 3, len(Y))


@pytest.mark.parametrize("model", [PrunedRegressor(DecisionTreeRegressor()), PrunedClassifier()])
def test_check_estimator(model):
    outcomes = check_estimator(model, on_skip=None)
    assert sum(outcome["status"] == "passed" for outcome in outcomes) > 50


def test_leaves_hold_the_weighted_means_of_all_the_rows_and_the_result_agrees():
    model = PrunedRegressor(options={"outputs": ["rules"]}).fit(X, Y, sample_weight=WEIGHT)
    model = pickle.loads(pickle.dumps(model))
    leaves, predictions, result = model.estimator_.apply(X), model.predict(X), model.result_
    for leaf in set(leaves):
        own = leaves == leaf
        assert predictions[own] == pytest.approx(np.average(Y[own], weights=WEIGHT[own]))
    np.testing.assert_array_equal(result.predict(X), predictions)
    assert result.nodes_after == model.estimator_.tree_.node_count
    assert result.nodes_before - sum(edit.removed for edit in result.edits) == result.nodes_after
    assert str(predictions[0]) in result.outputs["rules"] and "bmi" in result.outputs["rules"]
    assert "cover the model's structure" in result.warnings[-1].message

    plain = PrunedRegressor(refit=False).fit(X, Y, sample_weight=WEIGHT)
    assert "refitted" not in [warning.code for warning in plain.result_.warnings]
    assert plain.score(X, Y, WEIGHT) < model.score(X, Y, WEIGHT)


def test_it_is_about_as_good_as_a_grid_search_with_no_more_nodes():
    search = GridSearchCV(DecisionTreeRegressor(random_state=0), {"max_leaf_nodes": [2, 4, 8, 16]})
    splits = {"cv": ShuffleSplit(10, test_size=0.25, random_state=0), "return_estimator": True}
    ours, theirs = (
        cross_validate(each, X.to_numpy(), Y, **splits) for each in (PrunedRegressor(), search)
    )
    assert ours["test_score"].mean() > theirs["test_score"].mean() - 0.03
    assert np.mean([each.result_.nodes_after for each in ours["estimator"]]) < 13


def test_a_formula_is_refined_and_refitted():
    rng = np.random.default_rng(0)
    rows = rng.uniform(1, 3, (300, 2))
    y = 2.37 * rows[:, 0] * rows[:, 1] + rng.normal(0, 0.1, 300)
    formula = SymbolicRegressor(population_size=200, generations=5, random_state=0)
    model = PrunedRegressor(formula).fit(rows, y)
    [constant], product = model.result_.constants, rows.prod(axis=1)
    best = product @ y / (product @ product)
    assert constant.value == pytest.approx(best, abs=constant.standard_error / 10)
    np.testing.assert_allclose(model.predict(rows), constant.value * product)
    np.testing.assert_allclose(model.result_.predict(rows), model.predict(rows))
    assert not hasattr(formula, "_program")


def test_inside_and_around_other_estimators():
    inner = make_pipeline(StandardScaler(), PrunedRegressor(DecisionTreeRegressor()))
    grid = {"prunedregressor__margin": [0, 0.1], "prunedregressor__estimator__max_depth": [3]}
    assert GridSearchCV(inner, grid, cv=2).fit(X, Y).score(X, Y) > 0.3

    text = (X[["bmi", "s5"]] > 0).replace({True: "high", False: "low"}).astype(str)
    around = PrunedRegressor(make_pipeline(OneHotEncoder(), DecisionTreeRegressor()))
    assert around.fit(text, Y, sample_weight=WEIGHT).score(text, Y) > 0.25
    logged = TransformedTargetRegressor(DecisionTreeRegressor(), func=np.log, inverse_func=np.exp)
    assert PrunedRegressor(logged).fit(X, Y).score(X, Y) > 0.3
    wine = datasets.load_wine(return_X_y=True)
    model = PrunedClassifier(OneVsRestClassifier(DecisionTreeClassifier())).fit(*wine)
    assert len(model.result_) == 3 and model.score(*wine) > 0.9


def test_a_rare_class_is_kept_and_class_weight_counts():
    labels = np.where(Y > 300, "high", "usual").astype(object)
    labels[0] = "lone"
    model = PrunedClassifier(DecisionTreeClassifier(class_weight="balanced")).fit(X, labels)
    assert model.classes_.tolist() == ["high", "lone", "usual"]
    assert (model.predict(X)[labels == "high"] == "high").mean() > 0.7
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)


def test_too_few_rows_are_not_split():
    model = PrunedRegressor().fit(X[:30], Y[:30])
    assert (
        model.score(X[:30], Y[:30]) == 1
        and "none can be spared" in model.result_.warnings[0].message
    )


@pytest.mark.parametrize(
    "settings",
    [{"validation_share": 1}, {"splits": 0}, {"options": {"holdout": 1}}, {"margin": -1}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(permprune.RequestError, match=next(iter(settings))):
        PrunedRegressor(**settings).fit(X, Y)


def test_scikit_learn_is_optional():
    script = (
        "import sys; sys.modules['sklearn'] = None\n"
        "from permprune import *\nimport permprune, permprune_jobs\n"
        "try: permprune.PrunedRegressor\nexcept PermpruneError as error: print(error)"
    )
    assert b"pip install scikit-learn" in subprocess.check_output([sys.executable, "-c", script])
