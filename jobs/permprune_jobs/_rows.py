"""A job's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from permprune import RequestError
from permprune._internal import parse_table
from permprune_core.trees.table import TARGET, Table

Pair = tuple[Any, Any]  # X and y
GivenRows = Sequence[Any] | Mapping[str, Any] | Table  # in any form that `holdout` may have


def parse_like(training: Table, given: GivenRows, columns: Sequence[str] | None) -> Table:
    """Parses further rows into the training rows' columns: by name if both have names."""
    table, width = parse_table("rows", given, columns), training.X.shape[1]
    if not (table.names and training.names):
        if table.X.shape[1] != width:
            raise RequestError(f"X: some rows have {table.X.shape[1]} columns, and some {width}")
        return replace(table, names=training.names)
    if missing := [name for name in training.names if name not in table.names]:
        raise RequestError(f"columns: some rows lack the column {missing[0]!r}")
    order = [table.names.index(name) for name in training.names]
    moves = [*enumerate(order), (TARGET, TARGET)]
    text, numerals = (
        {new: cells[old] for new, old in moves if old in cells}
        for cells in (table.text, table.numerals)
    )
    return replace(table, X=table.X[:, order], names=training.names, text=text, numerals=numerals)
