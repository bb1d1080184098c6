"""Decision trees: binding their splits to columns, and their nodes as JSON objects."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from permprune_core.text.builder import postfix_order, subtree_sizes
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.errors import Notice, TreeError, distinct_notices, quoted
from permprune_core.trees.labels import Key, Label, canonical, codes_of
from permprune_core.trees.operators import CODES, CONSTANT
from permprune_core.trees.tree import DECISION_NODE, prefix_order

T = TypeVar("T")

_NOT_FINITE = ("inf", "-inf", "nan", "Infinity", "-Infinity", "NaN")  # strict JSON lacks them
_LEAF_FIELDS = {"value", "count", "shares"}
_SPLIT_FIELDS = _LEAF_FIELDS | {"split", "cuts", "categories", "missing", "float32"}


def read_numbered(noun: str, items: Iterable[tuple[int, Any]], read: Callable[..., T]) -> list[T]:
    """Reads each item, and puts its number before any error, as in "At node 3"."""
    found = []
    for number, item in items:
        try:
            found.append(read(item))
        except TreeError as error:
            raise error.at(f"{noun} {number}") from None
    return found


def read_number(value: object) -> float:
    if isinstance(value, float) or (isinstance(value, str) and value in _NOT_FINITE):
        return float(value)
    if type(value) is int and abs(value) <= sys.float_info.max:
        return float(value)
    raise TreeError("syntax", f"expected a number, but found {quoted(value)}.")


def json_number(value: float) -> float | str:
    return value if math.isfinite(value) else repr(value)


def _read_finite(value: object, least: float = -math.inf) -> float:
    if not math.isfinite(number := read_number(value)) or number < least:
        wanted = "finite" if least < 0 else "finite and not negative"
        raise TreeError("syntax", f"{quoted(value)} must be {wanted}.")
    return number


def read_labels(values: object, field: str) -> list[Label]:
    if not isinstance(values, list) or not values:
        raise TreeError("syntax", f"`{field}` is a list of strings or numbers.")
    for value in values:
        if not isinstance(value, str | bool):
            _read_finite(value)
    if len(set(map(canonical, values))) < len(values):
        raise TreeError("ambiguous_name", f"`{field}` lists the same value twice.")
    return values


def read_decisions(document: dict[str, Any], scope: Scope) -> DecisionTree:
    nodes = document["nodes"]
    classes = read_labels(document["classes"], "classes") if "classes" in document else None
    codes = {canonical(label): code for code, label in enumerate(classes or ())}
    values, counts, shares = [], [], []

    def read_node(node: Any) -> Split | None:
        split = read_split(node)
        values.append(read_value(node["value"], codes))
        for field in ("count", "shares"):
            if (field in node) != (field in nodes[0]):
                raise TreeError("syntax", f"`{field}` is given for every node or for none.")
        if "count" in node:
            counts.append(_read_finite(node["count"], 0))
        if "shares" in node:
            if not isinstance(node["shares"], list) or not 0 < len(node["shares"]) == len(codes):
                raise TreeError("syntax", "`shares` has a number for each of `classes`.")
            shares.append([_read_finite(share, 0) for share in node["shares"]])
        return split

    splits, subtrees = read_numbered("node", enumerate(nodes), read_node), list[int]()
    for number in postfix_order([len(split.children) if split else 0 for split in splits]):
        if split := splits[number]:
            splits[number] = replace(split, children=subtrees[-len(split.children) :])
            del subtrees[-len(split.children) :]
        subtrees.append(number)
    given_shares, given_counts = (np.array(given) if given else None for given in (shares, counts))
    model = DecisionModel(splits, np.array(values), classes, given_shares, given_counts, document)
    return build_decision_tree(model, scope)


def read_split(node: object) -> Split | None:
    """Reads a node's split, with placeholders for its children. A leaf has none."""
    if not isinstance(node, dict) or not {"value"} <= node.keys() <= _SPLIT_FIELDS:
        listed = ", ".join(f"`{field}`" for field in sorted(_SPLIT_FIELDS - {"value"}))
        raise TreeError("syntax", f"a decision node has a `value`, and may have {listed}.")
    if node.keys() <= _LEAF_FIELDS:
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


