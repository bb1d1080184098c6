"""What a report shows of a result on its validation rows."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from permprune._backends import host_backend
from permprune._lineage import Alternative, ClassCounts, Losses, Observed, TableScores, Trees
from permprune._predicting import band_of
from permprune._requests import FitRequest, JudgedRequest
from permprune_core import calls
from permprune_core.calls.ranking import row_losses
from permprune_core.pruning.formulas.guards import without_idle_guards
from permprune_core.refining.importance import importances
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.text.forms.program import columns_read
from permprune_core.trees.arrays import finite_lists
from permprune_core.trees.decision_tree import DecisionTree, classes_of
from permprune_core.trees.labels import as_classes, canonical, in_order, plain_label
from permprune_core.trees.losses import CLASS_LOSSES, least_loss
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree

MOST_POINTS, BAND_LEVEL = 500, 0.95
_MOST_SUMS = 256


def observed(request: JudgedRequest, trees: Trees, source: object, result: Any) -> Observed:
    table, scope = request.validation, request.scope
    backend, plain = host_backend(scope), [trees.after, *trees.front]
    before, after, *others = (
        calls.predictions(backend, scope, tree, table) for tree in (trees.before, *plain)
    )
    rises: list[dict[int, float]] = []
    if not isinstance(trees.after, DecisionTree):
        batch = Batch.pack([tree.nodes for tree in plain], scope.labels)
        batch = replace(batch, own_functions=scope.own_functions)
        if trees.front:
            options = replace(request.options(), loss=request.loss or "squared")
            rises = importances(backend, table.without_weightless_rows(), options, batch)
        batch = without_idle_guards(backend, table, batch)
        plain = [Tree(batch.tree_at(at).nodes, tree.labels) for at, tree in enumerate(plain)]

    counts = [_counts(request, trees.before, before, each) for each in (after, *others)]
    places = np.linspace(0, len(table) - 1, 0 if counts[0] else min(MOST_POINTS, len(table)))
    rows, column = places.round().astype(int), _lone_input(request, trees.after)
    points = {}
    if len(rows):
        points = _points(request, table.take(rows), column, trees.after, result)
        points |= {"before": before[rows].tolist(), "after": after[rows].tolist()}
    stride = 1 + (len(rows) > MOST_POINTS // 2)
    front = [
        Alternative(outputs[rows[::stride]].tolist(), own, _finite(rise), stride)
        for outputs, own, rise in zip(others, counts[1:], rises[1:], strict=True)
    ]
    scores = [_scores(request, trees, name) for name in request.tables]
    submitted = _as_text(request, trees.before, source)
    return Observed(submitted, points, counts[0], plain, scores, column or 0, front)


def losses_of(request: JudgedRequest, tree: Tree, result: Any) -> Losses | None:
    """A result of `fit` has its rank already."""
    if isinstance(request, FitRequest):
        return None
    table, scope = request.validation.without_weightless_rows(), request.scope
    errors = [each.standard_error for each in getattr(result, "constants", ())]
    was_fitted = "training" not in request.tables and any(each is not None for each in errors)
    own = (table, request.loss, was_fitted)
    losses = row_losses(host_backend(scope), scope, tree, *own)
    sums, as_fitted = (np.bincount(table.group_codes % _MOST_SUMS, each) for each in losses)
    described = (table.group_codes, table.unit_weights(), table.X if table.y is None else table.y)
    digest = hashlib.sha256(b"".join(each.tobytes() for each in described)).hexdigest()[:16]
    slack = 0.0
    if table.y is not None and request.loss not in CLASS_LOSSES:
        slack = least_loss(table.y, request.loss or "squared") * len(table) / len(sums)
    return Losses(sums.tolist(), digest, slack, as_fitted.tolist())


def _finite(by_column: dict[int, float]) -> dict[int, float | None]:
    return {column: value if math.isfinite(value) else None for column, value in by_column.items()}


def _counts(request: JudgedRequest, tree: Tree, before: Any, after: Any) -> ClassCounts:
    """None for a regressor."""
    target = request.validation.target
    assert target is not None
    if classes := classes_of(tree):
        return _class_counts(as_classes(target.tolist(), classes), before.tolist(), after.tolist())
    if request.loss not in CLASS_LOSSES:
        return []
    votes = (
        np.where(np.isnan(each), np.array(None), each > 0).tolist() for each in (before, after)
    )
    return _class_counts(np.asarray(request.validation.y).tolist(), *votes)


def _lone_input(request: JudgedRequest, tree: Tree) -> int | None:
    """The table's only column, or else the only one that the formula reads."""
    if request.scope.width == 1:
        return None if request.validation.text else 0
    read = set() if isinstance(tree, DecisionTree) else columns_read(tree, request.scope)
    return read.pop() if len(read) == 1 else None


def _scores(request: JudgedRequest, trees: Trees, name: str) -> TableScores:
    scope, table, listed = request.scope, request.tables[name], [*trees[:2], *trees.front]
    found = calls.scores(host_backend(scope), scope, listed, table, request.loss)
    measure = "weighted " * (table.weight is not None) + found.measure
    losses, measured = finite_lists(found.losses), finite_lists(found.measured)
    return TableScores(name, len(table), losses, found.constant_loss, measure, measured)


def _as_text(request: JudgedRequest, tree: Tree, source: object) -> str:
    if isinstance(source, str) or isinstance(tree, DecisionTree):
        return source if isinstance(source, str) else ""
    return (
        to_infix(tree, request.scope)
        if request.dialect == "json"
        else str(request.notation().write(tree))
    )


def _points(
    request: JudgedRequest, table: Table, column: int | None, tree: Tree, result: Any
) -> dict[str, Any]:
    columns = {"target": table.y, "sigma": table.sigma}
    if column is not None:
        unit = request.scope.unit(column)
        columns["input"] = table.X[:, column] * unit.scale + unit.offset
    elif isinstance(request, FitRequest) and result.uncertainty:
        band = band_of(request.scope, tree, table, result.uncertainty, BAND_LEVEL)
        columns |= {"lower": band.lower, "upper": band.upper}
    return {name: values.tolist() for name, values in columns.items() if values is not None}


def _class_counts(
    target: Sequence[Any], before: Sequence[Any], after: Sequence[Any]
) -> ClassCounts:
    truth = list(map(canonical, target))
    right_before, right_after = (
        Counter(
            t
            for t, label in zip(truth, labels, strict=True)
            if label is not None and t == canonical(label)
        )
        for labels in (before, after)
    )
    names = {canonical(label): str(plain_label(label)) for label in target}
    return [
        (names[key], rows, right_before[key], right_after[key])
        for key, rows in sorted(Counter(truth).items(), key=lambda item: in_order(item[0]))
    ]
