"""What a report shows of a result on its validation rows. It is small enough to be stored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from permprune._backends import host_backend
from permprune._lineage import Observed, TableScores, Trees
from permprune._requests import JudgedRequest
from permprune_core import calls
from permprune_core.pruning.formulas.guards import without_idle_guards
from permprune_core.text.forms.infix import to_infix
from permprune_core.trees.arrays import finite_lists
from permprune_core.trees.decision_tree import DecisionTree, classes_of
from permprune_core.trees.labels import as_classes, canonical, in_order, plain_label
from permprune_core.trees.options import CLASS_LOSSES
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree
from permprune_core.trees.work import finish

MOST_POINTS = 500


def observed(request: JudgedRequest, trees: Trees, source: object) -> Observed:
    table, scope = request.validation, request.scope
    backend, plain = host_backend(scope), [trees.after, *trees.front]
    before, after = (finish(calls.predictions(backend, scope, tree, table)) for tree in trees[:2])
    if not isinstance(trees.after, DecisionTree):
        batch = Batch.pack([tree.nodes for tree in plain], scope.labels)
        batch = replace(batch, own_functions=scope.own_functions)
        batch = finish(without_idle_guards(backend, table, batch))
        plain = [Tree(batch.tree_at(at).nodes, tree.labels) for at, tree in enumerate(plain)]

    points, counts = {}, []
    assert table.target is not None
    if classes := classes_of(trees.before):
        truth = as_classes(table.target.tolist(), classes)
        counts = _class_counts(truth, before.tolist(), after.tolist())
    elif request.loss in CLASS_LOSSES:
        votes = (
            np.where(np.isnan(each), np.array(None), each > 0).tolist() for each in (before, after)
        )
        counts = _class_counts(np.asarray(table.y).tolist(), *votes)
    else:
        points = _points(request, table, before, after)
    scores = [_scores(request, trees, name) for name in request.tables]
    return Observed(_as_text(request, trees.before, source), points, counts, plain, scores)


def _scores(request: JudgedRequest, trees: Trees, name: str) -> TableScores:
    scope, table, listed = request.scope, request.tables[name], [*trees[:2], *trees.front]
    found = finish(calls.scores(host_backend(scope), scope, listed, table, request.loss))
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


def _points(request: JudgedRequest, table: Table, before: Any, after: Any) -> dict[str, Any]:
    rows = np.linspace(0, len(table) - 1, min(MOST_POINTS, len(table))).round().astype(int)
    columns = {"target": np.asarray(table.y), "before": before, "after": after}
    if table.X.shape[1] == 1 and not table.text:
        columns["input"] = table.X[:, 0]
        for unit in request.scope.units:
            columns["input"] = columns["input"] * unit.scale + unit.offset
    return {name: column[rows].tolist() for name, column in columns.items()}


def _class_counts(
    target: Sequence[Any], before: Sequence[Any], after: Sequence[Any]
) -> list[tuple[str, int, int, int]]:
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
