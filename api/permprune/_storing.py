"""A result's lineage in plain lists and dicts, for its pickle. Users keep these, so it is a format.

Operators go by name, as their codes may change. Nothing that goes by row is stored, as a
pickle is often shared where the data may not be.
"""

import pickle
from collections.abc import Callable
from dataclasses import asdict, astuple
from typing import Any, NoReturn

import numpy as np

from permprune._errors import PermpruneError
from permprune._lineage import (
    Alternative,
    Lineage,
    Losses,
    Observed,
    Setup,
    TableScores,
    Trees,
    Wrapping,
)
from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.decision_trees import build_decision_tree
from permprune_core.text.forms.program import columns_read
from permprune_core.trees.arrays import Records
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import CODES, TABLE
from permprune_core.trees.tree import ABSENT, NODE, Tree

VERSION = 3  # version 2 also has rows, for its plots; version 1 has those, but no scores or ranges
_NUMBERS = ("type", "arity", "size", "origin", "column", "value", "threshold")
Stored = dict[str, Any]


def stored(lineage: Lineage) -> Stored:
    scope, trees = lineage.scope, lineage.trees
    document: Stored = {
        "version": VERSION,
        "setup": asdict(lineage.setup),
        "submitted": lineage.submitted,
        "width": scope.width,
        "names": scope.names and list(scope.names),
        "first_position": scope.first_position,
        "given_names": list(scope.given_names),
        "units": list(map(astuple, scope.units)),
        "places": list(scope.places),
        "target_is_transformed": scope.target_is_transformed,
        "own_functions": list(map(_stored_function, scope.own_functions)),
        "wrapping": [each and _stored_function(each) for each in lineage.wrapping],
    }
    if trees:
        seen = lineage.observe()
        # The leaves of a decision tree that is not yet pruned are its training rows' targets.
        before = trees.before if lineage.is_formula else trees.after
        document["trees"] = list(map(_stored_tree, (before, trees.after, *trees.front)))
        document["plain"] = list(map(_stored_tree, seen.plain))
        document |= {"submitted": seen.submitted, "points": {}, "classes": seen.classes}
        document["scores"] = list(map(tuple, seen.scores))
        document["front"] = [tuple(each._replace(predictions=[])) for each in seen.front]
        document["input"] = seen.input
        losses = lineage.losses()
        document["losses"] = losses and ([], losses.table, losses.slack)
        used = columns_read(trees.before, scope) if lineage.is_formula else set()
        document["ranges"] = {
            column: lineage.ranges[column] for column in used if column in lineage.ranges
        }
    return document


def restored(document: Stored) -> Lineage:
    if document["version"] > VERSION:
        raise PermpruneError("This result was pickled by a later release of permprune.")
    setup, first = Setup(**document["setup"]), document["first_position"]
    scope = Scope(DIALECTS[setup.dialect], document["width"], document["names"], None, None, first)
    scope.given_names, scope.places = document["given_names"], document["places"]
    scope.units = [Unit(*unit) for unit in document["units"]]
    scope.target_is_transformed = document["target_is_transformed"]
    scope.own_functions = list(map(_function, document["own_functions"]))

    def observe() -> Observed:
        plain = [_tree(each, scope) for each in document["plain"]]
        scores = [TableScores(*each) for each in document.get("scores", ())]
        front = [Alternative(*each) for each in document.get("front", ())]
        own = (document["submitted"], document["points"], document["classes"])
        return Observed(*own, plain, scores, document.get("input", 0), front)

    losses = Losses(*document["losses"]) if document.get("losses") else None
    found = [_tree(each, scope) for each in document.get("trees", ())]
    trees = Trees(found[0], found[1], found[2:]) if found else None
    wrapping = Wrapping(*(each and _function(each) for each in document["wrapping"]))
    submitted, ranges = "" if trees else document["submitted"], document.get("ranges", {})
    return Lineage(setup, scope, submitted, trees, observe, wrapping, ranges, lambda: losses)


def _stored_nodes(nodes: Records) -> Stored:
    names = [TABLE[op].name for op in nodes["op"].tolist()]
    return {"op": names} | {field: nodes[field].tolist() for field in _NUMBERS}


def _nodes(document: Stored) -> Records:
    nodes = np.empty(len(document["op"]), NODE)
    nodes["op"], nodes["label"] = [CODES[name] for name in document["op"]], ABSENT
    for field in _NUMBERS:
        nodes[field] = document[field]
    return nodes


def _stored_tree(tree: Tree) -> Stored:
    if not isinstance(tree, DecisionTree):
        return _stored_nodes(tree.nodes) | {"spellings": tree.spellings()}
    model, inner = tree.model, set(tree.nodes["origin"][tree.nodes["arity"] > 0].tolist())
    arrays = {"values": model.values, "shares": model.shares, "counts": model.counts}
    is_kept = np.isin(np.arange(len(model.splits)), tree.nodes["origin"])
    return {
        "splits": [vars(s) if s and at in inner else None for at, s in enumerate(model.splits)],
        "classes": model.classes,
        **{
            name: None if array is None else np.where(is_kept, array.T, 0).T.tolist()
            for name, array in arrays.items()
        },
    }


def _tree(document: Stored, scope: Scope) -> Tree:
    if "splits" not in document:
        nodes = _nodes(document)
        nodes["label"] = list(map(scope.labels.number, document["spellings"], document["value"]))
        return Tree(nodes, scope.labels)
    splits = [fields and Split(**fields) for fields in document["splits"]]
    shares, counts = (document[n] and np.array(document[n]) for n in ("shares", "counts"))
    values = np.array(document["values"])
    return build_decision_tree(
        DecisionModel(splits, values, document["classes"], shares, counts, {}), scope
    )


def _stored_function(function: Definition | Callable[..., Any]) -> Stored:
    """The user's own code is pickled apart, so that a result opens where that code cannot."""
    if isinstance(function, Definition):
        return {"parameters": function.arity, "body": _stored_nodes(function.body)}
    try:
        return {"pickle": pickle.dumps(function)}
    except Exception:  # whatever a lambda, or the user's class, makes of being pickled
        return {"pickle": b""}


def _function(document: Stored) -> Any:
    if "body" in document:
        return Definition(document["parameters"], _nodes(document["body"]))
    try:
        return pickle.loads(document["pickle"])  # noqa: S301  # a part of the pickle being opened
    except Exception:
        return _lost


def _lost(*_: Any) -> NoReturn:
    raise PermpruneError(
        "The model calls a Python function of its own that did not survive pickling. Define it at "
        "the top level of a module that can be imported here."
    )
