"""Reads the operators that a request defines by formulas, such as `bump(x)` as `1/(1 + x^4)`."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.trees.arrays import Records
from permprune_core.trees.definition import (
    DEFINITION_HEIGHT,
    LARGEST_BODY,
    MOST_PARAMETERS,
    Definition,
    as_definition,
)
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import CODES, CONSTANT, OWN, TABLE, Meaning
from permprune_core.trees.tree import ABSENT, NODE, NUMBER

MOST_DEFINITIONS, _LONGEST_TEXT = 64, 4000
_SIGNATURE = re.compile(r"\s*([^\s(),]+)\s*\(([^()]*)\)\s*")
_BODIES = replace(DIALECTS["infix"], position_prefixes=())  # `x0` is no parameter unless it is one


def is_signature(key: str) -> bool:
    return "(" in key


def read_definitions(
    formulas: Mapping[str, str], others: Mapping[str, Meaning], constants: Mapping[str, float]
) -> dict[str, Definition]:
    """By name. `formulas` goes by signature. Raises `ValueError`, with the one at fault."""
    if len(formulas) > MOST_DEFINITIONS:
        raise ValueError(f"at most {MOST_DEFINITIONS} operators may be defined by formulas")
    signatures: dict[str, list[str]] = {}
    for name, parameters in map(_signature, formulas):
        if name in signatures or name in others:
            raise ValueError(f"{quoted(name)} is defined twice")
        signatures[name] = parameters
    names = list(signatures)
    definitions = [Definition(len(own), np.empty(0, NODE)) for own in signatures.values()]
    known: dict[str, Meaning | Definition] = {
        **others,
        **dict(zip(names, definitions, strict=True)),
    }
    bodies = [
        _body(name, signatures[name], text, known, constants)
        for name, text in zip(names, formulas.values(), strict=True)
    ]
    calls = {at: body["column"][body["op"] == OWN].tolist() for at, body in enumerate(bodies)}
    try:
        order = list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        cycle = " -> ".join(quoted(names[at]) for at in reversed(error.args[1]))
        raise ValueError(f"the definitions form a cycle: {cycle}") from None
    for at in order:
        whole = as_definition(bodies[at], definitions[at].arity, definitions)
        if whole is None:
            raise ValueError(
                f"the formula of {quoted(names[at])} is too large: with the operators that it uses "
                f"written out, the limit is {LARGEST_BODY} nodes, and {DEFINITION_HEIGHT} operands "
                "waiting at once"
            )
        definitions[at] = whole
    return dict(zip(names, definitions, strict=True))


def _signature(key: str) -> tuple[str, list[str]]:
    match = _SIGNATURE.fullmatch(key)
    parameters = [name.strip() for name in match[2].split(",")] if match else []
    are_names = all(map(str.isidentifier, parameters)) and len(set(parameters)) == len(parameters)
    if not (match and are_names and len(parameters) <= MOST_PARAMETERS):
        raise ValueError(
            f"{quoted(key)} is not a name with 1 to {MOST_PARAMETERS} different parameters, "
            "as in 'hypot(a, b)'"
        )
    return match[1], parameters


def _body(
    name: str,
    parameters: list[str],
    text: str,
    known: Mapping[str, Meaning | Definition],
    constants: Mapping[str, float],
) -> Records:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"the formula of {quoted(name)} is over {_LONGEST_TEXT:,} characters")
    constants = {key: value for key, value in constants.items() if key not in parameters}
    scope = Scope(_BODIES, len(parameters), parameters, known, constants)
    if name in _BODIES.functions:  # as in log(x) = log(abs(x)), which means the built-in one
        scope.operators = {key: value for key, value in known.items() if key != name}
    try:
        return _at_own_arities(scope.notation().read(text).nodes)
    except TreeError as error:
        problem = error.message.partition(" The data has")[0].replace("no column", "no parameter")
        raise ValueError(f"in the formula of {quoted(name)}: {problem}") from None


def _at_own_arities(nodes: Records) -> Records:
    """`max(a, b, c)` becomes two calls, and a Piecewise a chain of `if_then_else`."""
    stack: list[list[tuple[float, ...]]] = []
    for op, _, arity, _, _, _, column, value, threshold in nodes.tolist():
        operands = stack[len(stack) - arity :]
        own = arity if op == OWN else TABLE[op].arity
        node = (op, NUMBER, own, 0, ABSENT, ABSENT, column, value, threshold)
        if op == CODES["piecewise"]:
            subtree: list[tuple[float, ...]] = [
                (CONSTANT, NUMBER, 0, 0, ABSENT, ABSENT, 0, math.nan, 0.0)
            ]
            choice = (CODES["if_then_else"], NUMBER, 3, *node[3:])
            for piece, condition in zip(operands[-2::-2], operands[::-2], strict=True):
                subtree = [*condition, *piece, *subtree, choice]
        else:
            subtree = [*(each for operand in operands[:own] for each in operand), node]
            for operand in operands[own:]:
                subtree += (*operand, node)
        stack[len(stack) - arity :] = [subtree]
    return np.array(stack[0], dtype=NODE)
