"""Categories and times in a formula, as in `state == "treated"` and `days_since(t, "2024-02-05")`.

Such a literal and its column both have the type `LABEL`, so no edit or fit takes them for numbers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from permprune_core.text.names import in_quotes, unquoted
from permprune_core.trees.arrays import Records
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.labels import plain_label
from permprune_core.trees.operators import CODES, CONSTANT, TABLE, VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.times import UNITS, is_clock, seconds_of, time_text
from permprune_core.trees.tree import LABEL, Tree

_NAMED_IN_A_MESSAGE = 8


class Literal(NamedTuple):
    node: int
    parent: int
    column: int
    text: str
    is_time: bool


def spelling_of(text: str) -> str:
    """Puts a literal in double quotes, with the escapes that a quoted name has."""
    return '"' + in_quotes(text)[1:-1].replace(r"\'", "'").replace('"', r"\"") + '"'


def literals_of(tree: Tree) -> Iterator[Literal]:
    """Yields the tree's literals. Raises unless each is held against a column."""
    if isinstance(tree, DecisionTree):
        return
    nodes = tree.nodes
    for node in np.flatnonzero((nodes["type"] == LABEL) & (nodes["op"] == CONSTANT)).tolist():
        assert tree.labels
        text = unquoted(str(tree.labels.texts[nodes["label"][node]]), ())
        parent = node + 1 if node + 1 < len(nodes) and nodes["arity"][node + 1] else node + 2
        name = TABLE[nodes["op"][parent]].name if parent < len(nodes) else ""
        other = nodes[2 * parent - 3 - node] if name in ("eq", "ne", *UNITS) else None
        if other is None or other["op"] != VARIABLE:
            raise TreeError("syntax", f"{quoted(text)} must be compared with a column.")
        if name in UNITS and seconds_of(text) is None:
            problem = f'{quoted(text)} is no time such as "2024-02-05 08:30" or "08:30".'
            raise TreeError("syntax", problem)
        yield Literal(node, parent, int(other["column"]), text, name in UNITS)


def with_columns_typed(tree: Tree) -> Records:
    """Returns the nodes, with the type `LABEL` on each column that is held against a literal."""
    nodes = tree.nodes.copy()
    for literal in literals_of(tree):
        nodes["type"][literal.parent - 2 : literal.parent] = LABEL
    return nodes


def cell_text(table: Table, row: int, column: int) -> str:
    """Returns the literal that matches a cell."""
    if (times := table.times.get(column)) and not times.doubt:
        return time_text(table.X[row, column], times.is_clock)
    return str(plain_label(table.cells(column)[row]))


def check_literals(tree: Tree, table: Table) -> None:
    """Raises if a column of times holds none, or if a row's category is one that has no value."""
    names = table.names or [f"column {at}" for at in range(table.X.shape[1])]
    for literal in (each for each in literals_of(tree) if each.is_time):
        _check_times(literal, table, quoted(names[literal.column]))
    for cases in _lookups(tree):
        columns = [each.column for each in cases[0]]
        is_unknown = ~np.isnan(table.X[:, columns]).any(axis=1)
        for case in cases:
            values = tree.nodes["value"][[each.node for each in case]]
            is_unknown &= (table.X[:, columns] != values).any(axis=1)
        for row in np.flatnonzero(is_unknown)[:1].tolist():
            cells = (f"{names[at]} is {quoted(cell_text(table, row, at))}" for at in columns)
            known = [" with ".join(quoted(each.text) for each in case) for case in cases]
            more = ", ..." if known[_NAMED_IN_A_MESSAGE:] else ""
            raise TreeError(
                "unknown_category",
                f"The formula has no value where {' and '.join(cells)}, as it never saw that "
                f"category. It knows {', '.join(known[:_NAMED_IN_A_MESSAGE])}{more}.",
            )


def _check_times(literal: Literal, table: Table, name: str) -> None:
    times, is_a_clock = table.times.get(literal.column), is_clock(literal.text)
    if times and times.doubt:
        raise TreeError("not_a_number", f"In {name}, {times.doubt}")
    if (times and times.is_clock) != is_a_clock and not np.isnan(table.X[:, literal.column]).all():
        wanted = "clock times" if is_a_clock else "dates"
        problem = f"The formula counts from {quoted(literal.text)}, so {name} must hold {wanted}."
        raise TreeError("not_a_number", problem)


def columns_looked_up(tree: Tree) -> set[int]:
    """Returns the columns for whose categories some constant has a value each."""
    return {literal.column for cases in _lookups(tree) for literal in cases[0]}


def categories_by_node(tree: Tree) -> dict[int, str]:
    """Returns for each constant that holds in one category alone the name of that."""
    cases = (case for each in _lookups(tree) for case in each)
    return {case[0].parent - 3: ", ".join(each.text for each in case) for case in cases}


def time_literal(tree: Tree, column: int) -> Literal | None:
    """Returns the origin from which a formula counts a column, if that holds times."""
    return next(
        (each for each in literals_of(tree) if each.is_time and each.column == column), None
    )


def _lookups(tree: Tree) -> Iterator[list[list[Literal]]]:
    """Yields the cases of each `Piecewise` whose conditions all name categories of like columns."""
    nodes, literals = tree.nodes, {each.parent: each for each in literals_of(tree)}
    for last in np.flatnonzero(nodes["op"] == CODES["piecewise"]).tolist():
        cases, root = list[list[Literal]](), last - 1
        for _ in range(nodes["arity"][last] // 2):
            first = root + 1 - int(nodes["size"][root])
            case = [literals[at] for at in range(first, root + 1) if at in literals]
            operators = set(nodes["op"][first : root + 1].tolist()) - {CONSTANT, VARIABLE}
            is_plain = root + 2 - first == 4 * len(case) and operators <= {
                CODES["eq"],
                CODES["and"],
            }
            cases.insert(0, case if is_plain else [])
            root = first - 1 - int(nodes["size"][first - 1])
        if all(cases) and len({tuple(each.column for each in case) for case in cases}) == 1:
            yield cases
