"""Holds a model's copy, as its own library computes it, to the result that was reported."""

from collections.abc import Callable
from typing import Any

import numpy as np

from permprune._errors import ModelError
from permprune._results import Notice
from permprune_core import calls
from permprune_core.calls.expected import agreeing
from permprune_core.pruning.cautions import caution
from permprune_core.refining.guard import rounding_gaps
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree
from permprune_cpu import numpy_backend

# Of the rows. The others may differ where a formula magnifies a last bit.
LEAST_AGREEMENT = 0.8
_TOLERANCE, _ROWS = 1e-2, 1024
_LOSS_TOLERANCE = 0.02
_NOT_AS_TESTED = "The copy does not predict in its own library as the result did in the test."

FLOAT32_ADVICE = (
    "Operon computes in float32, which keeps about 7 digits and ends near 1e38, and permprune in "
    "float64. Centre and scale the columns, as with a StandardScaler in a Pipeline, and fit again."
)


def check_copy(
    result: Any, original: Callable[[Floats], Any], copy: Callable[[Floats], Any], advice: str = ""
) -> None:
    """The two functions give the library's own outputs. Raises `ModelError` if the copy's are off.

    What was already amiss in the original is not held against the copy.
    """
    request, trees = result._origin.request, result._trees()
    table = _whole_rows(request.validation)
    if result.status == "unchanged" or not len(table):
        return
    ours, theirs = our_outputs(request.scope, trees.after, table), copy(table.X)
    agrees, is_lost = agreeing(ours, theirs, _TOLERANCE), np.isfinite(ours) & ~np.isfinite(theirs)
    if agrees.mean() >= LEAST_AGREEMENT and not is_lost.any():
        return
    before = our_outputs(request.scope, trees.before, table)
    was_right = agreeing(before, original(table.X), _TOLERANCE)
    if (~agrees & was_right).mean() > 1 - LEAST_AGREEMENT or (is_lost & was_right).any():
        raise ModelError(
            f"{_NOT_AS_TESTED} It differs on {1 - agrees.mean():.0%} of the rows. {advice}".strip()
        )


def check_nodes(result: Any, copy: Tree) -> None:
    """For a library that runs a model only by `eval`. `copy` was read back from its own objects."""
    tested = result._trees().after.nodes
    fields = ("op", "arity", "column", "value")
    if not all(np.array_equal(copy.nodes[name], tested[name], equal_nan=True) for name in fields):
        raise ModelError(_NOT_AS_TESTED)


def note_rounding(result: Any, copy: Callable[[Floats], Any]) -> None:
    """Warns if the copy's loss in float32 is not the reported one."""
    request = result._origin.request
    table = _whole_rows(request.validation)
    if not len(table) or table.y is None:
        return
    ours, theirs = our_outputs(request.scope, result._trees().after, table), copy(table.X)
    gap, limit = rounding_gaps(ours, theirs, table.y)
    with np.errstate(all="ignore"):
        ratio = np.square(theirs - table.y).sum() / np.square(ours - table.y).sum()
    if gap > limit and not abs(ratio - 1) <= _LOSS_TOLERANCE:
        message = f"The copy's squared error is {ratio:.3g} times the formula's. {FLOAT32_ADVICE}"
        result.warnings.append(Notice(**caution("float32", message)))


def our_outputs(scope: Scope, tree: Tree, table: Table) -> Floats:
    """By NumPy, whose last bits are those of most libraries."""
    return calls.predictions(numpy_backend(), scope, tree, table)


def _whole_rows(table: Table) -> Table:
    """Some of those that every library takes."""
    is_whole = np.isfinite(table.X).all(axis=1)
    return table.select(is_whole & (is_whole.cumsum() <= _ROWS))
