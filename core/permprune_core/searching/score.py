"""The one score: how long a description of the rows a formula gives."""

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
    """Whether each node is a constant such as the 1 in `1 - x`, which is part of the form."""
    is_simple = (batch.nodes["value"][:, None] == tuning.SIMPLE_CONSTANTS).any(axis=1)
    return np.asarray(is_simple & (batch.nodes["op"] == CONSTANT))


def costs(batch: Batch, is_held: Bools | bool = False) -> tuple[Floats, Ints]:
    """Of each tree, with the number of its fitted constants."""
    nodes, is_simple, is_exponent = batch.nodes, are_simple(batch) | is_held, exponents(batch)
    is_fitted = (nodes["op"] == CONSTANT) & ~is_simple
    is_fitted &= ~(is_exponent & (np.modf(nodes["value"])[0] * 2 % 1 == 0))
    own = _COSTS[nodes["op"]] - is_simple
    own += tuning.REAL_EXPONENT_SURCHARGE * (is_fitted & is_exponent)
    own += tuning.ANGLE_SURCHARGE * is_fitted * (1 + is_exponent) * _angles_around(batch)
    firsts = batch.offsets[:-1]
    return np.add.reduceat(own, firsts), np.add.reduceat(is_fitted, firsts, dtype=np.int64)


def _angles_around(batch: Batch) -> Ints:
    """For each node, how many sines and cosines it is inside."""
    ends, count = np.flatnonzero(_IS_PERIODIC[batch.nodes["op"]]), len(batch.nodes)
    starts = ends + 1 - batch.nodes["size"][ends]
    return (np.bincount(starts, minlength=count) - np.bincount(ends, minlength=count)).cumsum()


def is_straight(nodes: Records) -> bool:
    """Whether a formula is a constant plus multiples of its variables, as it is written."""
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
    """A score is this plus the cost at the price of a node. Each fitted constant uses up a row.

    They are rounded, so that back ends whose last bits differ rank formulas alike.
    """
    gains = np.log(np.divide(losses, constant_loss)).astype(np.float32).astype(np.float64)
    return np.where(gains < 0, gains * np.maximum(1 - fitted / rows, 0), gains)
