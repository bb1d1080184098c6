"""An operator that its user defines by a formula. A call of one is a node whose op is `own`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from permprune_core.trees.arrays import Floats, Records
from permprune_core.trees.operators import OWN, TABLE, VARIABLE

# The kernels keep a call's operands, and its body's stack, in arrays of these sizes.
MOST_PARAMETERS, DEFINITION_HEIGHT = 8, 32
LARGEST_BODY = 256  # nodes


@dataclass(frozen=True, eq=False)
class Definition:
    """The body has only the table's operators, each at its own arity. Columns are parameters."""

    arity: int
    body: Records


OwnFunctions = Sequence[Definition | Callable[..., Floats]]


def as_definition(nodes: Records, arity: int, functions: OwnFunctions) -> Definition | None:
    """Makes a tree a definition, unless it is past the kernels' limits or calls Python."""
    body = inline(nodes, functions, LARGEST_BODY)
    if body is None or arity > MOST_PARAMETERS or (body["op"] == OWN).any():
        return None
    is_plain = all(TABLE[op].arity == count for op, count in body[["op", "arity"]].tolist())
    fits = np.cumsum(1 - body["arity"]).max() <= DEFINITION_HEIGHT
    return Definition(arity, body) if is_plain and fits else None


def inline(nodes: Records, functions: OwnFunctions, most_nodes: int) -> Records | None:
    """Returns a tree with each definition's body in place of its calls, or None if too large."""
    stack: list[list[Records]] = []  # each subtree as single nodes
    for at, (op, arity, column) in enumerate(nodes[["op", "arity", "column"]].tolist()):
        operands, function = stack[len(stack) - arity :], functions[column] if op == OWN else None
        if isinstance(function, Definition):
            subtree = _with_operands(function.body, operands, most_nodes)
        else:
            subtree = _joined(operands, nodes[at : at + 1])
        if len(subtree) > most_nodes:
            return None
        stack[len(stack) - arity :] = [subtree]
    return np.frombuffer(b"".join([node.tobytes() for node in stack[0]]), dtype=nodes.dtype)


def _with_operands(body: Records, operands: list[list[Records]], most_nodes: int) -> list[Records]:
    stack: list[list[Records]] = []
    for at, (op, arity, column) in enumerate(body[["op", "arity", "column"]].tolist()):
        own = stack[len(stack) - arity :]
        subtree = operands[column] if op == VARIABLE else _joined(own, body[at : at + 1])
        if len(subtree) > most_nodes:
            return subtree
        stack[len(stack) - arity :] = [subtree]
    return stack[0]


def _joined(operands: list[list[Records]], node: Records) -> list[Records]:
    subtree = [each for operand in operands for each in operand]
    root = node.copy()
    root["size"] = len(subtree) + 1
    return [*subtree, root]
