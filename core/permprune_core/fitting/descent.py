"""Fits the constants of many formulas at once, by Levenberg-Marquardt."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.steps import (
    EASING,
    LANES,
    LEADING_VECTORS,
    LEAST_DAMPING,
    MOST_DAMPING,
    STIFFENING,
    Backend,
    Descents,
    Problem,
    SolverOptions,
    Starts,
    Targets,
    WholeFitSteps,
)
from permprune_core.trees.arrays import Bools, Floats, costed_tiles
from permprune_core.trees.operators import CODES, CONSTANT, POWER, PRODUCT
from permprune_core.trees.tree import NUMBER, Batch, are_pinned

MOST_FREE = 32  # constants in one fit; any others keep their values
# Nodes times rows. A whole fit runs on one warp, and cannot pause.
_LARGEST_WHOLE_FIT = 2**19
_IS_POWER = np.isin(np.arange(len(CODES)), [CODES[name] for name in ("pow", "safe_pow", "pow_abs")])


@dataclass(frozen=True)
class Fitted:
    batch: Batch
    loss: Floats  # infinite if it is not finite
    gram: Floats


def exponents(batch: Batch) -> Bools:
    """Returns whether each node is the last operand of a power."""
    return np.append(_IS_POWER[batch.nodes["op"][1:]], False)


def problem_of(
    batch: Batch, fixed: Bools | bool = False, most: int = MOST_FREE, rounded: Bools | bool = False
) -> Problem:
    """Frees the constants that are not `fixed`.

    Whole and half exponents belong to the form, unless they were `rounded`.
    """
    nodes, values = batch.nodes, batch.nodes["value"]
    is_free = (nodes["op"] == CONSTANT) & (nodes["type"] == NUMBER) & np.isfinite(values)
    is_free &= ~are_pinned(nodes)
    is_free &= ~(fixed | (exponents(batch) & (np.modf(values)[0] * 2 % 1 == 0))) | rounded
    is_free |= (nodes["op"] == PRODUCT) | (nodes["op"] == POWER)
    problem = Problem(batch, is_free)
    if problem.counts.max() <= most:
        return problem
    return Problem(batch, is_free & (problem.places < most))


def fit(
    backend: Backend, targets: Targets, problem: Problem, slack: Floats, solver: SolverOptions
) -> Fitted:
    """Fits each tree, starting from its own constants."""
    starts = Starts(np.arange(len(problem.batch)), problem.constants(int(problem.counts.max())))
    found = descend(backend, targets, problem, starts, slack, solver, with_grams=True)
    return Fitted(problem.holding(found.constants), found.losses, found.grams)


def descend(
    backend: Backend,
    targets: Targets,
    problem: Problem,
    starts: Starts,
    slack: Floats,
    solver: SolverOptions,
    with_grams: bool = False,
) -> Descents:
    """Fits from each start. `slack` goes by id, and a loss that is not finite becomes infinite."""
    steps = backend.fitting
    is_small = problem.batch.longest * targets.rows.count < _LARGEST_WHOLE_FIT
    if isinstance(steps, WholeFitSteps) and is_small:
        found = steps.descend(targets, problem, starts, slack, solver, with_grams)
    else:
        constants, order = starts.constants.copy(), starts.constants.shape[1] + LEADING_VECTORS
        grams = np.empty((len(constants), order, order))
        budget = backend.vectors_per_tile(3 * (targets.rows.count + LANES))
        for tile in costed_tiles(problem.batch.lengths[starts.trees], budget):
            part = problem.take(starts.trees[tile])
            _step_by_step(backend, targets, part, constants[tile], grams[tile], slack, solver)
        found = Descents(constants, grams[:, 0, 0], grams if with_grams else grams[:0])
    return found._replace(losses=np.where(np.isfinite(found.losses), found.losses, np.inf))


def _step_by_step(
    backend: Backend,
    targets: Targets,
    problem: Problem,
    constants: Floats,
    gram: Floats,
    slack: Floats,
    solver: SolverOptions,
) -> None:
    """Updates `constants` and fills `gram` in place."""
    prepared, going = backend.fitting.prepare(targets, problem), np.arange(len(constants))
    gram[:] = backend.fitting.gram(targets.rows, prepared, going, constants)
    damping, moving = (
        np.full(len(going), solver.damping),
        min(solver.moving, int(problem.counts.max())),
    )
    order = moving + LEADING_VECTORS
    for _ in range(solver.steps if moving else 0):
        step, promise = _steps(gram[going, :order, :order], damping[going])
        with np.errstate(all="ignore"):
            is_worth = promise > solver.gain * (gram[going, 0, 0] + slack[problem.batch.ids[going]])
        going, step = going[is_worth], step[is_worth]
        if not len(going):
            return
        trial = constants[going]
        trial[:, :moving] += step
        found = backend.fitting.gram(targets.rows, prepared, going, trial)
        is_better = found[:, 0, 0] < gram[going, 0, 0]
        better = going[is_better]
        constants[better], gram[better] = trial[is_better], found[is_better]
        damping[going] *= np.where(is_better, EASING, STIFFENING)
        np.clip(damping, LEAST_DAMPING, MOST_DAMPING, out=damping)


@np.errstate(all="ignore")
def normalise(gram: Floats) -> tuple[Floats, Floats, Floats]:
    """Scales the normal equations to a unit diagonal, so that no result depends on the units.

    Returns their matrix, their right side, and the factors that lead back to the constants' units.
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
def _gauss_jordan(matrices: Floats, sides: Floats) -> Floats:
    """Solves the equations as the kernels do, bit for bit, however they are padded."""
    order, both = matrices.shape[1], np.concatenate([matrices, sides], axis=2)
    for pivot in range(order):
        shares = both[:, :, pivot] / both[:, pivot, pivot, None]
        shares[:, pivot] = 0
        both[:, :, pivot + 1 :] -= shares[:, :, None] * both[:, None, pivot, pivot + 1 :]
    return both[:, :, order:] / both.diagonal(0, 1, 2)[:, :, None]


@np.errstate(all="ignore")
def _steps(gram: Floats, damping: Floats) -> tuple[Floats, Floats]:
    """Returns each tree's step, and about how much it would lower the loss."""
    matrix, side, factors = normalise(gram)
    matrix.reshape(len(matrix), -1)[:, :: side.shape[1] + 1] += damping[:, None]
    step = _gauss_jordan(matrix, side[:, :, None])[:, :, 0]
    return step * factors, (step * side).cumsum(axis=1)[:, -1]
