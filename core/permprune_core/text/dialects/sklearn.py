"""The arrays of a scikit-learn decision tree's `tree_`, as an object of lists."""

import sys
from typing import Any

import numpy as np

from permprune_core.text.dialect import Notation
from permprune_core.text.dialects.decision_trees import build_decision_tree, read_labels
from permprune_core.trees.arrays import Floats
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.errors import TreeError
from permprune_core.trees.tree import Tree, depths

LEAF, UNDEFINED = -1, -2
_BY_THRESHOLD = 0  # as a `split_kind`
_REQUIRED = ("children_left", "children_right", "feature", "threshold", "value")
_COUNTS = ("n_node_samples", "weighted_n_node_samples")
_OPTIONAL = ("missing_go_to_left", "split_kind", "impurity", *_COUNTS)
CATEGORIES_ADVICE = (
    "scikit-learn's splits by sets of categories cannot be pruned. Fit the tree without "
    "`categorical_features`, after a OneHotEncoder or a TargetEncoder for those columns."
)


class SklearnNotation(Notation):
    def read(self, source: object) -> Tree:
        if not isinstance(source, dict) or not all(key in source for key in _REQUIRED):
            raise TreeError("syntax", f"A sklearn tree is an object with {', '.join(_REQUIRED)}.")
        arrays = {key: _read_array(source, key) for key in _array_keys(source)}
        _check_arrays(arrays)
        table, counts = arrays["value"].reshape(len(arrays["value"]), -1), _training_counts(arrays)
        values, classes, shares = table[:, 0], source.get("classes"), None
        if classes is not None or table.shape[1] > 1:
            numbered, totals = list(range(table.shape[1])), table.sum(axis=1)
            classes = read_labels(numbered if classes is None else classes, "classes")
            if len(classes) != table.shape[1] or (table < 0).any() or not totals.all():
                raise TreeError("syntax", "`value` has each node's share of each of `classes`.")
            if counts is None and not np.allclose(totals, 1):  # before scikit-learn 1.4
                counts = totals
            values, shares = table.argmax(axis=1).astype(np.float64), table / totals[:, None]
        names = [] if source.get("feature_names") is None else source["feature_names"]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise TreeError("syntax", "`feature_names` is a list of strings.")
        splits = _read_splits(arrays, dict(enumerate(names)) if self.scope.columns else {})
        model = DecisionModel(splits, values, classes, shares, counts, source)
        return build_decision_tree(model, self.scope)

    def write(self, tree: Tree) -> dict[str, Any]:
        """Writes compact arrays, with the nodes in their old order."""
        if not isinstance(tree, DecisionTree):
            raise TreeError("syntax", "Dialect sklearn holds only decision trees.")
        source, nodes = dict(tree.model.source), tree.nodes.take(tree.nodes["origin"].argsort())
        kept, is_leaf = nodes["origin"], nodes["arity"] == 0
        source |= {key: [source[key][at] for at in kept.tolist()] for key in _array_keys(source)}
        left, right, feature, threshold = (_read_array(source, key) for key in _REQUIRED[:4])
        # Strict JSON has no infinity, and the largest float routes every row the same way.
        threshold = np.clip(threshold, -sys.float_info.max, sys.float_info.max)
        changed = {
            "children_left": np.where(is_leaf, LEAF, np.searchsorted(kept, left)),
            "children_right": np.where(is_leaf, LEAF, np.searchsorted(kept, right)),
            "feature": np.where(is_leaf, UNDEFINED, feature).astype(int),
            "threshold": np.where(is_leaf, UNDEFINED, threshold),
            "node_count": np.array(len(kept)),
            "max_depth": depths(tree.nodes["size"].astype(np.int64)).max(),
        }
        if source.get("split_kind") is not None:
            changed["split_kind"] = np.where(is_leaf, LEAF, _BY_THRESHOLD)
        return source | {key: array.tolist() for key, array in changed.items() if key in source}


def _array_keys(source: dict[str, Any]) -> list[str]:
    return [*_REQUIRED, *(key for key in _OPTIONAL if source.get(key) is not None)]


def _read_array(source: dict[str, Any], key: str) -> Floats:
    try:
        array = np.array(source[key], dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        array = np.empty(0)
    if not array.size or array.ndim not in ((1, 2, 3) if key == "value" else (1,)):
        raise TreeError("syntax", f"`{key}` is a list with an entry of numbers for each node.")
    if key != "threshold" and not np.isfinite(array).all():
        raise TreeError("syntax", f"`{key}` holds a number that is missing or not finite.")
    return array


def _check_arrays(arrays: dict[str, Floats]) -> None:
    for key, array in arrays.items():
        if len(array) != len(arrays["children_left"]):
            raise TreeError("syntax", f"`{key}` and `children_left` differ in length.")
    # Without `split_kind`, a threshold of minus infinity shows a categorical split.
    has_no_cut = arrays["threshold"] <= float(np.finfo(np.float32).min)
    is_categorical = has_no_cut | (arrays.get("split_kind", _BY_THRESHOLD) > _BY_THRESHOLD)
    if len(found := np.flatnonzero(is_categorical & (arrays["children_left"] != LEAF))):
        raise TreeError("syntax", f"Node {found[0]} is a categorical split. {CATEGORIES_ADVICE}")
    if arrays["value"].ndim == 3 and arrays["value"].shape[1] > 1:
        raise TreeError("syntax", "The tree has several outputs, and only one can be pruned.")


def _training_counts(arrays: dict[str, Floats]) -> Floats | None:
    rows, weighted = map(arrays.get, _COUNTS)
    if rows is None or weighted is None or weighted[0] <= 0:
        return weighted if rows is None else rows
    return weighted * (rows[0] / weighted[0])  # the weights may sum to anything


def _read_splits(arrays: dict[str, Floats], names: dict[int, str]) -> list[Split | None]:
    goes_left = arrays.get("missing_go_to_left", np.zeros_like(arrays["feature"]))
    records = np.column_stack([*(arrays[key] for key in _REQUIRED[:4]), goes_left]).tolist()
    splits: list[Split | None] = [None] * len(records)
    for node, (left, right, feature, cut, missing_left) in enumerate(records):
        if left != LEAF or right != LEAF:
            if left % 1 or right % 1 or feature % 1 or cut != cut:
                raise TreeError("syntax", f"Node {node} lacks whole-number indices or a threshold.")
            variable, children = names.get(int(feature), int(feature)), (int(left), int(right))
            splits[node] = Split(variable, children, int(not missing_left), [cut], float32=True)
    return splits
