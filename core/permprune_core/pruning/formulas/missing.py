"""Names the missing values that leave a formula without a value on some rows."""

import numpy as np

from permprune_core.text.dialect import Scope
from permprune_core.trees.errors import quoted
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree

_COLUMNS_NAMED = 5


def missing_cells(tree: Tree, table: Table, scope: Scope, rows: str) -> str:
    """A sentence about the columns that the tree reads, or nothing if they are whole."""
    columns = np.unique(tree.nodes["column"][tree.nodes["op"] == VARIABLE])
    counts = np.sum(~np.isfinite(table.X[:, columns]), axis=0)
    parts = [
        f"{quoted(scope.variable_name(tree, column))} in {count:,}"
        for column, count in zip(columns.tolist(), counts.tolist(), strict=True)
        if count
    ]
    if not parts:
        return ""
    listed = ", ".join(parts[:_COLUMNS_NAMED]) + ", ..." * (len(parts) > _COLUMNS_NAMED)
    return f"Of the {len(table):,} {rows} rows, a value is missing or infinite for column {listed}."
