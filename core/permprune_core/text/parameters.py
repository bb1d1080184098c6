"""Parses a formula whose unknown names are parameters, and checks that they are meant so."""

import re
import string
from collections.abc import Collection, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import compress

import numpy as np

from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.names import LeftSide, name_and_index
from permprune_core.text.tokens import TextNotation
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import CODES, CONSTANT, VARIABLE
from permprune_core.trees.tree import ABSENT, Batch, Tree

_NUMBERED = re.compile(r"(?:[xX]_?|ARG|IN)[0-9]+|x[₀-₉]+|[xX][0-9]+_")
_PI = ("pi", "Pi", "\N{GREEK SMALL LETTER PI}")
# difflib's likeness, by whether the first letters agree: `tmep` is like `temp`, `Vmax` not `Tmax`.
_ALIKE = {True: 0.75, False: 0.85}
_SHORTEST_ABBREVIATION = 3


def parse_with_parameters(
    notation: Notation, source: object, declared: Collection[str]
) -> tuple[Tree, list[str]]:
    """Parses a formula. Returns its tree, with NaN for each parameter, and their names in order."""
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
    """Parses a formula with only the columns that it names exactly, and lists its other names."""
    scope, unknown = notation.scope, list[str]()

    def is_unknown(name: str) -> bool:
        if (
            name_and_index(name)[0].isidentifier()
            and name not in scope.columns
            and name not in scope.constants
        ):
            unknown.append(name)
        return name in unknown[-1:]

    return notation.with_parameters(is_unknown).read(source), unknown


def _with_a_name_for_the_only_column(
    notation: TextNotation, source: object, declared: Collection[str]
) -> TextNotation | None:
    """Returns a reader to which `x` is the only column, if the formula has no other name for it."""
    own = notation.scope
    for alias in ("x", "X") if own.width == 1 and own.names else ():
        if not any(alias in taken for taken in (declared, own.constants, own.columns)):
            scope = copy(own)
            scope.columns = own.columns | {alias: 0}
            with suppress(TreeError):
                draft, _ = parse_draft(reader := type(notation)(scope), source)
                if set(compress(draft.spellings(), draft.nodes["op"] == VARIABLE)) == {alias}:
                    return reader
    return None


def _has_a_meaning(name: str, draft: Tree, scope: Scope) -> bool:
    if name == "E" and name in scope.dialect.terminals:
        return _is_eulers_number(draft)
    if _NUMBERED.fullmatch(name):  # in `x - x0`, x0 is not the first column
        return VARIABLE not in draft.nodes["op"] or any(map(_NUMBERED.fullmatch, scope.columns))
    return name in scope.dialect.terminals or (name in _PI and not scope.in_another_case(name))


def _is_eulers_number(draft: Tree) -> bool:
    """Says whether `E` is that number, as in `E^(-t)` but not in `E^2` or `exp(-E / T)`."""
    nodes, is_spelt_so = draft.nodes, [spelt == "E" for spelt in draft.spellings()]
    places = np.flatnonzero(np.isnan(nodes["value"]) & is_spelt_so)
    parents = Batch.pack([nodes]).links.parent[places]
    exponents = nodes[parents - 1]
    is_a_number = (exponents["op"] == CONSTANT) & np.isfinite(exponents["value"])
    is_a_base = (parents > places + 1) & (nodes["op"][parents] == CODES["pow"])
    return bool((is_a_base & ~is_a_number).all())


def check_for_fitting(
    left: LeftSide | None, parameters: Collection[str], declared: Collection[str]
) -> None:
    """Refuses R's notation for a model, and a formula that has its target on both sides."""
    if left and left.is_of_r and not parameters:
        raise TreeError(
            "syntax",
            "The formula has no parameter. Unlike R's lm, `fit` adds no coefficients, so write "
            "them out, as in y ~ a + b * x.",
        )
    if left and left.name in parameters and left.name not in declared:
        problem = f"{quoted(left.name)} is on both sides. Solve the formula for it."
        raise TreeError("ambiguous_name", problem)


def refuse_misspelt_columns(tree: Tree, undeclared: Sequence[str], scope: Scope) -> None:
    """Raises if a name that would be fitted as a parameter may be meant as a column."""
    read = set(tree.nodes["column"][tree.nodes["op"] == VARIABLE].tolist())
    pairs = ((name, column) for name in undeclared for column in scope.columns)
    columns = f"The input columns are {scope.listed_columns()}."
    if pair := next((p for p in pairs if _may_mean(*p, scope.columns[p[1]] in read)), None):
        problem = f"{quoted(pair[0])} could be a parameter or the column {quoted(pair[1])}."
        advice = "For the column, spell it so. For a parameter"
    elif "x" in undeclared:
        problem = "'x' means the only input column, in a formula that does not name it too."
        advice = f"{columns} Write the one that you mean. If x is a parameter"
    elif undeclared and not read and len(tree) > 1:
        problem = "The formula reads no column, so it is a constant."
        advice = f"{columns} Write one in place of your variable. If each name is a parameter"
    else:
        return
    raise TreeError(
        "ambiguous_name", f"{problem} {advice}, name it in `parameters` (--parameters)."
    )


def _may_mean(name: str, column: str, is_read: bool) -> bool:
    """Says whether a name may be meant as the column, which the formula may also read."""
    own, theirs, stem = name.casefold(), column.casefold(), column.rstrip(string.digits)
    if (
        own == theirs
        or (stem != column and name.rstrip(string.digits).rstrip("_") == stem.rstrip("_"))  # q3, q2
        or name == re.split(r"[\W_]", column)[0]  # `T` for `T (K)`
        or (len(name) >= _SHORTEST_ABBREVIATION and theirs.startswith(own))
    ):
        return not is_read  # in `R * r` and in `q1 * q2 * q3`, the column is not missed
    if theirs in own and (is_read or not re.fullmatch("[a-z]+", name.replace(column, "", 1))):
        return False  # it is named after the column, as `T0` and `k_temp` are
    likeness, least = SequenceMatcher(None, own, theirs), _ALIKE[own[:1] == theirs[:1]]
    return likeness.real_quick_ratio() >= least and likeness.ratio() >= least
