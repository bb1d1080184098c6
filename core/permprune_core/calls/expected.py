"""Checks our predictions against those that a tree's own library made."""

from collections.abc import Sequence

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.calls.diagnosis import agreeing, diagnosis
from permprune_core.pruning.engine import evaluate_group
from permprune_core.pruning.group import Group
from permprune_core.trees.decision_tree import DecisionTree, classes_of
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.labels import Label, as_classes, by_value
from permprune_core.trees.table import Table

Expected = Sequence[Label | None]


def mismatches(
    backend: Backend,
    group: Group,
    table: Table,
    expected: Sequence[Expected | None],
    tolerance: float,
) -> dict[int, TreeError]:
    """`expected` is by the trees' numbers, and may cover only the first rows."""
    table, errors = Table(group.coded(table).X), {}
    _, outputs = evaluate_group(backend, group, table, predictions=True)
    for position, number in enumerate(group.numbers):
        given, tree = expected[number] or (), group.tree(group.batch, position)
        ours = outputs[position, : len(given)]
        keys = [np.nan if label is None else by_value(label) for label in given]
        theirs = np.array([np.nan if isinstance(key, str) else key for key in keys])
        if classes := classes_of(tree):
            predictions = group.predictions(position, ours)
            agrees = np.array(
                [a == b for a, b in zip(predictions, as_classes(given, classes), strict=True)]
            )
        else:
            predictions, agrees = ours.tolist(), agreeing(ours, theirs, tolerance)
        if agrees.all():
            continue
        row, advice = int(np.argmin(agrees)), "Check the order of the columns."
        if not isinstance(tree, DecisionTree):
            advice = diagnosis(backend, group, tree, theirs, table, tolerance)
        errors[number] = TreeError(
            "prediction_mismatch",
            f"{np.sum(~agrees)} of {len(agrees)} predictions differ from those expected: row {row} "
            f"gives {quoted(predictions[row])}, not {quoted(given[row])}. {advice}",
        )
    return errors
