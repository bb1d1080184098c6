"""Decision trees in the `json` dialect."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from permprune_core.text.builder import postfix_order
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.errors import Doubt, TreeError, quoted
from permprune_core.trees.labels import Label, canonical, codes_of
from permprune_core.trees.operators import CODES, CONSTANT
from permprune_core.trees.tree import DECISION_NODE, prefix_order

# Strict JSON has no such numbers.
_NOT_FINITE = ("inf", "-inf", "nan", "Infinity", "-Infinity", "NaN")
_LEAF_FIELDS = {"value", "count", "shares"}
_SPLIT_FIELDS = _LEAF_FIELDS | {"split", "cuts", "categories", "missing", "float32"}


def read_number(value: object) -> float:
    if isinstance(value, float) or (isinstance(value, str) and value in _NOT_FINITE):
        return float(value)
    if type(value) is int and abs(value) <= sys.float_info.max:
        return float(value)
    raise TreeError("syntax", f"expected a number, but found {quoted(value)}.")


def read_finite(value: object, least: float = -math.inf) -> float:
    number = read_number(value)
    if not math.isfinite(number) or number < least:
        wanted = "finite" if least < 0 else "finite and not negative"
        raise TreeError("syntax", f"{quoted(value)} must be {wanted}.")
    return number


def read_labels(values: object, field: str) -> list[Label]:
    if not isinstance(values, list) or not values:
        raise TreeError("syntax", f"`{field}` is a list of strings or numbers.")
    for value in values:
        if not isinstance(value, str | bool):
            read_finite(value)
    if len(set(map(canonical, values))) < len(values):
        raise TreeError("ambiguous_name", f"`{field}` lists the same value twice.")
    return values


def json_number(value: float) -> float | str:
    return value if math.isfinite(value) else repr(value)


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


def build_decision_tree(model: DecisionModel, scope: Scope) -> DecisionTree:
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


def read_decisions(document: dict[str, Any], scope: Scope) -> DecisionTree:
    nodes = document["nodes"]
    classes = read_labels(document["classes"], "classes") if "classes" in document else None
    codes = classes and {canonical(label): code for code, label in enumerate(classes)}
    splits, values, counts, shares = [], [], [], []
    for number, node in enumerate(nodes):
        try:
            splits.append(read_split(node))
            values.append(read_value(node["value"], codes or None))
            for field in ("count", "shares"):
                if (field in node) != (field in nodes[0]):
                    raise TreeError("syntax", f"`{field}` is given for every node or for none.")
            if "count" in node:
                counts.append(read_finite(node["count"], 0))
            if "shares" in node:
                shares.append(_shares(node["shares"], len(classes or ())))
        except TreeError as error:
            raise error.at(f"node {number}") from None

    subtrees: list[int] = []
    for number in postfix_order([len(split.children) if split else 0 for split in splits]):
        if split := splits[number]:
            splits[number] = replace(split, children=subtrees[-len(split.children) :])
            del subtrees[-len(split.children) :]
        subtrees.append(number)
    given_shares, given_counts = (np.array(given) if given else None for given in (shares, counts))
    model = DecisionModel(splits, np.array(values), classes, given_shares, given_counts, document)
    return build_decision_tree(model, scope)


def read_split(node: object) -> Split | None:
    """With placeholders for its children."""
    fields = node.keys() if isinstance(node, dict) else set()
    if not isinstance(node, dict) or "value" not in fields or not fields <= _SPLIT_FIELDS:
        listed = ", ".join(f"`{field}`" for field in sorted(_SPLIT_FIELDS - {"value"}))
        raise TreeError("syntax", f"a decision node has a `value`, and may have {listed}.")
    if fields <= _LEAF_FIELDS:
        return None
    if "split" not in node or ("cuts" in node) == ("categories" in node):
        raise TreeError("syntax", "a split names a column in `split`, with `cuts` or `categories`.")
    categories = read_labels(node["categories"], "categories") if "categories" in node else []
    cuts = list(map(read_number, node["cuts"])) if isinstance(node.get("cuts"), list) else []
    branches = len(categories) or len(cuts) + 1
    if branches < 2 or not all(low <= high for low, high in pairwise([-np.inf, *cuts])):
        raise TreeError("syntax", "a split has two or more `categories`, or ascending `cuts`.")
    missing, float32 = node.get("missing", 0), node.get("float32", False)
    if type(missing) is not int or not 0 <= missing < branches:
        raise TreeError("syntax", f"`missing` is a branch's number, from 0 to {branches - 1}.")
    if not isinstance(float32, bool):
        raise TreeError("syntax", "`float32` is true or false.")
    return Split(node["split"], range(branches), missing, cuts, categories, float32)


def read_value(value: object, codes: dict[str | float, int] | None) -> float:
    if codes is None:
        if isinstance(value, str):
            raise TreeError("syntax", "a tree that predicts labels lists them in `classes`.")
        return read_finite(value)
    [label] = read_labels([value], "value")
    if canonical(label) in codes:
        return float(codes[canonical(label)])
    [code] = codes_of(np.array([label], dtype=object), codes, -1).tolist()
    if code < 0:
        raise TreeError("syntax", f"{quoted(label)} is not in `classes`.")
    return float(code)


def _shares(shares: object, classes: int) -> list[float]:
    if not isinstance(shares, list) or not classes or len(shares) != classes:
        raise TreeError("syntax", "`shares` has a number for each of `classes`.")
    return [read_finite(share, 0) for share in shares]


def write_decisions(tree: DecisionTree) -> dict[str, Any]:
    model, prefix, nodes = tree.model, tree.nodes.take(prefix_order(tree.nodes)), []
    for origin, arity in prefix[["origin", "arity"]].tolist():
        node: dict[str, Any] = {}
        if arity and (split := model.splits[origin]):
            node["split"] = split.variable
            if split.categories:
                node["categories"] = list(split.categories)
            else:
                node["cuts"] = list(map(json_number, split.cuts))
            node["missing"] = split.missing
            if split.float32:
                node["float32"] = True
        node["value"] = model.prediction(origin)
        if model.counts is not None:
            node["count"] = float(model.counts[origin])
        if model.shares is not None:
            node["shares"] = model.shares[origin].tolist()
        nodes.append(node)
    return {"nodes": nodes} if model.classes is None else {"classes": model.classes, "nodes": nodes}
