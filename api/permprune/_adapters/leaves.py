"""Once a scikit-learn tree is pruned: what all the rows say of its splits and its leaves."""

import math
from typing import Any, NamedTuple

import numpy as np

from permprune_core.text.dialects.sklearn import LEAF
from permprune_core.trees.arrays import Floats, Ints

# Times the log of the number of rows: the variances of the noise, or the errors, that a split must
# save. It is more than a parameter costs in the BIC, as a split is the best of very many.
_VARIANCES_PER_SPLIT, _ERRORS_PER_SPLIT = 2.5, 0.25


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
