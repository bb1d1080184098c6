"""Fixes each constant in turn at the simplest value that the others can make up for."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of, expression_of
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import Vocabulary, without_double_signs
from permprune_core.backend.steps import LEADING_VECTORS
from permprune_core.fitting.descent import MOST_FREE, exponents, normalise, problem_of
from permprune_core.fitting.goals import Goal
from permprune_core.laws.catalogue import Law
from permprune_core.laws.matching import recognised, usual_form
from permprune_core.searching.score import are_simple
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.fractions import fractions_near
from permprune_core.trees.progress import checkpoint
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


def rounded_and_tidied(
    goal: Goal,
    batch: Batch,
    is_held: Bools,
    vocabularies: Mapping[int, Vocabulary],
    positive: Collection[int],
    laws: Sequence[Law],
    most: int = MOST_FREE,
) -> Batch:
    """Rounds the trees, drops the factors that have become 1 and the like, and rounds again.

    A known law keeps its form, unless that would show a power of 1.
    """
    batch, smaller = rounded(goal, batch, is_held, most), dict[int, Expression]()
    values = batch.nodes["value"]
    is_whole = (batch.nodes["arity"] == 0) & (values != 0) & (np.modf(values)[0] * 2 % 1 == 0)
    has_a_first_power = np.bincount(batch.tree, exponents(batch) & (values == 1))
    for at in np.unique(batch.tree[is_whole]).tolist():
        tree, vocabulary = expression_of(batch.tree_at(at).nodes), vocabularies[batch.ids[at]]
        if has_a_first_power[at] or not recognised(tree, laws):
            tidied = Simplifier(vocabulary, positive).simplified(tree)
            if (tidied := usual_form(tidied, vocabulary, positive, laws)).size < batch.lengths[at]:
                smaller[at] = tidied
        checkpoint()
    if smaller:
        again = batch_of(list(smaller.values()), batch.ids[list(smaller)].tolist(), batch)
        positions = np.arange(len(batch))
        positions[list(smaller)] = len(batch) + np.arange(len(again))
        batch = Batch.joined([batch, rounded(goal, again, are_simple(again), most)]).take(positions)
    pairs = enumerate(batch.ids.tolist())
    signed = [without_double_signs(batch.tree_at(at).nodes, vocabularies[id_]) for at, id_ in pairs]
    return batch.holding(signed, batch.ids)


@np.errstate(all="ignore")
def rounded(goal: Goal, batch: Batch, is_held: Bools, most: int = MOST_FREE) -> Batch:
    """Fits the trees closely, and then rounds them. The nodes that are held stay as they are."""
    fitted = goal.fit(problem_of(batch, is_held, most), 2 * _FIT_STEPS, _FIT_GAIN)
    batch, is_fixed, scales = fitted.batch, is_held, fitted.loss + goal.slack[batch.ids]
    # A truth value has no near misses, so no row of its may change.
    rises = np.where(batch.nodes["type"][batch.roots] == NUMBER, _MOST_RISE, _FIT_GAIN)
    most_losses, prices = fitted.loss + rises * scales, goal.digit_price * scales
    losses, grams, failures = list(fitted.loss), list(fitted.gram), [0] * len(batch)
    for _ in range(_PASSES):
        problem = problem_of(batch, is_fixed, most)
        if not (is_going := np.isfinite(fitted.loss) & (problem.counts > 0)).any():
            break
        going, frees = np.flatnonzero(is_going), np.split(problem.free, problem.counts.cumsum())
        nodes, is_tried = batch.nodes.copy(), is_fixed.copy()
        for at in going.tolist():
            free, room = frees[at], most_losses[at] - losses[at]
            found = _fix_some(nodes["value"][free], grams[at], room, prices[at], failures[at])
            nodes["value"][free], is_tried[free] = found
        trees = batch.with_trees(nodes, batch.offsets, batch.ids).take(going)
        refit = goal.fit(
            problem_of(trees, is_tried[is_going[batch.tree]], most), _FIT_STEPS, _FIT_GAIN * 100
        )
        nodes, is_fixed = batch.nodes.copy(), is_fixed.copy()
        for place, at in enumerate(going.tolist()):
            if refit.loss[place] <= most_losses[at]:
                own = slice(*batch.offsets[at : at + 2])
                nodes[own], is_fixed[own] = refit.batch.tree_at(place).nodes, is_tried[own]
                losses[at], grams[at] = refit.loss[place], refit.gram[place]
            else:
                failures[at] += 1
        batch = batch.with_trees(nodes, batch.offsets, batch.ids)
    return batch


def _fix_some(
    values: Floats, gram: Floats, room: float, price: float, failures: int
) -> tuple[Floats, Bools]:
    """Rounds the least determined half, and moves the others as the linearised tree suggests.

    The loss may rise by `room`, and `price` is the loss for one unit of variance. Each earlier
    failure makes it more careful. Returns the values, and which of them are now fixed.
    """
    order = len(values) + LEADING_VECTORS
    matrix, _, factors = normalise(gram[:order, :order])
    covariance = np.linalg.inv(matrix + _RIDGE * np.eye(len(values)))
    is_fixed = np.zeros(len(values), dtype=np.bool_)
    for _ in range(len(values) if len(values) <= 2 else (len(values) + 1) // 2):
        variances = np.where(factors > 0, covariance.diagonal() * np.square(factors), np.inf)
        at = int(np.where(is_fixed, -1, np.fmax(variances / np.square(values), 0)).argmax())
        value, variance = float(values[at]), max(float(variances[at]), 1e-300)
        share = room / max(2, (~is_fixed).sum() / 2) / 4**failures
        simplest = _simplest(value, variance * price, variance * share, 1 + failures)
        if factors[at]:
            along = covariance[at] / covariance[at, at]
            moves = along * factors * (simplest - value) / factors[at]
            values = values + np.where(is_fixed, 0, moves)
            covariance = covariance - along[:, None] * covariance[at]
        values[at], is_fixed[at] = simplest, True
        room -= (simplest - value) * (simplest - value) / variance
    return values, is_fixed


def _simplest(value: float, variance: float, most_square: float, least_digits: int) -> float:
    """Returns the best trade between distance and digits, within the root of `most_square`."""
    best, least = value, math.inf
    options = _simple_values(value, variance, least_digits) if math.isfinite(value) else ()
    for candidate, digits in options:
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
    """Yields values near this one, each with its cost, the cheapest first."""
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
    """Yields fractions such as 1 / 3 and 1 / (2 pi) that are unlikely to be near by chance."""
    for fraction in fractions_near(abs(value), _DOUBTS[0] * 4):
        doubt = _DOUBTS[fraction.power] * abs(value)
        if variance <= doubt * doubt and abs(fraction.value - abs(value)) <= 4 * doubt:
            yield math.copysign(fraction.value, value)
