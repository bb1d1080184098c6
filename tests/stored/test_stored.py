"""What users stored with each release still opens whole. Each folder was made by make.py."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import sympy
from sklearn.base import clone

import permprune
from tests.stored.make import LABELS, X, Y


def in_each_folder_with(name):
    folders = sorted(path.parent for path in Path(__file__).parent.glob(f"*/{name}"))
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: folder.name)


def dumps(folder):
    return json.loads((folder / "results.json").read_text())


@in_each_folder_with("results.json")
def test_pickled_and_dumped_results_keep_every_field(folder):
    unpickled = pickle.loads((folder / "results.pickle").read_bytes())
    assert unpickled.keys() == dumps(folder).keys()
    for name, dump in dumps(folder).items():
        for result in (unpickled[name], type(unpickled[name]).model_validate(dump)):
            assert dump.items() <= result.model_dump(mode="json").items()
    assert isinstance(unpickled["pruned"].edits[0], permprune.Edit)
    assert unpickled["pruned"] == permprune.PruneResult.model_validate(dumps(folder)["pruned"])
    assert unpickled["gpdt"].history


@in_each_folder_with("results.json")
def test_json_trees_predict_as_they_did(folder):
    formula, decisions = dumps(folder)["evaluated"], dumps(folder)["gpdt"]["tree"]
    trees = [formula["outputs"]["json"], decisions]
    numbers, classes = permprune.evaluate(trees, X, dialect="json", predictions=True)
    assert numbers.predictions == formula["predictions"]
    assert classes.predictions == LABELS.tolist()
    assert np.mean((numbers.predictions - Y) ** 2) == pytest.approx(formula["loss"])


@in_each_folder_with("results.json")
def test_a_pickled_classifier_predicts(folder):
    classifier = pickle.loads((folder / "classifier.pickle").read_bytes())
    assert classifier.predict(X).tolist() == LABELS.tolist()
    assert classifier.result_.tree == classifier.tree_
    assert classifier.feature_importances_.tolist() == [1, 0]


@in_each_folder_with("models.pickle")
def test_pickled_models_predict_as_they_did(folder):
    models = pickle.loads((folder / "models.pickle").read_bytes())
    for name, expected in json.loads((folder / "predictions.json").read_text()).items():
        expected = expected if isinstance(expected[0], str) else pytest.approx(expected)
        assert models[name].predict(X).tolist() == expected


@in_each_folder_with("models.pickle")
def test_pickled_results_still_draw_and_reach_sympy(folder):
    models = pickle.loads((folder / "models.pickle").read_bytes())
    for result in (models["pruned"], models["refined"], models["decisions"]):
        assert "<svg" in result._repr_html_()
    formula = models["refined"].to_sympy()
    function = sympy.lambdify(list(formula.free_symbols), formula)
    assert function(X[:, 0]) == pytest.approx(models["refined"].predict(X))


def test_a_result_of_the_first_release_says_why_it_cannot_predict():
    results = pickle.loads((Path(__file__).parent / "b0f5541/results.pickle").read_bytes())
    with pytest.raises(permprune.PermpruneError, match="pickled by the first release"):
        results["pruned"].predict(X)
    assert results["evaluated"].constants is None


@in_each_folder_with("models.pickle")
def test_pickled_estimators_have_every_setting_and_fit_again(folder):
    models = pickle.loads((folder / "models.pickle").read_bytes())
    for name in ("gp_regressor", "pruned_regressor"):
        assert clone(models[name]).fit(X, Y).score(X, Y) > 0.5


@in_each_folder_with("bands.json")
def test_pickled_results_give_the_bands_that_they_did(folder):
    models = pickle.loads((folder / "models.pickle").read_bytes())
    for name, band in json.loads((folder / "bands.json").read_text()).items():
        assert np.array(models[name].predict(X, 0.9)) == pytest.approx(np.array(band))


@in_each_folder_with("models.pickle")
def test_pickled_results_of_one_table_are_recommended_from(folder):
    models = pickle.loads((folder / "models.pickle").read_bytes())
    assert "Start with" in permprune.html_report([models["pruned"], models["refined"]])
