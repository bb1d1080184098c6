"""Decision trees, on every back end."""

import numpy as np
import pytest

from benchmarks.corpus import library_models
from permprune_core.trees.labels import canonical
from permprune_core.trees.table import Table
from tests.engine.calls import NUMPY, evaluate, leaf_counts, prune, table
from tests.engine.random_trees import staircases

MODELS = library_models("sklearn")


def leaf(value, count=None):
    return {"value": value} if count is None else {"value": value, "count": count}


def tree_of(*nodes, **fields):
    return {"version": 1, "nodes": list(nodes), **fields}


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def with_counts(tree):
    """The corpus lacks training counts, so give each leaf two rows."""
    counts = np.full(len(tree["feature"]), 2.0)
    for node in reversed(np.flatnonzero(np.array(tree["children_left"]) >= 0)):
        counts[node] = counts[tree["children_left"][node]] + counts[tree["children_right"][node]]
    return tree | {"weighted_n_node_samples": counts.tolist()}


@pytest.mark.parametrize("rule", ["noninferior", "identical", "rockett", "rockett-literal"])
def test_every_back_end_and_tile_size_gives_the_same_bits(make_backend, rule, once):
    for model in MODELS[::2]:
        arguments = ([model.tree, with_counts(model.tree)], model.validation, "sklearn", model.test)
        options = {"rule": rule, "explain": True, "permutations": 500}
        expected = once(prune, NUMPY, *arguments, **options)
        for tile_bytes in (2**22, 200_000):  # neither is NumPy's own
            assert prune(make_backend(tile_bytes), *arguments, **options) == expected


@pytest.mark.parametrize("explain", [False, True])
def test_edits_that_are_tested_together_are_numpys(kernels, explain):
    trees, rows = staircases(12, 700)
    options = {"explain": explain, "permutations": 1000, "margin": 0.01, "correction": "by"}
    expected = prune(NUMPY, trees, rows, "json", **options)
    assert prune(kernels, trees, rows, "json", **options) == expected
    if explain:
        tested = [each for own in expected for each in own["proposals"] if each["p"] is not None]
        assert {"applied", "rejected", "guarded", "deferred"} <= {e["decision"] for e in tested}


@pytest.mark.parametrize("loss", [None, "log"])
def test_edits_use_scikit_learns_numbers_and_replay_to_the_result(backend, loss):
    for model in (model for model in MODELS if loss is None or model.task == "classification"):
        tree = with_counts(model.tree)
        [result] = prune(backend, [tree], model.validation, "sklearn", loss=loss)
        cut = {key: list(tree[key]) for key in ("children_left", "children_right")}
        for edit in result["edits"]:
            cut["children_left"][edit["node"]] = cut["children_right"][edit["node"]] = -1
        by_hand, ours = evaluate(
            backend, [tree | cut, result["tree"]], model.validation, "sklearn", loss=loss
        )
        assert by_hand == ours
        assert (ours["nodes"], ours["loss"]) == (result["nodes_after"], result["loss_after"])
        assert len(result["tree"]["feature"]) == result["nodes_after"]


def test_scikit_learn_rounds_to_float32_and_routes_missing_values(backend):
    stump = {
        "children_left": [1, -1, -1],
        "children_right": [2, -1, -1],
        "feature": [0, -2, -2],
        "value": [[[0]], [[1]], [[2]]],
    }
    trees = [
        stump | {"threshold": [0.5, -2, -2], "missing_go_to_left": [1, 0, 0]},
        stump | {"threshold": [np.inf, -2, -2], "missing_go_to_left": [0, 0, 0]},
    ]
    results = evaluate(backend, trees, table(x=[0.5 + 1e-9, 0.5 + 1e-7, np.nan]), "sklearn")
    assert [result["predictions"] for result in results] == [[1, 2, 1], [1, 1, 2]]


@pytest.mark.parametrize("x", [1e-40, -1e-40, 1e-45, 7e-46, 7.1e-46, 1.17549433e-38, 1e39])
def test_float32_rounding_holds_at_the_ends_of_its_range(backend, x):
    with np.errstate(over="ignore"):
        rounded = float(np.float32(x))
    cuts = [float(np.nextafter(rounded, -np.inf)), rounded]
    tree = tree_of({"split": 0, "cuts": cuts, "float32": True, "value": 0}, *map(leaf, range(3)))
    assert evaluate(backend, [tree], table(x=[x]), "json")[0]["predictions"] == [1]


