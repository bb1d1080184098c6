"""scikit-learn's decision trees, rebuilt compactly so that every method of theirs stays right."""

import copy
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from permprune._adapters.common import Call
from permprune._adapters.refitting import notice_of_refit
from permprune._adapters.rewriting import rewrite
from permprune._backends import host_backend
from permprune._errors import ModelError
from permprune._origin import replayed
from permprune._requests import PruneOptions
from permprune._results import Edit, PruneResult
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


def prune_sklearn(model: Any, call: Call) -> tuple[Any, PruneResult]:
    if not hasattr(model, "tree_"):
        raise ModelError(f"The {type(model).__name__} is not fitted.")
    if model.n_outputs_ > 1:
        raise ModelError("The tree has several outputs, and only one can be pruned.")
    _refuse_categories(model)
    width, rows = model.n_features_in_, call.X
    call = call.by_position(width, getattr(model, "feature_names_in_", None))
    call = call.with_class_weights(getattr(model, "class_weight", None))
    if call.training or call.has_no_split:  # an estimator prunes what it cannot refine
        call = replace(call, refines=False)
    if call.has_no_split:
        options = {n: v for n, v in call.options.items() if n in PruneOptions.__annotations__}
        call = replace(call, options=options | {"rule": "identical"})
    request = call.request("sklearn", width)
    source = {name: getattr(model.tree_, name).tolist() for name in _ARRAYS}
    source["classes"] = model.classes_.tolist() if hasattr(model, "classes_") else None
    request.trees, request.expected = [source], [model.predict(rows).tolist()]
    [result] = call.run(request)
    if call.training and request.options().rule != "identical":
        _settle(model, call, result)
    pruned = _rebuilt(model, result)
    _check_copy(pruned, rows, result)
    return pruned, result


def _refuse_categories(model: Any) -> None:
    """Raise for a tree that encodes columns itself, as scikit-learn's can from 1.10 on."""
    if getattr(model, "is_categorical_", None) is not None:
        names = getattr(model, "feature_names_in_", np.arange(model.n_features_in_))
        columns = names[model.is_categorical_].tolist()
        raise ModelError(f"The tree takes the columns {columns} as categories. {CATEGORIES_ADVICE}")


def _check_copy(pruned: Any, rows: Any, result: PruneResult) -> None:
    """`rows` are the validation rows as they were given."""
    request = result._origin.request
    assert request
    scope, tree = request.scope, result._trees().after
    ours = calls.predictions(host_backend(scope), scope, tree, request.validation)
    if list(map(canonical, ours.tolist())) != list(map(canonical, pruned.predict(rows).tolist())):
        raise ModelError("The pruned tree does not predict in scikit-learn as it did in the test.")


def _rebuilt(model: Any, result: PruneResult) -> Any:
    assert isinstance(result.tree, dict)
    kept = np.sort(result._trees().after.nodes["origin"])
    tree_class, arguments, state = model.tree_.__reduce__()  # each release has its own arguments
    nodes = state["nodes"][kept]
    nodes["left_child"], nodes["right_child"] = (result.tree[name] for name in _ARRAYS[:2])
    is_leaf = nodes["left_child"] == LEAF
    nodes["feature"][is_leaf] = nodes["threshold"][is_leaf] = UNDEFINED
    if "split_kind" in nodes.dtype.names:
        nodes["split_kind"][is_leaf] = LEAF

    pruned = copy.deepcopy(model)
    pruned.tree_ = tree_class(*arguments)
    state |= {"nodes": nodes, "values": np.array(result.tree["value"]), "node_count": len(kept)}
    pruned.tree_.__setstate__(state)
    pruned.tree_.max_depth = int(pruned.tree_.compute_node_depths().max()) - 1
    return pruned


def _settle(model: Any, call: Call, result: PruneResult) -> None:
    """Drops the splits that do not pay on all the rows, and perhaps refits the leaves to those."""
    rows, trees, pruned = call.all_rows(), result._trees(), _rebuilt(model, result)
    X, y, weight = rows.X, rows.y, rows.sample_weight if rows.sigma is None else rows.sigma**-2.0
    tree = trees.after
    assert isinstance(tree, DecisionTree)
    vars(pruned).pop("feature_names_in_", None)  # the rows are plain arrays by now
    weight = np.ones(len(y)) if weight is None else weight / weight.mean()
    fits, origins = node_fits(pruned, X, np.ravel(y), weight), np.sort(tree.nodes["origin"])

    variance = None if tree.model.classes else _validation_loss(result, tree, "squared")
    untested: dict[str, Any] = {"kind": "constant", "source": None, "p": None, "q": None}
    edits = [
        Edit(
            node=origins[at],
            value=tree.model.prediction(origins[at]),
            removed=removed,
            evidence="cost-complexity",
            **untested,
        )
        for at, removed in weak_splits(pruned, fits.losses, split_price(len(y), variance))
    ]
    if edits:
        tree, result.status = replayed(tree, edits), "pruned"
        result.edits += edits
        result.nodes_after, result.loss_after = (
            len(tree),
            _validation_loss(result, tree, call.options.get("loss")),
        )
    if call.refits and model.monotonic_cst is None:
        values = model.tree_.value.copy()
        values[origins, 0] = fits.values
        tree = _with_values(tree, values)
        result.warnings.append(notice_of_refit("leaf values"))
    rewrite(result, trees._replace(after=tree))


def _validation_loss(result: PruneResult, tree: Tree, loss: Any) -> float:
    request = result._origin.request
    assert request
    job = calls.Job(request.notation(), [tree], request.validation, loss)
    return float(calls.evaluate(host_backend(request.scope), job)[0]["loss"])


def _with_values(tree: DecisionTree, values: Floats) -> DecisionTree:
    """`values` is as scikit-learn has them, by the nodes' first numbers."""
    model = replace(
        tree.model, values=values[:, 0, 0], source={**tree.model.source, "value": values.tolist()}
    )
    if model.classes is not None:
        model = replace(
            model, values=values[:, 0].argmax(axis=1).astype(float), shares=values[:, 0]
        )
    nodes = tree.nodes.copy()
    nodes["value"] = model.values[nodes["origin"]]
    return replace(tree, nodes=nodes, model=model)


def split_price(rows: int, variance: float | None) -> float:
    """In squared errors or, without a variance, in misclassified rows."""
    return math.log(rows) * (
        _ERRORS_PER_SPLIT if variance is None else _VARIANCES_PER_SPLIT * variance
    )


class NodeFits(NamedTuple):
    """For each node, were it a leaf: its best values, and the loss of the rows that reach it."""

    values: Floats
    losses: Floats


def node_fits(model: Any, X: Any, y: Any, weight: Floats) -> NodeFits:
    """The weights have a mean of 1. A node that no row reaches keeps its values."""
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
    return NodeFits(np.where(totals[:, None] > 0, values, old), np.where(totals > 0, losses, 0))


def weak_splits(model: Any, losses: Floats, price: float) -> list[tuple[int, int]]:
    """By cost-complexity pruning: the topmost nodes to make leaves, with the nodes each saves."""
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
