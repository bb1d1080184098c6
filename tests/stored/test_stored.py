"""What users stored with each release still opens whole. Each folder was made by make.py."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import permprune
from tests.stored.make import LABELS, X, Y

pytestmark = pytest.mark.parametrize(
    "folder",
    [path.parent for path in Path(__file__).parent.glob("*/results.json")],
    ids=lambda folder: folder.name,
)


def dumps(folder):
    return json.loads((folder / "results.json").read_text())


def test_pickled_and_dumped_results_keep_every_field(folder):
    unpickled = pickle.loads((folder / "results.pickle").read_bytes())
    assert unpickled.keys() == dumps(folder).keys()
    for name, dump in dumps(folder).items():
        for result in (unpickled[name], type(unpickled[name]).model_validate(dump)):
            assert dump.items() <= result.model_dump(mode="json").items()
    assert isinstance(unpickled["pruned"].edits[0], permprune.Edit)
    assert unpickled["pruned"] == permprune.PruneResult.model_validate(dumps(folder)["pruned"])
    assert unpickled["gpdt"].history


def test_json_trees_predict_as_they_did(folder):
    formula, decisions = dumps(folder)["evaluated"], dumps(folder)["gpdt"]["tree"]
    trees = [formula["outputs"]["json"], decisions]
    numbers, classes = permprune.evaluate(trees, X, dialect="json", predictions=True)
    assert numbers.predictions == formula["predictions"]
    assert classes.predictions == LABELS.tolist()
    assert np.mean((numbers.predictions - Y) ** 2) == pytest.approx(formula["loss"])


def test_a_pickled_classifier_predicts(folder):
    classifier = pickle.loads((folder / "classifier.pickle").read_bytes())
    assert classifier.predict(X).tolist() == LABELS.tolist()
    assert classifier.result_.tree == classifier.tree_
