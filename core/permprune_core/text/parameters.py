"""Reads a formula whose unknown names are parameters, which have no value yet."""

import re
from collections.abc import Collection

import numpy as np

from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.tokens import TextNotation
from permprune_core.trees.operators import CODES, CONSTANT, VARIABLE
from permprune_core.trees.tree import Batch, Tree

_NUMBERED = re.compile(r"(?:[xX]_?|ARG|IN)[0-9]+|x[₀-₉]+|[xX][0-9]+_")
_PI = ("pi", "Pi", "\N{GREEK SMALL LETTER PI}")


def read_with_parameters(
    notation: Notation, source: object, declared: Collection[str]
) -> tuple[Tree, list[str]]:
    """And their names, in the order written. A parameter is a NaN that is spelt so."""
    if not isinstance(notation, TextNotation):
        return notation.read(source), []
    scope, unknown = notation.scope, list[str]()

    def is_unknown(name: str) -> bool:
        if name.isidentifier() and name not in scope.columns and name not in scope.constants:
            unknown.append(name)
        return name in unknown[-1:]

    draft = notation.with_parameters(is_unknown).read(source)
    names = [name for name in unknown if name in declared or not _has_a_meaning(name, draft, scope)]
    return notation.with_parameters(set(names).__contains__).read(source), names


def _has_a_meaning(name: str, draft: Tree, scope: Scope) -> bool:
    """`draft` reads only those columns that it names exactly."""
    named = set(draft.nodes["column"][draft.nodes["op"] == VARIABLE].tolist())
    if (column := scope.in_another_case(name)) is not None:
        return scope.columns[column] not in named  # in `R * r`, R is not the column r
    if name == "E" and name in scope.dialect.terminals:
        return _is_eulers(draft)
    if _NUMBERED.fullmatch(name):  # in `x - x0`, x0 is not the first column
        return not named or any(map(_NUMBERED.fullmatch, scope.columns))
    return name in scope.dialect.terminals or name in _PI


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
