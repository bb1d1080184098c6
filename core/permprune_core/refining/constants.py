"""The constants of a front's formulas, with their standard errors."""

from functools import partial

import numpy as np

from permprune_core.fitting.linearised import standard_errors
from permprune_core.refining.front import Entry
from permprune_core.refining.task import Task
from permprune_core.searching.score import are_simple
from permprune_core.trees.arrays import Floats, finite_lists
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.tree import Batch
from permprune_core.trees.work import Work


def constants_of(
    task: Task, submitted: Batch, id_: int, entries: list[Entry]
) -> Work[list[list[dict[str, float | None]]]]:
    """Only a formula that was fitted to the rows has errors."""
    found = []
    for entry in entries:
        values = entry.nodes["value"][entry.nodes["op"] == CONSTANT]
        errors = np.full(len(values), np.nan)
        if entry.is_fitted and len(values):
            tree = submitted.holding([entry.nodes], np.array([id_]))
            errors = yield from _errors(task, tree, submitted)
        pairs = zip(finite_lists(values), finite_lists(errors), strict=True)
        found.append([{"value": value, "standard_error": error} for value, error in pairs])
    return found


def _errors(task: Task, tree: Batch, submitted: Batch) -> Work[Floats]:
    """A typed whole number has none. Nor has a simple one that would only share a scale."""
    errors_with = partial(standard_errors, task.backend, task.labelled, task.options.loss, tree)
    is_typed = task.are_typed(tree, submitted)
    [errors] = yield from errors_with(is_typed)
    if np.isnan(errors).any() and (are_simple(tree) & ~is_typed).any():
        [others] = yield from errors_with(is_typed | are_simple(tree))
        return min(errors, others, key=lambda each: np.isnan(each).sum())
    return errors
