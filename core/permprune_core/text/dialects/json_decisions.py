"""Decision trees in the `json` dialect."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from permprune_core.text.builder import postfix_order
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects.decision_nodes import flatten
from permprune_core.text.dialects.json_numbers import read_finite, read_labels, read_number, stored
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.labels import canonical, codes_of
from permprune_core.trees.tree import prefix_order

_LEAF_FIELDS = {"value", "count", "shares"}
_SPLIT_FIELDS = _LEAF_FIELDS | {"split", "cuts", "categories", "missing", "float32"}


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
    return flatten(model, scope)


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
                node["cuts"] = list(map(stored, split.cuts))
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
