"""What each column of a table alone is: a quantity, a time, a category, or only a label."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from permprune_core.text.headings import names_a_label, names_a_quantity
from permprune_core.trees.arrays import Floats
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.labels import by_value
from permprune_core.trees.table import Table

Role = Literal["input", "time", "category", "label", "unused"]
MOST_CATEGORIES = 50  # in one column, or in a pair
_COUNTING = 0.9  # the share of a counter's steps that are in order; rows may have been removed


def roles_of(
    table: Table, inputs: Collection[int] | None, categorical: Collection[int]
) -> list[Role]:
    """Returns each column's role. Stated `inputs` are the only ones, beside the categorical."""
    roles = list[Role]()
    for column in range(table.X.shape[1]):
        is_stated = inputs is not None and column in inputs
        if column in categorical:
            roles.append(_as_a_label(table, column, is_stated=True))
        elif not table.limits[0, column] < table.limits[1, column] or not (
            is_stated or inputs is None
        ):
            roles.append("unused")
        elif column in table.text:
            roles.append(_of_text(table, column, is_stated))
        elif not is_stated and _holds_labels(table, column, _present(table, column)):
            roles.append(_as_a_label(table, column))
        else:
            roles.append("input")
    counting = [at for at, role in enumerate(roles) if role == "input" and _only_counts(table, at)]
    if inputs is None and len(counting) < roles.count("input") + roles.count("time"):
        for column in counting:
            roles[column] = _as_a_label(table, column)
    return roles


def is_a_flag(table: Table, column: int) -> bool:
    """Returns whether a column of numbers holds only 0 and 1, and so can be a category as well."""
    return bool(np.isin(_present(table, column), (0, 1)).all())


def _present(table: Table, column: int) -> Floats:
    values = table.X[:, column]
    return values[~np.isnan(values)]


def _name(table: Table, column: int) -> str:
    return table.names[column].strip() if table.names else f"x{column}"


def _of_text(table: Table, column: int, is_stated: bool) -> Role:
    name = quoted(_name(table, column))
    if times := table.times.get(column):
        if times.doubt:
            raise TreeError("not_a_number", f"in {name}, {times.doubt}")
        return "time"
    cells = [(row, cell) for row, cell in enumerate(table.text[column]) if cell is not None]
    words = [(row, cell) for row, cell in cells if isinstance(by_value(cell), str)]
    if not words:  # it has only `true` and `false`
        return "input"
    numbers = np.array([own for _, cell in cells if not isinstance(own := by_value(cell), str)])
    if len(words) < len(numbers) and (is_stated or not _holds_labels(table, column, numbers)):
        raise TreeError(
            "not_a_number",
            f"in row {words[0][0]}, {name} holds {quoted(words[0][1])}, which is not a number. If "
            "the column holds categories, name it in `categorical`",
        )
    return _as_a_label(table, column, is_stated)


def _as_a_label(table: Table, column: int, is_stated: bool = False) -> Role:
    """Makes labels a category if they recur, so that a constant for each can be judged."""
    values = _present(table, column)
    count = len(np.unique(values))
    if count < 2:
        return "unused"
    return (
        "category"
        if count <= min(MOST_CATEGORIES, len(values) - 1 if is_stated else len(values) / 2)
        else "label"
    )


def _holds_labels(table: Table, column: int, numbers: Floats) -> bool:
    return names_a_label(_name(table, column)) and not (numbers % 1).any()


def _only_counts(table: Table, column: int) -> bool:
    """Returns whether a column counts 1, 2, 3 down the rows, or down their runs or in each run."""
    if names_a_quantity(_name(table, column)):
        return False
    values = _present(table, column)
    steps, first = np.diff(values), values[0]
    is_counting = (steps == 0) | (steps == 1) | (values[1:] == first)
    is_counting &= not (values % 1).any()
    return bool(first in (0, 1) and is_counting.mean() >= _COUNTING and np.ptp(values) > 1)
