"""A decision tree in flat form, with its splits bound to columns."""

from collections.abc import Sequence

import numpy as np

from permprune_core.text.builder import postfix_order
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.errors import Doubt, TreeError, quoted
from permprune_core.trees.operators import CODES, CONSTANT
from permprune_core.trees.tree import DECISION_NODE


def bind(split: Split, scope: Scope) -> tuple[int, int, list[float], Doubt | None]:
    """The operator, the column that it reads, each branch's condition, and any doubt."""
    symbol = scope.column(split.variable)
    if (column := symbol.column) is None:
        raise TreeError("syntax", f"{quoted(split.variable)} is not a column.")
    op, conditions = "split_float32" if split.float32 else "split", [*split.cuts, np.inf]
    if split.categories:
        conditions = [scope.category_code(column, category) for category in split.categories]
        op, column = "split_category", scope.category_column(column)
    return CODES[op], column, conditions, symbol.doubt


def flatten(model: DecisionModel, scope: Scope) -> DecisionTree:
    reached = _prefix_order(model.splits)
    arities = [len(split.children) if (split := model.splits[n]) else 0 for n in reached]
    records: list[tuple[float, ...]] = []
    sizes: dict[int, int] = {}
    branches: dict[int, float] = {}
    doubts: dict[Doubt, None] = {}
    for node in (reached[position] for position in postfix_order(arities)):
        split = model.splits[node]
        if split is None:
            sizes[node] = 1
            records.append((CONSTANT, 0, 1, node, 0, 0, model.values[node], 0, 0))
            continue
        try:
            op, column, conditions, doubt = bind(split, scope)
        except TreeError as error:
            raise error.at(f"node {node}") from None
        doubts |= {doubt: None} if doubt else {}
        branches.update(zip(split.children, conditions, strict=True))
        sizes[node] = 1 + sum(sizes[child] for child in split.children)
        shape = (op, len(split.children), sizes[node], node)
        records.append((*shape, column, split.missing, model.values[node], 0, 0))

    nodes = np.array(records, dtype=DECISION_NODE)
    nodes["branch"] = [branches.get(origin, 0.0) for origin in nodes["origin"].tolist()]
    nodes["gain"] = _gains(model, reached)[nodes["origin"]]
    return DecisionTree(nodes, doubts=list(doubts), model=model)


def _prefix_order(splits: Sequence[Split | None]) -> list[int]:
    """The nodes that the root reaches. Others are left over from an earlier pruning in place."""
    order: dict[int, None] = {}
    pending = [0]
    while pending:
        node = pending.pop()
        if node in order or not 0 <= node < len(splits):
            problem = "is reached twice" if node in order else "is a child, but does not exist"
            raise TreeError("syntax", f"Node {node} {problem}.")
        order[node] = None
        if split := splits[node]:
            pending += reversed(split.children)
    return list(order)


def _gains(model: DecisionModel, reached: list[int]) -> Floats:
    """The summed training loss that each split saves: errors, or squared errors."""
    total = len(model.splits)
    if model.counts is None or (model.classes is not None and model.shares is None):
        return np.full(total, np.nan)
    pairs = [(n, child) for n in reached if (split := model.splits[n]) for child in split.children]
    parent, child = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    with np.errstate(all="ignore"):
        if model.shares is None:
            saved = np.square(model.values[child] - model.values[parent])
        else:
            chosen = model.values.astype(np.int64)
            saved = model.shares[child, chosen[child]] - model.shares[child, chosen[parent]]
        return np.bincount(parent, model.counts[child] * saved, total).astype(np.float64)
