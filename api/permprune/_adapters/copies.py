"""Holds a model's copy, as its own library computes it, to the result that was reported."""

from collections.abc import Callable
from typing import Any

import numpy as np

from permprune._drafts import Draft
from permprune._errors import ModelError
from permprune_core.calls.evaluating import predictions
from permprune_core.calls.expected import agreeing
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree
from permprune_cpu import numpy_backend

# Of the rows. The others may differ where a formula magnifies a last bit.
LEAST_AGREEMENT = 0.8
_TOLERANCE, _ROWS = 1e-2, 1024
NOT_AS_TESTED = "The copy does not predict in its own library as the result did in the test."


def check_copy(
    draft: Draft, original: Callable[[Floats], Any], copy: Callable[[Floats], Any], advice: str = ""
) -> None:
    """Raises `ModelError` if the copy's outputs are off where the original's were not.

    The two functions give the library's own outputs.
    """
    scope, trees, table = draft.model.scope, draft.trees, whole_rows(draft)
    if draft.fields["status"] == "unchanged" or not len(table):
        return
    ours, theirs = our_outputs(scope, trees.after, table), copy(table.X)
    agrees, is_lost = agreeing(ours, theirs, _TOLERANCE), np.isfinite(ours) & ~np.isfinite(theirs)
    if agrees.mean() >= LEAST_AGREEMENT and not is_lost.any():
        return
    before = our_outputs(scope, trees.before, table)
    was_right = agreeing(before, original(table.X), _TOLERANCE)
    if (~agrees & was_right).mean() > 1 - LEAST_AGREEMENT or (is_lost & was_right).any():
        problem = f"It differs on {1 - agrees.mean():.0%} of the rows."
        raise ModelError(f"{NOT_AS_TESTED} {problem} {advice}".strip())


def our_outputs(scope: Scope, tree: Tree, table: Table) -> Floats:
    """Evaluates a tree by NumPy, whose last bits are those of most libraries."""
    return predictions(numpy_backend(), scope, tree, table)


def whole_rows(draft: Draft) -> Table:
    """Returns some validation rows without gaps, which every library takes."""
    table = draft.model.tables["validation"]
    is_whole = np.isfinite(table.X).all(axis=1)
    return table.select(is_whole & (is_whole.cumsum() <= _ROWS))
