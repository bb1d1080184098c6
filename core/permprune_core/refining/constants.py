"""The constants of a front's formulas, with their standard errors."""

from functools import partial

import numpy as np

from permprune_core.fitting.descent import exponents
from permprune_core.fitting.linearised import standard_errors
from permprune_core.refining.front import Entry
from permprune_core.refining.task import Task
from permprune_core.searching.score import are_simple
from permprune_core.trees.arrays import Floats, costed_tiles, finite_lists
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.tree import Batch


def constants_of(
    task: Task, submitted: Batch, id_: int, entries: list[Entry]
) -> list[list[dict[str, float | None]]]:
    """Only a formula that was fitted to the rows has errors."""
    errors: dict[Entry, Floats] = {}
    if fitted := [entry for entry in entries if entry.is_fitted]:
        batch = submitted.holding([entry.nodes for entry in fitted], np.full(len(fitted), id_))
        for tile in costed_tiles(
            batch.lengths, task.backend.vectors_per_tile(3 * len(task.labelled))
        ):
            own = _errors(task, batch.take(np.r_[tile]), submitted)
            errors.update(zip(fitted[tile], own, strict=True))
    found = []
    for entry in entries:
        values = entry.nodes["value"][entry.nodes["op"] == CONSTANT]
        pairs = zip(*map(finite_lists, (values, errors.get(entry, values + np.nan))), strict=True)
        found.append([{"value": value, "standard_error": error} for value, error in pairs])
    return found


def _errors(task: Task, batch: Batch, submitted: Batch) -> list[Floats]:
    """A typed whole number has none. Nor has a simple one that would only share a scale."""
    errors_with = partial(standard_errors, task.backend, task.labelled, task.options.loss, batch)
    is_typed = task.are_typed(batch, submitted)
    all_free = errors_with(is_typed)
    if not (is_simple := are_simple(batch) & ~exponents(batch) & ~is_typed).any():
        return all_free
    pairs = zip(all_free, errors_with(is_typed | is_simple), strict=True)
    return [min(both, key=lambda each: np.isnan(each).sum()) for both in pairs]
