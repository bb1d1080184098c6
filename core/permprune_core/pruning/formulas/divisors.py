"""The nodes whose zeros are poles, and where those zeros lie."""

import numpy as np

from permprune_core.algebra.vocabulary import ROLES
from permprune_core.backend.steps import Backend
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.definition import inline
from permprune_core.trees.operators import CONSTANT, OWN
from permprune_core.trees.tree import Batch


def among(names: str) -> Bools:
    """Returns whether each operator code has one of these roles."""
    return np.isin(ROLES, names.split())


# Where its last operand is 0, each of these has a pole. So has a power whose exponent is negative.
_DIVIDES = among("div inv log log2 log10 log2_abs log10_abs")
_IS_POWER, _IS_PRODUCT = among("pow pow_abs"), among("mul")
_IS_ZERO_WITH_FIRST = among("div aq neg abs square cube sqrt cbrt pow pow_abs")
_IS_TANGENT = among("tan")
_LINES, _STEPS = 4, 16
_LARGEST_WRITTEN_OUT = 2000  # nodes


def divisors(batch: Batch) -> Ints:
    """Returns the nodes whose zeros are poles. A product may only touch 0, so its factors count."""
    op, links = batch.nodes["op"], batch.links
    children = links.children
    parents, is_first = links.parent[children], links.slot[children] == 0
    exponent = batch.nodes[parents - 1]
    may_be_negative = (exponent["op"] != CONSTANT) | (exponent["value"] < 0)
    is_divisor = _DIVIDES[op[parents]] & ~(is_first & (batch.nodes["arity"][parents] > 1))
    is_divisor |= _IS_POWER[op[parents]] & is_first & may_be_negative
    inherits = _IS_PRODUCT[op[parents]] | (_IS_ZERO_WITH_FIRST[op[parents]] & is_first)

    # Each node looks ever further up the chain of those that it inherits from.
    found, source = np.zeros(len(op), dtype=np.bool_), np.arange(len(op))
    found[children], source[children[inherits]] = is_divisor, parents[inherits]
    for _ in range(int(batch.depth.max()).bit_length()):
        found |= found[source]
        source = source[source]
    return np.flatnonzero(found & (op != CONSTANT) & ~_IS_PRODUCT[op] & ~_IS_ZERO_WITH_FIRST[op])


def tangents_angles(batch: Batch) -> Ints:
    """Returns the nodes that give a pole where their cosine is 0."""
    return np.flatnonzero(_IS_TANGENT[batch.nodes["op"]]) - 1


def with_bodies(batch: Batch) -> Batch:
    """Writes the user's own operators out, so that the divisors inside them show."""
    if OWN not in batch.nodes["op"]:
        return batch
    trees = [batch.tree_at(at).nodes for at in range(len(batch))]
    whole = (inline(nodes, batch.own_functions, _LARGEST_WRITTEN_OUT) for nodes in trees)
    trees = [old if new is None else new for old, new in zip(trees, whole, strict=True)]
    return batch.holding(trees, batch.ids)


def points_near_zeros(
    backend: Backend, divisor: Batch, points: Floats, signs: bytes, zooms: int
) -> Floats:
    """Zooms in along a few lines, each between points on which one divisor has opposite signs."""
    sides = np.frombuffer(signs, dtype=np.int8)
    starts, stops = points[sides > 0][-_LINES:], points[sides <= 0][-_LINES:]
    lines, found = np.arange(min(len(starts), len(stops))), [points[:0]]
    starts, stops, shares = starts[lines], stops[lines], np.linspace(0, 1, _STEPS)[:, None]
    for _ in range(zooms if len(lines) else 0):
        along = starts[:, None] * (1 - shares) + stops[:, None] * shares
        rows = backend.load_points(along.reshape(-1, points.shape[1]))
        is_positive = backend.predict(rows, divisor).reshape(len(lines), _STEPS) > 0
        past = np.maximum((is_positive != is_positive[:, :1]).argmax(axis=1), 1)
        starts, stops = along[lines, past - 1], along[lines, past]
        found += (starts, stops)
    return np.vstack(found)
