"""Reads a formula whose unknown names are parameters, which have no value yet."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.tokens import TextNotation
from permprune_core.trees.errors import TreeError
from permprune_core.trees.operators import CODES, CONSTANT, VARIABLE
from permprune_core.trees.tree import ABSENT, Batch, Tree

_NUMBERED = re.compile(r"(?:[xX]_?|ARG|IN)[0-9]+|x[₀-₉]+|[xX][0-9]+_")
_PI = ("pi", "Pi", "\N{GREEK SMALL LETTER PI}")


def read_with_parameters(
    notation: Notation, source: object, declared: Collection[str]
) -> tuple[Tree, list[str]]:
    """Reads a formula, and lists its parameters in the order written. Each is a NaN spelt so."""
    if not isinstance(notation, TextNotation):
        return notation.read(source), []
    aliased = _with_a_name_for_the_only_column(notation, source, declared)
    reader = aliased or notation
    draft, unknown = read_draft(reader, source)
    names = [n for n in unknown if n in declared or not _has_a_meaning(n, draft, notation.scope)]
    tree = reader.with_parameters(set(names).__contains__).read(source)
    if aliased:  # it is written with the column's own name, which any later table will have
        nodes = tree.nodes.copy()
        nodes["label"][nodes["op"] == VARIABLE] = ABSENT
        tree = replace(tree, nodes=nodes)
    return tree, names


def read_draft(notation: TextNotation, source: object) -> tuple[Tree, list[str]]:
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
            draft, _ = read_draft(reader, source)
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