def read_value(value: object, class_codes: dict[Key, int]) -> float:
    """Reads what a node predicts: a number, or the code of a class if there are any."""
    if not class_codes:
        if isinstance(value, str):
            raise TreeError("syntax", "a tree that predicts labels lists them in `classes`.")
        return _read_finite(value)
    [label] = read_labels([value], "value")
    if canonical(label) in class_codes:
        return float(class_codes[canonical(label)])
    if (code := codes_of(np.array([label], dtype=object), class_codes, -1).item()) < 0:
        raise TreeError("syntax", f"{quoted(label)} is not in `classes`.")
    return code


def write_decisions(tree: DecisionTree) -> dict[str, Any]:
    model, nodes = tree.model, []
    for origin, split in kept_splits(tree).items():
        node: dict[str, Any] = {}
        if split:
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


def kept_splits(tree: DecisionTree) -> dict[int, Split | None]:
    """Returns each node's split by its origin, from the root down, with None for a leaf."""
    nodes = tree.nodes.take(prefix_order(tree.nodes))[["origin", "arity"]].tolist()
    return {origin: tree.model.splits[origin] if arity else None for origin, arity in nodes}


def bind(split: Split | None, scope: Scope) -> tuple[int, int, list[float], Notice | None]:
    """Returns a node's operator, the column that it reads, its branches' tests, and any warning."""
    if split is None:
        return CONSTANT, 0, [], None
    symbol = scope.column(split.variable)
    if symbol.operator.name != "variable":
        raise TreeError("syntax", f"{quoted(split.variable)} is not a column.")
    if not split.categories:
        op = "split_float32" if split.float32 else "split"
        return CODES[op], symbol.column, [*split.cuts, np.inf], symbol.warning
    codes = scope.categories.setdefault(symbol.column, {})
    tests: list[float] = [codes.setdefault(canonical(c), len(codes)) for c in split.categories]
    column = scope.width + list(scope.categories).index(symbol.column)  # see `with_category_codes`
    return CODES["split_category"], column, tests, symbol.warning


def build_decision_tree(model: DecisionModel, scope: Scope) -> DecisionTree:
    """Lays a model's nodes out in postfix order, with its splits bound to columns."""
    reached = _reached_nodes(model.splits)
    arities = [len(split.children) if (split := model.splits[n]) else 0 for n in reached]
    splits = {reached[at]: model.splits[reached[at]] for at in postfix_order(arities)}
    bound = read_numbered("node", splits.items(), lambda split: bind(split, scope))
    records, branches = [], dict[int, float]()
    for (node, split), (op, column, tests, _) in zip(splits.items(), bound, strict=True):
        records.append((op, len(tests), 0, node, column, split.missing if split else 0, 0, 0, 0))
        if split:
            branches.update(zip(split.children, tests, strict=True))
    nodes = np.array(records, dtype=DECISION_NODE)
    nodes["size"] = subtree_sizes(nodes["arity"].tolist())
    nodes["value"] = model.values[nodes["origin"]]
    nodes["branch"] = [branches.get(node, 0.0) for node in splits]
    nodes["gain"] = _gains(model, reached)[nodes["origin"]]
    notices = distinct_notices(warning for *_, warning in bound if warning)
    return DecisionTree(nodes, notices=notices, model=model)


def _reached_nodes(splits: Sequence[Split | None]) -> list[int]:
    """Lists the nodes from the root down. Others are left over from an earlier pruning in place."""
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


@np.errstate(all="ignore")
def _gains(model: DecisionModel, reached: list[int]) -> Floats:
    """Returns the summed training loss that each split saves: errors, or squared errors."""
    if model.counts is None or (model.classes is not None and model.shares is None):
        return np.full(len(model.splits), np.nan)
    pairs = [(n, child) for n in reached if (split := model.splits[n]) for child in split.children]
    parent, child = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    if model.shares is None:
        saved = np.square(model.values[child] - model.values[parent])
    else:
        chosen = model.values.astype(np.int64)
        saved = model.shares[child, chosen[child]] - model.shares[child, chosen[parent]]
    return np.bincount(parent, model.counts[child] * saved, len(model.splits)).astype(np.float64)
