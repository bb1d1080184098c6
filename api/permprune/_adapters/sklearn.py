"""scikit-learn's decision trees, rebuilt compactly so that every method of theirs stays right."""

import copy
from typing import Any

import numpy as np

from permprune._adapters.common import Call
from permprune._errors import ModelError
from permprune._results import PruneResult
from permprune_core.text.dialects.sklearn import LEAF, UNDEFINED

_ARRAYS = (
    "children_left children_right feature threshold value missing_go_to_left impurity "
    "n_node_samples weighted_n_node_samples"
).split()


def prune_sklearn(model: Any, call: Call) -> tuple[Any, PruneResult]:
    if not hasattr(model, "tree_"):
        raise ModelError(f"The {type(model).__name__} is not fitted.")
    if model.n_outputs_ > 1:
        raise ModelError("The tree has several outputs, and only one can be pruned.")
    width, rows = model.n_features_in_, call.X
    call = call.by_position(width, getattr(model, "feature_names_in_", None))
    request = call.request("sklearn", width)
    source = {name: getattr(model.tree_, name).tolist() for name in _ARRAYS}
    source["classes"] = model.classes_.tolist() if hasattr(model, "classes_") else None
    request.trees, request.expected = [source], [model.predict(rows).tolist()]
    [result] = call.run(request)
    assert isinstance(result.tree, dict)

    kept = np.sort(result._trees()[1].nodes["origin"])
    state = model.tree_.__getstate__()
    nodes = state["nodes"][kept]
    nodes["left_child"], nodes["right_child"] = (result.tree[name] for name in _ARRAYS[:2])
    is_leaf = nodes["left_child"] == LEAF
    nodes["feature"][is_leaf] = nodes["threshold"][is_leaf] = UNDEFINED

    pruned = copy.deepcopy(model)
    pruned.tree_ = type(model.tree_)(width, model.tree_.n_classes, 1)
    state |= {"nodes": nodes, "values": state["values"][kept], "node_count": len(kept)}
    pruned.tree_.__setstate__(state)
    pruned.tree_.max_depth = int(pruned.tree_.compute_node_depths().max()) - 1
    return pruned, result
