"""Fits the constants of many formulas at once, by Levenberg-Marquardt."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.steps import LANES, LEADING_VECTORS, Backend, Problem, Targets
from permprune_core.trees.arrays import Bools, Floats, Ints, costed_tiles
from permprune_core.trees.operators import CODES, CONSTANT
from permprune_core.trees.tree import NUMBER, Batch
from permprune_core.trees.work import Work

MOST_FREE = 32  # constants in one fit; any others keep their values
# A tree's equations are padded to the least of these that holds them, whatever is in its batch.
_ORDERS = np.array([4, 8, 16, MOST_FREE])
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-6, 1e-10, 1e3
_IS_POWER = np.isin(np.arange(len(CODES)), [CODES[name] for name in ("pow", "safe_pow", "pow_abs")])


@dataclass(frozen=True)
class Fitted:
    batch: Batch
    loss: Floats  # infinite if it is not finite
    gram: Floats


def exponents(batch: Batch) -> Bools:
    """Whether each node is the last operand of a power."""
    return np.append(_IS_POWER[batch.nodes["op"][1:]], False)


def problem_of(batch: Batch, fixed: Bools | bool = False) -> Problem:
    """Whole and half exponents are part of a formula's form, so they stay as they are."""
    nodes, values = batch.nodes, batch.nodes["value"]
    is_free = (nodes["op"] == CONSTANT) & (nodes["type"] == NUMBER) & np.isfinite(values)
    is_free &= ~(fixed | (exponents(batch) & (np.modf(values)[0] * 2 % 1 == 0)))
    problem = Problem(batch, is_free)
    if problem.counts.max() <= MOST_FREE:
        return problem
    return Problem(batch, is_free & (problem.places < MOST_FREE))


def columns_for(counts: Ints) -> Ints:
    return _ORDERS[_ORDERS.searchsorted(counts)]


def fit(
    backend: Backend, targets: Targets, problem: Problem, slack: Floats, steps: int, gain: float
) -> Work[Fitted]:
    """A tree stops when a step promises less than `gain` times its loss plus its `slack`."""
    batch, columns = problem.batch, int(columns_for(problem.counts).max())
    constants = problem.constants(columns)
    gram = np.empty((len(batch), columns + LEADING_VECTORS, columns + LEADING_VECTORS))
    budget = backend.vectors_per_tile(3 * (targets.rows.count + LANES))
    for tile in costed_tiles(batch.lengths, budget):
        part = problem.take(np.arange(tile.start, tile.stop))
        own = (constants[tile], gram[tile], slack[part.batch.ids])
        yield from _descend(backend, targets, part, *own, steps, gain)
    loss = gram[:, 0, 0]
    return Fitted(problem.holding(constants), np.where(np.isfinite(loss), loss, np.inf), gram)


def _descend(
    backend: Backend,
    targets: Targets,
    problem: Problem,
    constants: Floats,
    gram: Floats,
    slack: Floats,
    steps: int,
    gain: float,
) -> Work[None]:
    """Updates `constants` and fills `gram` in place."""
    prepared, going = backend.fitting.prepare(targets, problem, False), np.arange(len(constants))
    gram[:] = yield from backend.fitting.gram(targets.rows, prepared, going, constants)
    damping, orders = np.full(len(going), _FIRST_DAMPING), columns_for(problem.counts)
    for _ in range(steps):
        step, promise = _steps(gram[going], damping[going], orders[going])
        is_worth = promise > gain * (gram[going, 0, 0] + slack[going])
        going, step = going[is_worth], step[is_worth]
        if not len(going):
            return
        trial = constants[going] + step
        found = yield from backend.fitting.gram(targets.rows, prepared, going, trial)
        is_better = found[:, 0, 0] < gram[going, 0, 0]
        better = going[is_better]
        constants[better], gram[better] = trial[is_better], found[is_better]
        damping[going] *= np.where(is_better, 0.1, 100)
        np.clip(damping, _LEAST_DAMPING, _MOST_DAMPING, out=damping)


@np.errstate(all="ignore")
def normalised(gram: Floats) -> tuple[Floats, Floats, Floats]:
    """The normal equations with a unit diagonal, so that no result depends on the units.

    Gives their matrix, their right side, and the factors that lead back to the constants' units.
    A constant without effect gets zeros.
    """
    inner = gram[..., LEADING_VECTORS:, LEADING_VECTORS:]
    factors = 1 / np.sqrt(inner.diagonal(0, -2, -1))
    factors[~np.isfinite(factors)] = 0
    matrix = inner * factors[..., :, None] * factors[..., None, :]
    side = gram[..., 1, LEADING_VECTORS:] * factors
    matrix[~np.isfinite(matrix)] = side[~np.isfinite(side)] = 0
    return matrix, side, factors


@np.errstate(all="ignore")
def _steps(gram: Floats, damping: Floats, orders: Ints) -> tuple[Floats, Floats]:
    """Each tree's step, and about how much it would lower the loss."""
    matrix, side, factors = normalised(gram)
    matrix.reshape(len(matrix), -1)[:, :: side.shape[1] + 1] += damping[:, None]
    step, promise = np.zeros_like(side), np.zeros(len(side))
    for order in set(orders.tolist()):
        same = (orders == order).nonzero()[0]
        own = side[same, :order]
        solved = np.linalg.solve(matrix[same, :order, :order], own[:, :, None])[:, :, 0]
        step[same, :order], promise[same] = solved, (solved * own).sum(axis=1)
    return step * factors, promise
