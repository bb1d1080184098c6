"""Writes `a - 2 * b` for `a + -2 * b`, where a fit has changed a constant's sign."""

from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.trees.arrays import Records
from permprune_core.trees.operators import CODES, CONSTANT

_OPPOSITES = {CODES["add"]: "sub", CODES["sub"]: "add"}
_QUOTIENTS = (CODES["div"], CODES["aq"])


def without_double_signs(nodes: Records, vocabulary: Vocabulary) -> Records:
    """The outputs keep their very bits."""
    if (nodes["value"] >= 0).all() or nodes["type"].any():
        return nodes
    nodes = nodes.copy()
    for at, (op, arity) in enumerate(nodes[["op", "arity"]].tolist()):
        opposite = vocabulary.operators.get(_OPPOSITES.get(op, "")) if arity == 2 else None
        if opposite and (factor := _negative_factor(nodes, at - 1)) is not None:
            nodes["op"][at], nodes["label"][at] = opposite.op, opposite.label
            nodes["value"][factor] *= -1
    return nodes


def _negative_factor(nodes: Records, term: int) -> int | None:
    pending = [term]
    while pending:
        at = pending.pop()
        op, arity, value = nodes[["op", "arity", "value"]][at].item()
        if op == CONSTANT and value < 0:
            return at
        if arity == 2 and op == CODES["mul"]:
            pending.append(at - 1)
        if arity == 2 and (op == CODES["mul"] or op in _QUOTIENTS):
            pending.append(at - 1 - int(nodes["size"][at - 1]))
    return None
