"""The arrays of a scikit-learn decision tree's `tree_`, as an object of lists."""

import sys
from typing import Any

import numpy as np

from permprune_core.text.dialect import Dialect, Notation
from permprune_core.text.dialects.decision_trees import build_decision_tree, read_labels
from permprune_core.trees.arrays import Floats
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.errors import TreeError
from permprune_core.trees.tree import Tree, depths

LEAF, UNDEFINED = -1, -2
_BY_THRESHOLD = 0  # as a `split_kind`
_REQUIRED = ("children_left", "children_right", "feature", "threshold", "value")
_OPTIONAL = (
    "missing_go_to_left",
    "split_kind",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
)
_LEAST_FLOAT32 = float(np.finfo(np.float32).min)
CATEGORIES_ADVICE = (
    "scikit-learn's splits by sets of categories cannot be pruned. Fit the tree without "
    "`categorical_features`, after a OneHotEncoder or a TargetEncoder for those columns."
)


class SklearnNotation(Notation):
    def read(self, source: object) -> Tree:
        if not isinstance(source, dict) or not all(key in source for key in _REQUIRED):
            raise TreeError("syntax", f"A sklearn tree is an object with {', '.join(_REQUIRED)}.")
        arrays = {
            key: _array(source, key)
            for key in _REQUIRED + _OPTIONAL
            if source.get(key) is not None or key in _REQUIRED
        }
        for key, array in arrays.items():
            if len(array) != len(arrays["children_left"]):
                raise TreeError("syntax", f"`{key}` and `children_left` differ in length.")
        _refuse_categorical_splits(arrays)

        table, counts = _value_table(arrays["value"]), _training_counts(arrays)
        values, classes, shares = table[:, 0], None, None
        if source.get("classes") is not None or table.shape[1] > 1:
            labels = source.get("classes")
            classes = read_labels(
                list(range(table.shape[1])) if labels is None else labels, "classes"
            )
            totals = table.sum(axis=1)
            if len(classes) != table.shape[1] or (table < 0).any() or not totals.all():
                raise TreeError("syntax", "`value` has each node's share of each of `classes`.")
            if counts is None and not np.allclose(totals, 1):  # before scikit-learn 1.4
                counts = totals
            values, shares = table.argmax(axis=1).astype(np.float64), table / totals[:, None]
        splits = _splits(arrays, self._variables(source.get("feature_names")))
        return build_decision_tree(
            DecisionModel(splits, values, classes, shares, counts, source), self.scope
        )

    def _variables(self, names: object) -> dict[int, str]:
        if names is None:
            return {}
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise TreeError("syntax", "`feature_names` is a list of strings.")
        return dict(enumerate(names)) if self.scope.columns else {}

    def write(self, tree: Tree) -> dict[str, Any]:
        """Compact arrays, with the nodes in their old order."""
        if not isinstance(tree, DecisionTree):
            raise TreeError("syntax", "Dialect sklearn holds only decision trees.")
        source = tree.model.source
        nodes = tree.nodes.take(tree.nodes["origin"].argsort())
        kept, is_leaf = nodes["origin"], nodes["arity"] == 0
        written = {
            key: value for key, value in source.items() if key in ("classes", "feature_names")
        }
        for key in _REQUIRED + _OPTIONAL:
            if source.get(key) is not None:
                written[key] = [source[key][node] for node in kept.tolist()]
        for key in ("children_left", "children_right"):
            renumbered = np.searchsorted(kept, _array(written, key))
            written[key] = np.where(is_leaf, LEAF, renumbered).tolist()
        written["feature"] = (
            np.where(is_leaf, UNDEFINED, _array(written, "feature")).astype(int).tolist()
        )
        if "split_kind" in written:
            written["split_kind"] = np.where(is_leaf, LEAF, _BY_THRESHOLD).tolist()
        # Strict JSON has no infinity, and the largest float routes every row the same way.
        thresholds = np.clip(_array(written, "threshold"), -sys.float_info.max, sys.float_info.max)
        written["threshold"] = np.where(is_leaf, UNDEFINED, thresholds).tolist()
        depth = int(depths(tree.nodes["size"].astype(np.int64)).max())
        derived = {"node_count": len(kept), "max_depth": depth}
        return dict(source) | written | {key: derived[key] for key in derived if key in source}


def _array(source: dict[str, Any], key: str) -> Floats:
    try:
        array = np.array(source[key], dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        array = np.empty(0)
    if not array.size or array.ndim not in ((1, 2, 3) if key == "value" else (1,)):
        raise TreeError("syntax", f"`{key}` is a list with an entry of numbers for each node.")
    if key != "threshold" and not np.isfinite(array).all():
        raise TreeError("syntax", f"`{key}` holds a number that is missing or not finite.")
    return array


def _refuse_categorical_splits(arrays: dict[str, Floats]) -> None:
    """Raise for such a split. Without `split_kind`, its threshold of minus infinity shows it."""
    has_no_cut = arrays["threshold"] <= _LEAST_FLOAT32
    is_categorical = has_no_cut | (arrays.get("split_kind", _BY_THRESHOLD) > _BY_THRESHOLD)
    if len(found := np.flatnonzero(is_categorical & (arrays["children_left"] != LEAF))):
        raise TreeError("syntax", f"Node {found[0]} is a categorical split. {CATEGORIES_ADVICE}")


def _value_table(value: Floats) -> Floats:
    if value.ndim == 3 and value.shape[1] > 1:
        raise TreeError("syntax", "The tree has several outputs, and only one can be pruned.")
    return value.reshape(len(value), -1)


def _training_counts(arrays: dict[str, Floats]) -> Floats | None:
    rows, weighted = arrays.get("n_node_samples"), arrays.get("weighted_n_node_samples")
    if rows is None or weighted is None or weighted[0] <= 0:
        return weighted if rows is None else rows
    scaled: Floats = weighted * (rows[0] / weighted[0])  # the weights may sum to anything
    return scaled


def _splits(arrays: dict[str, Floats], names: dict[int, str]) -> list[Split | None]:
    goes_left = arrays.get("missing_go_to_left", np.zeros_like(arrays["feature"]))
    records = np.column_stack([*(arrays[key] for key in _REQUIRED[:4]), goes_left]).tolist()
    splits: list[Split | None] = []
    for node, (left, right, feature, threshold, missing_left) in enumerate(records):
        if left == right == LEAF:
            splits.append(None)
        elif left % 1 or right % 1 or feature % 1 or threshold != threshold:
            raise TreeError("syntax", f"Node {node} lacks whole-number indices or a threshold.")
        else:
            variable, children = names.get(int(feature), int(feature)), (int(left), int(right))
            splits.append(
                Split(variable, children, int(not missing_left), [threshold], float32=True)
            )
    return splits


SKLEARN = Dialect("sklearn", SklearnNotation, functions={})
