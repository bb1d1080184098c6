"""Reads the operators that a request defines by formulas, such as `bump(x)` as `1/(1 + x^4)`."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import chain

import numpy as np

from permprune_core.text.builder import Record, joined_records, new_record
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.trees import definition
from permprune_core.trees.arrays import Records
from permprune_core.trees.definition import MOST_PARAMETERS, Definition, as_definition
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import CODES, OWN, TABLE, Meaning
from permprune_core.trees.tree import ABSENT, NODE, NUMBER

MOST_DEFINITIONS, _LONGEST_TEXT = 64, 4000
_SIGNATURE = re.compile(r"\s*([^\s(),]+)\s*\(([^()]*)\)\s*")
_BODIES = replace(DIALECTS["infix"], position_prefixes=())  # `x0` is no parameter unless it is one


def is_signature(key: str) -> bool:
    return "(" in key


def read_definitions(
    formulas: Mapping[str, str], others: Mapping[str, Meaning], constants: Mapping[str, float]
) -> dict[str, Definition]:
    """Turns formulas by signature into definitions by name. Raises `ValueError`."""
    if len(formulas) > MOST_DEFINITIONS:
        raise ValueError(f"at most {MOST_DEFINITIONS} operators may be defined by formulas")
    signatures: dict[str, list[str]] = {}
    for name, parameters in map(_parse_signature, formulas):
        if name in signatures or name in others:
            raise ValueError(f"{quoted(name)} is defined twice")
        signatures[name] = parameters
    # These have no bodies yet, so that the formulas may call each other in any order.
    found = {name: Definition(len(own), np.empty(0, NODE)) for name, own in signatures.items()}
    names, bodies = list(found), {}
    for (name, parameters), text in zip(signatures.items(), formulas.values(), strict=True):
        # In log(x) = log(abs(x)), the formula means the built-in one.
        hidden = name if name in _BODIES.functions else None
        free = {key: value for key, value in constants.items() if key not in parameters}
        scope = Scope(_BODIES, len(parameters), parameters, {**others, **found}, free)
        scope.operators = {key: value for key, value in scope.operators.items() if key != hidden}
        bodies[name] = _parse_body(name, text, scope)
    calls = {n: [names[at] for at in b["column"][b["op"] == OWN]] for n, b in bodies.items()}
    try:
        order = list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        cycle = " -> ".join(map(quoted, reversed(error.args[1])))
        raise ValueError(f"the definitions form a cycle: {cycle}") from None
    for name in order:
        if not (whole := as_definition(bodies[name], found[name].arity, list(found.values()))):
            raise ValueError(
                f"the formula of {quoted(name)} is too large: with the operators that it uses "
                f"written out, the limit is {definition.LARGEST_BODY} nodes, and "
                f"{definition.DEFINITION_HEIGHT} operands waiting at once"
            )
        found[name] = whole
    return found


def _parse_signature(key: str) -> tuple[str, list[str]]:
    match = _SIGNATURE.fullmatch(key)
    parameters = [name.strip() for name in match[2].split(",")] if match else []
    are_names = all(map(str.isidentifier, parameters)) and len(set(parameters)) == len(parameters)
    if not (match and are_names and len(parameters) <= MOST_PARAMETERS):
        wanted = f"a name with 1 to {MOST_PARAMETERS} different parameters, as in 'hypot(a, b)'"
        raise ValueError(f"{quoted(key)} is not {wanted}")
    return match[1], parameters


def _parse_body(name: str, text: str, scope: Scope) -> Records:
    """Parses a formula, with `max(a, b, c)` as two calls and a Piecewise as nested conditionals."""
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"the formula of {quoted(name)} is over {_LONGEST_TEXT:,} characters")
    try:
        nodes = scope.notation().read(text).nodes
    except TreeError as error:
        problem = error.message.partition(" The data has")[0].replace("no column", "no parameter")
        raise ValueError(f"in the formula of {quoted(name)}: {problem}") from None
    stack: list[list[Record]] = []
    for op, _, arity, _, _, _, column, value, threshold in nodes.tolist():
        operands, own = stack[len(stack) - arity :], arity if op == OWN else TABLE[op].arity
        node = (op, NUMBER, own, 0, ABSENT, ABSENT, column, value, threshold)
        if op == CODES["piecewise"]:
            subtree = [new_record("constant", math.nan)]
            for piece, condition in zip(operands[-2::-2], operands[::-2], strict=True):
                subtree = [*condition, *piece, *subtree, new_record("if_then_else")]
        else:
            subtree = [*chain(*operands[:own]), node]
            for operand in operands[own:]:
                subtree += (*operand, node)
        stack[len(stack) - arity :] = [subtree]
    return joined_records(stack[0])
