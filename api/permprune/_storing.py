"""A result's model in plain lists and dicts, for its pickle. Users keep these, so it is a format.

Operators go by name, as their codes may change. Nothing that goes by row is stored, as a
pickle is often shared where the data may not be.
"""

import pickle
from collections.abc import Callable
from dataclasses import asdict, astuple, replace
from typing import Any, NoReturn

import numpy as np

from permprune._errors import PermpruneError
from permprune._model import Alternative, LossSums, Model, Observation, Setup, Trees, Wrapping
from permprune_core.calls.evaluating import TableScores
from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.decision_trees import build_decision_tree
from permprune_core.text.forms.program import columns_read
from permprune_core.trees.arrays import Floats, Records
from permprune_core.trees.decision_tree import DecisionModel, DecisionTree, Split
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import CODES, TABLE
from permprune_core.trees.tree import ABSENT, NODE, Tree

# Versions 1 to 3 lie inside an `Origin`. Versions 1 and 2 also have rows, for their plots, and
# version 1 lacks the scores, the ranges and the front's figures.
VERSION, FIRST_WITHOUT_ROWS = 4, 3
_NUMBERS = ("type", "arity", "size", "origin", "column", "value", "threshold")
_OF_A_PIPELINE = ("given_names", "places", "target_is_transformed")
Document = dict[str, Any]


def store_model(model: Model) -> Document:
    scope = model.scope
    document: Document = {
        "version": VERSION,
        "setup": asdict(model.setup),
        "submitted": model.source if isinstance(model.source, str) else "",
        "width": scope.width,
        "names": scope.names and list(scope.names),
        "first_position": scope.first_position,
        "units": list(map(astuple, scope.units)),
        **{name: getattr(scope, name) for name in _OF_A_PIPELINE},
        "own_functions": list(map(_store_function, scope.own_functions)),
        "wrapping": [each and _store_function(each) for each in model.wrapping],
    }
    if not model.find_trees:
        return document
    (before, after, front), seen, sums = model.trees, model.observe(), model.loss_sums()
    used = columns_read(before, scope) | columns_read(after, scope) if model.is_formula else set()
    if not model.is_formula:  # the leaves that it lost are its training rows' targets
        before = after
    return document | {
        "trees": list(map(_store_tree, (before, after, *front))),
        "plain": list(map(_store_tree, seen.plain)),
        "submitted": seen.submitted,
        "classes": seen.classes,
        "scores": list(map(tuple, seen.scores)),
        "front": [([], *each, 1) for each in seen.front],
        "losses": sums and ([], sums.table, sums.slack),
        "ranges": {column: model.ranges[column] for column in used if column in model.ranges},
    }


class StoredModel(Model):
    """A model from a pickle, which tells what it kept in place of looking at the rows."""

    def __init__(self, document: Document, uncertainty: Any) -> None:
        if document["version"] > VERSION:
            raise PermpruneError("This result was pickled by a later release of permprune.")
        setup, width, names = Setup(**document["setup"]), document["width"], document["names"]
        if any(each[4].startswith("weighted") for each in document.get("scores", ())[:1]):
            setup = replace(setup, is_weighted=True)  # which the earlier versions say only there
        scope = Scope(DIALECTS[setup.dialect], width, names, None, None, document["first_position"])
        vars(scope).update({name: document[name] for name in _OF_A_PIPELINE})
        scope.units = [Unit(*unit) for unit in document["units"]]
        scope.own_functions = list(map(_restore_function, document["own_functions"]))
        wrapping = Wrapping(*(each and _restore_function(each) for each in document["wrapping"]))
        super().__init__(setup, scope.notation(), wrapping, {}, document["submitted"], uncertainty)
        self.document = document
        self.find_trees = self._restore_trees if "trees" in document else None
        self.ranges = document.get("ranges", {})

    def _restore_trees(self) -> Trees:
        before, after, *front = (_restore_tree(each, self.scope) for each in self.document["trees"])
        return Trees(before, after, front)

    def observe(self) -> Observation:
        document = self.document
        return Observation(
            submitted=document["submitted"],
            classes=document["classes"],
            plain=[_restore_tree(each, self.scope) for each in document["plain"]],
            scores=[TableScores(*each) for each in document.get("scores", ())],
            front=[Alternative(*each[1:3]) for each in document.get("front", ())],
        )

    def kept_points(self, place: int) -> dict[str, Floats]:
        kept, front = self.document.get("points", {}), self.document.get("front")
        if kept and place:
            after, *_, stride = front[place - 1] if front else ([], 1)
            shared = {name: kept[name][::stride] for name in kept.keys() - {"lower", "upper"}}
            kept = shared | {"after": after} if after else {}
        return {name: np.array(own, dtype=np.float64) for name, own in kept.items()}

    def loss_sums(self) -> LossSums | None:
        return LossSums(*self.document["losses"]) if self.document.get("losses") else None


def unwrap_origin(*parts: Any) -> Document | None:
    """Stands in for the class `Origin` of versions 1 to 3, whose fifth part was the document."""
    return parts[4] if len(parts) > 4 else None


def _store_nodes(nodes: Records) -> Document:
    names = [TABLE[op].name for op in nodes["op"].tolist()]
    return {"op": names} | {field: nodes[field].tolist() for field in _NUMBERS}


def _restore_nodes(document: Document) -> Records:
    nodes = np.empty(len(document["op"]), NODE)
    nodes["op"], nodes["label"] = [CODES[name] for name in document["op"]], ABSENT
    for field in _NUMBERS:
        nodes[field] = document[field]
    return nodes


def _store_tree(tree: Tree) -> Document:
    if not isinstance(tree, DecisionTree):
        return _store_nodes(tree.nodes) | {"spellings": tree.spellings()}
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


def _restore_tree(document: Document, scope: Scope) -> Tree:
    if "splits" not in document:
        nodes = _restore_nodes(document)
        nodes["label"] = list(map(scope.labels.number, document["spellings"], document["value"]))
        return Tree(nodes, scope.labels)
    splits = [fields and Split(**fields) for fields in document["splits"]]
    shares, counts = (document[n] and np.array(document[n]) for n in ("shares", "counts"))
    values = np.array(document["values"])
    model = DecisionModel(splits, values, document["classes"], shares, counts, {})
    return build_decision_tree(model, scope)


def _store_function(function: Definition | Callable[..., Any]) -> Document:
    """Pickles the user's own code apart, so that a result opens where that code cannot."""
    if isinstance(function, Definition):
        return {"parameters": function.arity, "body": _store_nodes(function.body)}
    try:
        return {"pickle": pickle.dumps(function)}
    except Exception:  # whatever a lambda, or the user's class, makes of being pickled
        return {"pickle": b""}


def _restore_function(document: Document) -> Any:
    if "body" in document:
        return Definition(document["parameters"], _restore_nodes(document["body"]))
    try:
        return pickle.loads(document["pickle"])  # noqa: S301  # a part of the pickle being opened
    except Exception:
        return _raise_lost


def _raise_lost(*_: Any) -> NoReturn:
    raise PermpruneError(
        "The model calls a Python function of its own that did not survive pickling. Define it at "
        "the top level of a module that can be imported here."
    )


Origin = drawn = unwrap_origin  # `drawn` was one of its parts, and is never called
