"""The one score: how long a description of the rows a formula gives."""

from collections import Counter

import numpy as np

from permprune_core.algebra.vocabulary import ROLES
from permprune_core.fitting.descent import exponents
from permprune_core.searching import tuning
from permprune_core.trees.arrays import Bools, Floats, Ints, Records
from permprune_core.trees.operators import CONSTANT, POWER, VARIABLE
from permprune_core.trees.tree import Batch

_COSTS = np.array([1 + tuning.SURCHARGES.get(role, 0) for role in ROLES])
_COSTS[POWER] = tuning.FREE_POWER_COST
_IS_PERIODIC = np.isin(ROLES, ("sin", "cos"))


def are_simple(batch: Batch) -> Bools:
    """Returns whether each node is a constant such as the 1 in `1 - x`, a part of the form."""
    is_simple = (batch.nodes["value"][:, None] == tuning.SIMPLE_CONSTANTS).any(axis=1)
    return np.asarray(is_simple & (batch.nodes["op"] == CONSTANT))


def are_typed(batch: Batch, submitted: Batch) -> Bools:
    """Returns whether each node is a whole number of the user's, as in `1 - exp(-k * t)`.

    A number that has become more frequent than it was typed may be a rounded one, and is not.
    """
    (nodes, keys), typed = _whole_numbers(batch), Counter(_whole_numbers(submitted)[1])
    pairs = list(zip(batch.tree[nodes].tolist(), keys, strict=True))
    found, is_typed = Counter(pairs), np.zeros(len(batch.nodes), dtype=np.bool_)
    is_typed[nodes] = [found[tree, key] <= typed[key] for tree, key in pairs]
    return is_typed


def _whole_numbers(batch: Batch) -> tuple[Ints, list[tuple[int, float]]]:
    """Returns their nodes, and for each its tree's id and its magnitude."""
    values = np.abs(batch.nodes["value"])
    is_whole = (batch.nodes["op"] == CONSTANT) & (values == np.rint(values)) & (values > 0)
    nodes = np.flatnonzero(is_whole & ~exponents(batch))
    return nodes, list(zip(batch.ids_of(nodes).tolist(), values[nodes].tolist(), strict=True))


def costs(batch: Batch, is_held: Bools | bool = False) -> tuple[Floats, Ints]:
    """Returns each tree's cost in nodes, and the number of its fitted constants."""
    nodes, is_simple, is_exponent = batch.nodes, are_simple(batch) | is_held, exponents(batch)
    is_fitted = (nodes["op"] == CONSTANT) & ~is_simple
    is_fitted &= ~(is_exponent & (np.modf(nodes["value"])[0] * 2 % 1 == 0))
    own = _COSTS[nodes["op"]] - is_simple
    own += tuning.REAL_EXPONENT_SURCHARGE * (is_fitted & is_exponent)
    own += tuning.ANGLE_SURCHARGE * is_fitted * (1 + is_exponent) * _angles_around(batch)
    firsts = batch.offsets[:-1]
    return np.add.reduceat(own, firsts), np.add.reduceat(is_fitted, firsts, dtype=np.int64)


def _angles_around(batch: Batch) -> Ints:
    """Returns how many sines and cosines each node is inside."""
    ends, count = np.flatnonzero(_IS_PERIODIC[batch.nodes["op"]]), len(batch.nodes)
    starts = ends + 1 - batch.nodes["size"][ends]
    return (np.bincount(starts, minlength=count) - np.bincount(ends, minlength=count)).cumsum()


def is_straight(nodes: Records) -> bool:
    """Returns whether a formula is a constant plus multiples of its variables, as it is written."""
    degrees: list[float] = []
    for op, arity in nodes[["op", "arity"]].tolist():
        operands = [degrees.pop() for _ in range(arity)]  # the last comes first
        if not any(operands):
            degrees.append(op == VARIABLE)
        elif ROLES[op] == "mul":
            degrees.append(sum(operands))
        elif ROLES[op] in ("add", "sub", "neg") or (ROLES[op] == "div" and not operands[0]):
            degrees.append(max(operands))
        else:
            return False
    return degrees[0] <= 1


@np.errstate(all="ignore")
def misfits(
    losses: Floats | float, constant_loss: Floats | float, fitted: Ints | int, rows: float
) -> Floats:
    """Returns the part of the score that the losses make. Each fitted constant uses up a row.

    They are rounded, so that back ends whose last bits differ rank formulas alike.
    """
    gains = np.log(np.divide(losses, constant_loss)).astype(np.float32).astype(np.float64)
    return np.where(gains < 0, gains * np.maximum(1 - fitted / rows, 0), gains)
