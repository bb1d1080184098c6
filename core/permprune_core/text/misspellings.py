"""Refuses a formula in which a name that would be fitted as a parameter may mean a column."""

import re
import string
from collections.abc import Sequence
from difflib import SequenceMatcher

from permprune_core.text.dialect import Scope
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.tree import Tree

# difflib's likeness, by whether the first letters agree. `tmep` is like `temp`, but `Vmax` is not
# like `Tmax`.
_ALIKE = {True: 0.75, False: 0.85}
_SHORTEST_ABBREVIATION = 3
_WORD_BREAK = re.compile(r"[\W_]")
_IF_A_PARAMETER = "name it in `parameters` (--parameters)."


def check_parameters(tree: Tree, undeclared: Sequence[str], scope: Scope) -> None:
    """Raises an error at the first of the parameters that its owner should be asked about."""
    read = set(tree.nodes["column"][tree.nodes["op"] == VARIABLE].tolist())
    for name in undeclared:
        for column, place in scope.columns.items():
            if _may_mean(name, column, place in read):
                raise _asked(
                    f"{quoted(name)} could be a parameter or the column {quoted(column)}. For the "
                    f"column, spell it so. For a parameter, {_IF_A_PARAMETER}"
                )
    columns = f"The input columns are {scope.listed_columns()}."
    if "x" in undeclared:
        raise _asked(
            f"'x' means the only input column, in a formula that does not name it too. {columns} "
            f"Write the one that you mean. If x is a parameter, {_IF_A_PARAMETER}"
        )
    if undeclared and not read and len(tree) > 1:
        raise _asked(
            f"The formula reads no column, so it is a constant. {columns} Write one in place of "
            f"your variable. If each name is a parameter, {_IF_A_PARAMETER}"
        )


def _asked(message: str) -> TreeError:
    return TreeError("ambiguous_name", message)


def _may_mean(name: str, column: str, is_read: bool) -> bool:
    """Says whether a name may be meant as the column, which the formula may also read."""
    own, theirs = name.casefold(), column.casefold()
    if _is_another_form(name, column):
        return not is_read  # in `R * r` and in `q1 * q2 * q3`, the column is not missed
    if theirs in own and (is_read or not re.fullmatch("[a-z]+", name.replace(column, "", 1))):
        return False  # it is named after the column, as `T0` and `k_temp` are
    likeness, least = SequenceMatcher(None, own, theirs), _ALIKE[own[:1] == theirs[:1]]
    return likeness.real_quick_ratio() >= least and likeness.ratio() >= least


def _is_another_form(name: str, column: str) -> bool:
    """Finds `A` for `a`, `q3` for `q2`, `T` for `T (K)`, and `temp` for `temperature`."""
    stem = column.rstrip(string.digits)
    return (
        name.casefold() == column.casefold()
        or (stem != column and name.rstrip(string.digits).rstrip("_") == stem.rstrip("_"))
        or name == _WORD_BREAK.split(column, 1)[0]
        or (len(name) >= _SHORTEST_ABBREVIATION and column.casefold().startswith(name.casefold()))
    )
