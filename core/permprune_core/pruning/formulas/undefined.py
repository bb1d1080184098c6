"""Finds formulas that lack a finite value on some or all rows, and names the cause."""

import numpy as np

from permprune_core.backend.steps import Backend, Rows
from permprune_core.text.dialect import Scope
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.text.tokens import TextNotation
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.errors import Notice, notice, quoted
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree

_ROWS_LOOKED_AT = 32
_COLUMNS_NAMED = 5


def are_undefined(backend: Backend, rows: Rows, batch: Batch, suspects: Bools) -> Bools:
    """Returns whether each tree has no finite output. Every edit of it would look identical."""
    if not suspects.any():
        return suspects
    found: list[bool] = []
    for tile in batch.select(suspects).tiles(backend.vectors_per_tile(rows.count)):
        found += [not np.isfinite(own).any() for own in backend.predict(rows, tile)]
    undefined = suspects.copy()
    undefined[suspects] = found
    return undefined


def about_undefined(
    backend: Backend, table: Table, batch: Batch, losses: Floats, scope: Scope
) -> dict[int, Notice]:
    """Returns a warning for each tree that has no finite output, by its position."""
    found = {}
    if (suspects := ~np.isfinite(losses)).any():
        undefined = are_undefined(backend, backend.tests.load(table), batch, suspects)
        for at in np.flatnonzero(undefined).tolist():
            found[at] = _naming_the_term(backend, table, batch.tile(slice(at, at + 1)), scope)
    return found


def _naming_the_term(backend: Backend, table: Table, tree: Batch, scope: Scope) -> Notice:
    values = backend.node_values(backend.load_points(table.X[:_ROWS_LOOKED_AT]), tree)
    is_never_finite, root = np.asarray(~np.isfinite(values).any(axis=1)), tree.roots
    while operands := [each for each in tree.operands(root) if is_never_finite[each[0]]]:
        root = operands[0]
    node = root[0]
    term, notation = Tree(tree.nodes[tree.start[node] : node + 1], tree.labels), scope.notation()
    text = notation.write(term) if isinstance(notation, TextNotation) else to_infix(term, scope)
    advice = (
        "If its library prints protected operators under plain names, say what they compute in "
        '`operators`, as in {"sqrt": "sqrt_abs", "log": "log_abs", "/": "protected_div"}.'
    )
    if term.nodes["op"][-1] == VARIABLE:
        advice = "Check that column."
    message = f"The tree was left unchanged, as {quoted(text)} is not finite on any row. {advice}"
    return notice("non_finite", message)


def missing_cells(tree: Tree, table: Table, scope: Scope, rows: str) -> str:
    """Returns a sentence on the gaps in the columns that the tree reads, or nothing."""
    columns = np.unique(tree.nodes["column"][tree.nodes["op"] == VARIABLE])
    counts = np.sum(~np.isfinite(table.X[:, columns]), axis=0)
    parts = [
        f"{quoted(scope.variable_name(tree, column))} in {count:,}"
        for column, count in zip(columns.tolist(), counts.tolist(), strict=True)
        if count
    ]
    if not parts:
        return ""
    listed = ", ".join(parts if len(parts) <= _COLUMNS_NAMED else [*parts[:_COLUMNS_NAMED], "..."])
    return f"Of the {len(table):,} {rows} rows, a value is missing or infinite for column {listed}."
