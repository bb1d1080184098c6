"""The parts of a formula that read labels: a value for each category, and the time since a date."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, nodes_of
from permprune_core.text.builder import joined_records
from permprune_core.text.literals import cell_text, spelling_of
from permprune_core.trees.arrays import Floats, Records
from permprune_core.trees.errors import Notice, notice, quoted
from permprune_core.trees.labels import number_for
from permprune_core.trees.operators import CODES, CONSTANT, VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.times import UNITS, unit_for
from permprune_core.trees.tree import BOOLEAN, LABEL, NUMBER, Labels


class Partition(NamedTuple):
    """The groups into which the categories of some columns divide the rows."""

    names: list[str]
    conditions: list[Expression]

    @classmethod
    def of(cls, table: Table, columns: Sequence[int], labels: Labels) -> Self:
        """Lists numbers by value, and words as they first appear."""
        rows = np.flatnonzero(table.are_complete(columns))
        rows = rows[np.unique(table.X[rows][:, list(columns)], axis=0, return_index=True)[1]]
        if any(column in table.text for column in columns):
            rows.sort()
        cells = [[cell_text(table, row, column) for column in columns] for row in rows.tolist()]

        def condition(texts: list[str]) -> Expression:
            tests = (_against("eq", *pair, labels) for pair in zip(columns, texts, strict=True))
            return reduce(lambda a, b: Expression(Head(CODES["and"], BOOLEAN), a, b), tests)

        return cls([", ".join(texts) for texts in cells], list(map(condition, cells)))

    def lookup(self, values: Sequence[Expression]) -> Expression:
        """Returns the formula that has one of these values in each group, and none elsewhere."""
        pairs = zip(values, self.conditions, strict=True)
        return Expression(Head(CODES["piecewise"]), *(each for pair in pairs for each in pair))


class Elapsed(NamedTuple):
    """A column of times as numbers: in a unit that suits their span, and from the earliest."""

    column: int
    operator: str
    origin: str

    @classmethod
    def of(cls, table: Table, column: int) -> Self:
        seconds = table.X[:, column]
        unit = unit_for(np.nanmax(seconds) - np.nanmin(seconds))
        return cls(column, unit, cell_text(table, int(np.nanargmin(seconds)), column))

    def values(self, table: Table) -> Floats:
        return (table.X[:, self.column] - number_for(self.origin)) / UNITS[self.operator]

    def expression(self, labels: Labels) -> Expression:
        return _against(self.operator, self.column, self.origin, labels)

    def notice(self, name: str) -> Notice:
        unit = self.operator.removesuffix("_since")
        return notice("time_unit", f"{quoted(name)} is counted in {unit} since {self.origin}.")


def _against(operator: str, column: int, text: str, labels: Labels) -> Expression:
    value = number_for(text)
    literal = Head(CONSTANT, LABEL, labels.number(spelling_of(text), value), value=value)
    head = Head(CODES[operator], NUMBER if operator in UNITS else BOOLEAN)
    return Expression(head, Expression(Head(VARIABLE, LABEL, column=column)), Expression(literal))


def with_leaves_replaced(nodes: Records, new: Mapping[int, Expression]) -> Records:
    """Puts formulas in place of the leaves at these positions. The rest keeps its spelling."""
    parts = (nodes_of(new[at]) if at in new else nodes[at : at + 1] for at in range(len(nodes)))
    return joined_records([record for part in parts for record in part.tolist()]) if new else nodes


def with_times(nodes: Records, times: Sequence[Elapsed], labels: Labels) -> Records:
    """Makes a formula read the time that has elapsed, wherever it reads such a column."""
    is_read = (nodes["op"] == VARIABLE) & (nodes["type"] != LABEL)
    new = {
        at: each.expression(labels)
        for each in times
        for at in np.flatnonzero(is_read & (nodes["column"] == each.column)).tolist()
    }
    return with_leaves_replaced(nodes, new)
