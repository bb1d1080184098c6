"""scikit-learn's decision trees, rebuilt compactly so that every method of theirs stays right."""

import copy
import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from permprune._adapters.common import Call, check_fitted
from permprune._backends import host_backend
from permprune._drafts import Draft
from permprune._errors import ModelError
from permprune._model import replay_edits
from permprune._requests import PruneRequest
from permprune_core import calls
from permprune_core.text.dialects.sklearn import CATEGORIES_ADVICE, LEAF, UNDEFINED
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.labels import canonical
from permprune_core.trees.tree import Tree

_ARRAYS = (
    "children_left children_right feature threshold value missing_go_to_left impurity "
    "n_node_samples weighted_n_node_samples"
).split()
# Times the log of the number of rows: the variances of the noise, or the errors, that a split must
# save. It is more than a parameter costs in the BIC, as a split is the best of very many.
_VARIANCES_PER_SPLIT, _ERRORS_PER_SPLIT = 2.5, 0.25


def adapt_sklearn(model: Any, call: Call) -> tuple[Any, Draft]:
    check_fitted(model, "tree_")
    if model.n_outputs_ > 1:
        raise ModelError("The tree has several outputs, and only one can be pruned.")
    if getattr(model, "is_categorical_", None) is not None:  # from scikit-learn 1.10 on
        names = getattr(model, "feature_names_in_", np.arange(model.n_features_in_))
        columns = names[model.is_categorical_].tolist()
        raise ModelError(f"The tree takes the columns {columns} as categories. {CATEGORIES_ADVICE}")
    width, X = model.n_features_in_, call.X
    call = call.with_arrays(width, getattr(model, "feature_names_in_", None))
    call = call.with_class_weights(getattr(model, "class_weight", None))
    pruning = _as_pruning(call) if call.from_estimator else call
    request = pruning.request("sklearn", width)
    source = {name: getattr(model.tree_, name).tolist() for name in _ARRAYS}
    source["classes"] = model.classes_.tolist() if hasattr(model, "classes_") else None
    request.trees, request.expected = [source], [model.predict(X).tolist()]
    [draft] = pruning.run(request)
    if call.from_estimator and request.options().rule != "identical":
        _settle(model, call, draft)
    pruned = _rebuilt(model, draft)
    ours = draft.model.outputs(draft.trees.after, request.tables["validation"])
    if list(map(canonical, ours.tolist())) != list(map(canonical, pruned.predict(X).tolist())):
        raise ModelError("The pruned tree does not predict in scikit-learn as it did in the test.")
    return pruned, draft


def _as_pruning(call: Call) -> Call:
    """Returns an estimator's call for pruning. Without a split, that makes only identical edits."""
    options = call.options
    if "training" not in call.rows:
        known = ("columns", *PruneRequest.model_fields)
        options = {name: own for name, own in options.items() if name in known} | {
            "rule": "identical"
        }
    return replace(call, rows={"data": call.rows["data"]}, options=options, refines=False)


def _rebuilt(model: Any, draft: Draft) -> Any:
    arrays, kept = draft.fields["tree"], np.sort(draft.trees.after.nodes["origin"])
    tree_class, arguments, state = model.tree_.__reduce__()  # each release has its own arguments
    nodes = state["nodes"][kept]
    nodes["left_child"], nodes["right_child"] = arrays["children_left"], arrays["children_right"]
    is_leaf = nodes["left_child"] == LEAF
    nodes["feature"][is_leaf] = nodes["threshold"][is_leaf] = UNDEFINED
    if "split_kind" in nodes.dtype.names:
        nodes["split_kind"][is_leaf] = LEAF

    pruned = copy.deepcopy(model)
    pruned.tree_ = tree_class(*arguments)
    state |= {"nodes": nodes, "values": np.array(arrays["value"]), "node_count": len(kept)}
    pruned.tree_.__setstate__(state)
    pruned.tree_.max_depth = int(pruned.tree_.compute_node_depths().max()) - 1
    return pruned


