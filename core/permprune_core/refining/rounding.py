"""Fixes each constant in turn at the simplest value that the others can make up for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from permprune_core.backend.steps import LEADING_VECTORS
from permprune_core.fitting.descent import normalised, problem_of
from permprune_core.fitting.goals import Goal
from permprune_core.trees.arrays import Bools, Floats, Records
from permprune_core.trees.fractions import fractions_near
from permprune_core.trees.tree import NUMBER, Batch

# A digit is worth this much, in units of the variance of the noise. A value's cost is in digits.
_DIGIT_WORTH = 1.5
_WHOLE_COST, _QUARTER_COST, _ENDLESS_COST = 0.5, 1.3, 2.3
_SMALL_WHOLE = 12
# By the power of pi in a fraction: how well a constant must be known, as a share of itself, for the
# chance that it meets one by coincidence to be about 1% or less.
_DOUBTS = {0: 2e-3, 1: 2e-4, -1: 2e-4, 2: 2e-5, -2: 2e-5, 0.5: 2e-5, -0.5: 2e-5}
_MOST_RISE = 0.025  # of the loss, from all the rounding of one tree
_PASSES, _FIT_STEPS, _FIT_GAIN = 10, 8, 1e-6
_RIDGE = 1e-9
_MOST_DIGITS = 15


@dataclass
class _Rounding:
    """One tree's progress."""

    nodes: Records
    is_fixed: Bools
    loss: float
    gram: Floats
    most_loss: float
    price: float  # the loss for one unit of variance
    failures: int = 0


def rounded(goal: Goal, batch: Batch, is_held: Bools) -> Batch:
    """Fits the trees closely, and then rounds them. The nodes that are held stay as they are."""
    fitted = goal.fit(problem_of(batch, is_held), 2 * _FIT_STEPS, _FIT_GAIN)
    states = []
    for at, loss in enumerate(fitted.loss.tolist()):
        nodes, scale = fitted.batch.tree_at(at).nodes, loss + goal.slack[batch.ids[at]]
        # A truth value has no near misses, so no row of its may change.
        rise = _MOST_RISE if nodes["type"][-1] == NUMBER else _FIT_GAIN
        most, price = loss + rise * scale, goal.digit_price * scale
        states.append(
            _Rounding(nodes, is_held[batch.tree == at], loss, fitted.gram[at], most, price)
        )

    going = np.flatnonzero(np.isfinite(fitted.loss))
    for _ in range(_PASSES if len(going) else 0):
        trees = batch.holding([states[at].nodes for at in going], batch.ids[going])
        is_fixed = np.concatenate([states[at].is_fixed for at in going])
        problem = problem_of(trees, is_fixed)
        if not problem.counts.any():
            break
        going, problem = going[problem.counts > 0], problem.take(np.flatnonzero(problem.counts))
        nodes, is_fixed = (
            problem.batch.nodes.copy(),
            np.concatenate([states[at].is_fixed for at in going]),
        )
        for at, free in zip(
            going.tolist(), np.split(problem.free, problem.counts.cumsum()[:-1]), strict=True
        ):
            nodes["value"][free], is_fixed[free] = _fix_some(states[at], nodes["value"][free])
        trees = problem.batch.with_trees(nodes, problem.batch.offsets, problem.batch.ids)
        trial = goal.fit(problem_of(trees, is_fixed), _FIT_STEPS, _FIT_GAIN * 100)
        for place, state in enumerate(states[at] for at in going):
            own = slice(*trees.offsets[place : place + 2])
            if trial.loss[place] <= state.most_loss:
                state.nodes, state.is_fixed = trial.batch.nodes[own], is_fixed[own]
                state.loss, state.gram = trial.loss[place], trial.gram[place]
            else:
                state.failures += 1
    return batch.holding([state.nodes for state in states], batch.ids)


@np.errstate(all="ignore")
def _fix_some(state: _Rounding, values: Floats) -> tuple[Floats, Bools]:
    """Rounds the least determined half, and moves the others as the linearised tree suggests."""
    order = len(values) + LEADING_VECTORS
    matrix, _, factors = normalised(state.gram[:order, :order])
    covariance = np.linalg.inv(matrix + _RIDGE * np.eye(len(values)))
    is_fixed, room = np.zeros(len(values), dtype=np.bool_), state.most_loss - state.loss
    for _ in range(len(values) if len(values) <= 2 else (len(values) + 1) // 2):
        variances = np.where(factors > 0, covariance.diagonal() * np.square(factors), np.inf)
        at = int(np.where(is_fixed, -1, np.fmax(variances / np.square(values), 0)).argmax())
        value, variance = float(values[at]), max(float(variances[at]), 1e-300)
        share = room / max(2, (~is_fixed).sum() / 2) / 4**state.failures
        simplest = _simplest(value, variance * state.price, variance * share, 1 + state.failures)
        if factors[at]:
            along = covariance[at] / covariance[at, at]
            values = values + np.where(
                is_fixed, 0, along * factors * (simplest - value) / factors[at]
            )
            covariance = covariance - along[:, None] * covariance[at]
        values[at], is_fixed[at] = simplest, True
        room -= (simplest - value) * (simplest - value) / variance
    return values, is_fixed


def _simplest(value: float, variance: float, most_square: float, least_digits: int) -> float:
    """The best trade between distance and digits, no further than the root of `most_square`."""
    best, least = value, math.inf
    for candidate, digits in (
        _simple_values(value, variance, least_digits) if math.isfinite(value) else ()
    ):
        if _DIGIT_WORTH * digits >= least:
            break
        square = (candidate - value) * (candidate - value)
        score = _DIGIT_WORTH * digits + (square / variance if square and variance else 0)
        if square <= most_square and score < least:
            best, least = candidate, score
    return best


def _simple_values(
    value: float, variance: float, least_digits: int
) -> Iterator[tuple[float, float]]:
    """Near this one, each with its cost, the cheapest first."""
    is_small = least_digits == 1 and 0.1 < abs(value) <= _SMALL_WHOLE
    if is_small and (whole := round(value)):
        yield float(whole), 0 if abs(whole) == 1 else _WHOLE_COST
    for digits in range(least_digits, _MOST_DIGITS + 1):
        if is_small and digits == 2 and (quarters := round(4 * value)):
            yield quarters / 4, _QUARTER_COST
        if least_digits == 1 and digits == 3:
            yield from ((each, _ENDLESS_COST) for each in _endless_near(value, variance))
        yield float(f"{value:.{digits}g}"), digits


def _endless_near(value: float, variance: float) -> Iterator[float]:
    for fraction in fractions_near(abs(value), _DOUBTS[0] * 4):
        doubt = _DOUBTS[fraction.power] * abs(value)
        if variance <= doubt * doubt and abs(fraction.value - abs(value)) <= 4 * doubt:
            yield math.copysign(fraction.value, value)
