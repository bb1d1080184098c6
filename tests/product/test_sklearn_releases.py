"""What scikit-learn's trees gained in 1.10. `.ci/newest` runs the tests that need it."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

import permprune

needs_categories = pytest.mark.skipif(
    "categorical_features" not in DecisionTreeRegressor().get_params(),
    reason="scikit-learn is older than 1.10",
)

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"size": rng.uniform(0, 1, 400), "kind": rng.integers(0, 5, 400)})
Y = 3 * ROWS["kind"].isin([1, 3]).to_numpy() + (ROWS["size"] > 0.5) + rng.normal(0, 0.3, 400)
TRAINING, VALIDATION = (ROWS[:200], Y[:200]), (ROWS[200:], Y[200:])
REQUIRED = ("children_left", "children_right", "feature", "threshold", "value")
STUMP = dict(
    zip(REQUIRED, [[1, -1, -1], [2, -1, -1], [1, -2, -2], [2, -2, -2], [1, 1, 1]], strict=True)
)


@pytest.mark.parametrize(
    "signs",
    [
        {"split_kind": [1, -1, -1]},
        {"split_kind": [2, -1, -1]},
        {"threshold": ["-inf", -2, -2]},
        {"threshold": [-sys.float_info.max, -2, -2]},
    ],
)
def test_the_arrays_of_a_categorical_split_are_refused(signs):
    [result] = permprune.evaluate([STUMP | signs], ROWS, dialect="sklearn")
    assert "Node 0 is a categorical split" in result.error.message


def test_the_kinds_of_split_stay_in_step_with_the_pruned_tree():
    [result] = permprune.prune([STUMP | {"split_kind": [0, -1, -1]}], ROWS, Y, dialect="sklearn")
    assert result.tree["split_kind"] == result.tree["children_left"] == [-1]


@needs_categories
@pytest.mark.parametrize("tree_class", [DecisionTreeRegressor, ExtraTreeRegressor])
def test_a_tree_with_categories_is_refused_in_every_way_that_it_can_come(tree_class):
    model = tree_class(categorical_features=["kind"], random_state=0).fit(*TRAINING)
    with pytest.raises(permprune.ModelError, match=r"\['kind'\] as categories.*OneHotEncoder"):
        permprune.prune_model(model, *VALIDATION)
    with pytest.raises(permprune.ModelError, match="as categories"):
        permprune.PrunedRegressor(model).fit(ROWS, Y)
    arrays = {name: getattr(model.tree_, name) for name in REQUIRED}
    [result] = permprune.prune([arrays], *VALIDATION, dialect="sklearn")
    assert "is a categorical split" in result.error.message


@needs_categories
def test_a_forests_tree_with_categories_is_refused():
    forest = RandomForestRegressor(1, categorical_features=[1]).fit(ROWS.to_numpy(), Y)
    with pytest.raises(permprune.ModelError, match="as categories"):
        permprune.prune_model(forest.estimators_[0], *VALIDATION)


@pytest.mark.parametrize("encoder", [OneHotEncoder(), TargetEncoder(target_type="continuous")])
def test_the_advice_for_categories_works(encoder):
    encoding = make_column_transformer((encoder, ["kind"]), remainder="passthrough")
    model = make_pipeline(encoding, DecisionTreeRegressor(random_state=0)).fit(*TRAINING)
    pruned = permprune.prune_model(model, *VALIDATION)
    assert pruned[-1].tree_.node_count < 100 and pruned.score(*VALIDATION) > 0.85


@needs_categories
def test_a_pruned_tree_is_as_scikit_learn_would_have_built_it():
    model = DecisionTreeRegressor(categorical_features="from_dtype").fit(*TRAINING)
    tree = pickle.loads(pickle.dumps(permprune.prune_model(model, *VALIDATION))).tree_
    assert tree.node_count < model.tree_.node_count
    assert tree.split_kind.tolist() == np.where(tree.children_left < 0, -1, 0).tolist()