def _settle(model: Any, call: Call, draft: Draft) -> None:
    """Drops the splits that do not pay on all the rows, and perhaps refits the leaves to those."""
    rows, tree, pruned = call.all_rows(), draft.trees.after, _rebuilt(model, draft)
    assert isinstance(tree, DecisionTree)
    vars(pruned).pop("feature_names_in_", None)  # the rows are plain arrays by now
    y, origins = np.ravel(rows["y"]), np.sort(tree.nodes["origin"])
    weight = (
        rows["sigma"] ** -2.0 if "sigma" in rows else rows.get("sample_weight", np.ones(len(y)))
    )
    best_values, losses = _fit_nodes(pruned, rows["X"], y, weight / weight.mean())

    def validation_loss(tree: Tree, loss: Any) -> float:
        job = calls.Job(draft.model.notation, [tree], draft.model.tables["validation"], loss)
        return float(calls.evaluate(host_backend(draft.model.scope), job)[0]["loss"])

    price = split_price(len(y), None if tree.model.classes else validation_loss(tree, "squared"))
    alike = {
        "kind": "constant",
        "evidence": "cost-complexity",
        "source": None,
        "p": None,
        "q": None,
    }
    edits = [
        alike | {"node": origins[at], "value": tree.model.prediction(origins[at]), "removed": saved}
        for at, saved in _weak_splits(pruned, losses, price)
    ]
    if edits:
        tree = cast(DecisionTree, replay_edits(tree, edits))
        draft.fields["edits"] += edits
        loss = validation_loss(tree, call.options.get("loss"))
        draft.fields |= {"status": "pruned", "nodes_after": len(tree), "loss_after": loss}
    if call.refits and model.monotonic_cst is None:
        values = model.tree_.value.copy()
        values[origins, 0] = best_values
        tree = _with_values(tree, values)
        draft.warn_of_refit("leaf values")
    draft.rewrite(draft.trees._replace(after=tree))


def _with_values(tree: DecisionTree, values: Floats) -> DecisionTree:
    """Returns the tree with these values, which are as scikit-learn has them for the original."""
    source, own = {**tree.model.source, "value": values.tolist()}, values[:, 0]
    model = replace(tree.model, values=own[:, 0], source=source)
    if model.classes is not None:
        model = replace(model, values=own.argmax(axis=1).astype(float), shares=own)
    nodes = tree.nodes.copy()
    nodes["value"] = model.values[nodes["origin"]]
    return replace(tree, nodes=nodes, model=model)


def split_price(rows: int, variance: float | None) -> float:
    """Returns what a split must save, in squared errors or else in misclassified rows."""
    price = _ERRORS_PER_SPLIT if variance is None else _VARIANCES_PER_SPLIT * variance
    return math.log(rows) * price


def _fit_nodes(model: Any, X: Any, y: Any, weight: Floats) -> tuple[Floats, Floats]:
    """Returns each node's best values and loss as a leaf. One that no row reaches keeps its own."""
    reaches, old = model.decision_path(X).T.tocsr(), model.tree_.value[:, 0]
    totals = reaches @ weight
    with np.errstate(all="ignore"):
        if hasattr(model, "classes_"):
            counts = reaches @ (weight[:, None] * (y[:, None] == model.classes_))
            values, losses = counts / totals[:, None], totals - counts.max(axis=1)
        else:
            centre = np.average(y, weights=weight)  # or a large offset would swamp the squares
            sums, squares = (reaches @ (weight * (y - centre) ** power) for power in (1, 2))
            values, losses = (centre + sums / totals)[:, None], squares - sums**2 / totals
    if model.criterion == "absolute_error":
        for node in np.flatnonzero(totals):
            rows = reaches[node].indices
            values[node] = np.quantile(y[rows], 0.5, weights=weight[rows], method="inverted_cdf")
    return np.where(totals[:, None] > 0, values, old), np.where(totals > 0, losses, 0)


def _weak_splits(model: Any, losses: Floats, price: float) -> list[tuple[int, int]]:
    """Returns the topmost nodes that cost-complexity pruning makes leaves, with the nodes saved."""
    left: Ints = model.tree_.children_left
    right, costs = model.tree_.children_right, losses.copy()
    sizes, is_weak = np.ones(len(costs), dtype=np.int64), np.zeros(len(costs), dtype=np.bool_)
    for node in np.flatnonzero(left != LEAF)[::-1]:  # children come after their parents
        sizes[node] += sizes[left[node]] + sizes[right[node]]
        if_split = costs[left[node]] + costs[right[node]] + price
        is_weak[node], costs[node] = costs[node] <= if_split, min(costs[node], if_split)
    found, pending = [], [0]
    while pending:
        if is_weak[node := pending.pop()]:
            found.append((int(node), int(sizes[node]) - 1))
        elif left[node] != LEAF:
            pending += (right[node], left[node])
    return found