def test_multiway_splits_on_categories_and_cuts(backend):
    tree = tree_of(
        {"split": "colour", "categories": ["red", "green", 7], "missing": 1, "value": "no"},
        leaf("yes"),
        leaf("no"),
        {"split": "size", "cuts": [1, 2], "value": "no"},
        *map(leaf, ["small", "medium", "large"]),
        classes=["no", "yes", "small", "medium", "large"],
    )
    colours = np.array(["red", "green", "teal", None, 7.0, 7.0, 7.0], dtype=object)
    X = np.column_stack([np.full(7, np.nan), [0, 0, 0, 0, 1, 2, 2.5]])
    labels = np.array(["yes", "no", "no", "other", "small", "small", "large"], dtype=object)
    rows = Table(X, names=("colour", "size"), text={0: colours}, labels=labels)
    [result] = evaluate(backend, [tree], rows, "json", outputs=["rules"])
    assert result["predictions"] == ["yes", "no", "no", "no", "small", "medium", "large"]
    assert result["loss"] == 2 / 7
    assert result["outputs"]["rules"].splitlines()[1:5] == [
        "if colour is green (or unknown): no",
        "if colour is 7:",
        "    if size <= 1.0 (or unknown): small",
        "    if 1.0 < size <= 2.0: medium",
    ]


def test_only_equal_leaves_merge_as_identical_even_if_no_row_visits_the_others(backend):
    split = {"split": "x", "cuts": [100], "value": 1}
    tree = tree_of(
        {"split": "x", "cuts": [0], "value": 1}, split, leaf(1), leaf(1), split, leaf(1), leaf(9)
    )
    [result] = prune(
        backend, [tree], table(x=np.arange(40), y=np.ones(40)), "json", rule="identical"
    )
    assert [(edit["node"], edit["evidence"]) for edit in result["edits"]] == [(1, "identical")]


@pytest.mark.parametrize(
    ("far", "rows", "kept"), [(50, 40, True), (1.5, 40, False), (1.5, 3, False)]
)
def test_the_training_data_veto_the_loss_of_an_unvisited_branch(backend, far, rows, kept):
    root = {"split": "x", "cuts": [100], "value": (99 + far) / 100, "count": 100}
    y = root["value"] + np.resize([1, -1], rows)
    [result] = prune(
        backend, [tree_of(root, leaf(1, 99), leaf(far, 1))], table(x=np.arange(rows), y=y), "json"
    )
    assert [edit["evidence"] for edit in result["edits"]] == ([] if kept else ["reduced-error"])
    assert ("few_rows" in codes(result)) == (rows < 8)


def test_without_counts_few_rows_allow_identical_edits_only(backend):
    tree = tree_of({"split": "x", "cuts": [100], "value": 2}, leaf(1), leaf(3))
    [few], [enough] = (
        prune(backend, [tree], table(x=np.arange(n), y=np.full(n, 2)), "json") for n in (7, 8)
    )
    assert few["status"] == "unchanged" and "needs_training_counts" in codes(few)
    assert enough["tree"] == tree_of(leaf(2.0))


def test_one_request_may_mix_expressions_regressors_and_classifiers(backend):
    trees = [
        tree_of(leaf(1), classes=[1, 0]),
        tree_of({"op": "neg"}, {"op": "neg"}, {"variable": "x"}),
        tree_of(leaf(0.5)),
        tree_of(leaf("0"), classes=["0", "other"]),
    ]
    rows = table(x=np.arange(12) % 3 == 0, y=np.arange(12) % 3 == 0)
    results = prune(backend, trees, rows, "json")
    assert [result["loss_after"] for result in results] == [2 / 3, 0, 0.25, 1 / 3]
    assert results == [prune(backend, [tree], rows, "json")[0] for tree in trees]


def test_leaf_counts_follow_each_trees_own_classes_and_the_weights(make_backend):
    nodes = ({"split": "x", "cuts": [1, 9], "value": 0}, leaf(0), leaf(1), leaf(0))
    one, other = tree_of(*nodes, classes=[0, 1]), tree_of(*nodes, classes=[1, 0, 5])
    rows = table(x=[0, 1, 2, 3, 4], y=[0, 1, 1, 1, 7], weight=[1, 2, 0.5, 3, 8])
    counts, swapped = [[1, 2], [0, 3.5], [0, 0]], [[2, 1, 0], [3.5, 0, 0], [0, 0, 0]]
    for backend in (make_backend(), make_backend(64)):
        found = leaf_counts(backend, [one, other, tree_of(leaf(2)), one], rows, "json")
        assert found == [counts, swapped, None, counts]


@pytest.mark.parametrize("loss", [None, "log"])
def test_leaf_counts_on_the_corpus_are_those_of_a_plain_walk(backend, loss):
    for model in (model for model in MODELS if model.task == "classification"):
        tree, rows = model.tree, model.validation
        classes = list(map(canonical, tree["classes"]))
        expected = np.zeros((len(tree["feature"]), len(classes)))
        for row, label in zip(rows.X.astype(np.float32).tolist(), rows.target, strict=True):
            node = 0
            while tree["children_left"][node] >= 0:
                x = row[tree["feature"][node]]
                left = (
                    tree["missing_go_to_left"][node]
                    if x != x
                    else x <= float(tree["threshold"][node])
                )
                node = tree["children_left" if left else "children_right"][node]
            expected[node, classes.index(canonical(label))] += 1
        [counts] = leaf_counts(backend, [tree], rows, "sklearn", loss=loss)
        assert counts == expected[np.array(tree["children_left"]) < 0].tolist()
