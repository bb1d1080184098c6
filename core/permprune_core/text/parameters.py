"""Reads a formula whose unknown names are parameters, which have no value yet."""

import re
import string
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import compress

import numpy as np

from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.tokens import TextNotation
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import CODES, CONSTANT, VARIABLE
from permprune_core.trees.tree import ABSENT, Batch, Tree

_NUMBERED = re.compile(r"(?:[xX]_?|ARG|IN)[0-9]+|x[₀-₉]+|[xX][0-9]+_")
_PI = ("pi", "Pi", "\N{GREEK SMALL LETTER PI}")
# difflib's likeness, by whether the first letters agree. `tmep` is like `temp`, but `Vmax` is not
# like `Tmax`.
_ALIKE = {True: 0.75, False: 0.85}
_SHORTEST_ABBREVIATION = 3
_WORD_BREAK = re.compile(r"[\W_]")
_IF_A_PARAMETER = "name it in `parameters` (--parameters)."


def parse_with_parameters(
    notation: Notation, source: object, declared: Collection[str]
) -> tuple[Tree, list[str]]:
    """Reads a formula, and lists its parameters in the order written. Each is a NaN spelt so."""
    if not isinstance(notation, TextNotation):
        return notation.read(source), []
    aliased = _with_a_name_for_the_only_column(notation, source, declared)
    reader = aliased or notation
    draft, unknown = parse_draft(reader, source)
    names = [n for n in unknown if n in declared or not _has_a_meaning(n, draft, notation.scope)]
    tree = reader.with_parameters(set(names).__contains__).read(source)
    if aliased:  # it is written with the column's own name, which any later table will have
        nodes = tree.nodes.copy()
        nodes["label"][nodes["op"] == VARIABLE] = ABSENT
        tree = replace(tree, nodes=nodes)
    return tree, names


def parse_draft(notation: TextNotation, source: object) -> tuple[Tree, list[str]]:
    """Reads only those columns that the formula names exactly, and lists its other names."""
    scope, unknown = notation.scope, list[str]()

    def is_unknown(name: str) -> bool:
        if name.isidentifier() and name not in scope.columns and name not in scope.constants:
            unknown.append(name)
        return name in unknown[-1:]

    return notation.with_parameters(is_unknown).read(source), unknown


def _with_a_name_for_the_only_column(
    notation: TextNotation, source: object, declared: Collection[str]
) -> TextNotation | None:
    """Gives a reader to which `x` is the only column, if the formula has no other name for it."""
    scope = notation.scope
    for alias in ("x", "X") if scope.width == 1 and scope.names else ():
        if any(alias in taken for taken in (declared, scope.constants, scope.columns)):
            continue
        reader = type(notation)(scope.with_alias(alias, 0))
        with suppress(TreeError):
            draft, _ = parse_draft(reader, source)
            if set(compress(draft.spellings(), draft.nodes["op"] == VARIABLE)) == {alias}:
                return reader
    return None


def _has_a_meaning(name: str, draft: Tree, scope: Scope) -> bool:
    if name == "E" and name in scope.dialect.terminals:
        return _is_eulers(draft)
    if _NUMBERED.fullmatch(name):  # in `x - x0`, x0 is not the first column
        return VARIABLE not in draft.nodes["op"] or any(map(_NUMBERED.fullmatch, scope.columns))
    return name in scope.dialect.terminals or (name in _PI and not scope.in_another_case(name))


def _is_eulers(draft: Tree) -> bool:
    """As in `E^(-t)`, but not in `E^2` or in Arrhenius's `exp(-E / T)`."""
    nodes, spellings = draft.nodes, draft.spellings()
    parents = Batch.pack([nodes]).links.parent
    places = np.array([at for at, spelt in enumerate(spellings) if spelt == "E"])
    places = places[np.isnan(nodes["value"][places])]
    exponents = nodes[parents[places] - 1]
    is_a_number = (exponents["op"] == CONSTANT) & np.isfinite(exponents["value"])
    is_a_base = (nodes["op"][parents[places]] == CODES["pow"]) & (parents[places] - 1 != places)
    return bool((is_a_base & ~is_a_number & (parents[places] >= 0)).all())


def refuse_misspelt_columns(tree: Tree, undeclared: Sequence[str], scope: Scope) -> None:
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
