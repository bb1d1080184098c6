"""The formulas that a search starts from, beside the pruned one."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from permprune_core.algebra.expressions import Expression, number
from permprune_core.algebra.simplifying import Algebra
from permprune_core.algebra.terms import ONE, Sum
from permprune_core.algebra.vocabulary import UnwritableError, Vocabulary
from permprune_core.fitting.goals import Goal

_LARGEST_EXPONENT = 6
_NUDGE = 1e-6  # enough for a coefficient to be written


def starts(
    tree: Expression, vocabulary: Vocabulary, positive: Collection[int], goal: Goal, id_: int
) -> Iterator[Expression]:
    yield tree
    yield number(float(np.average(goal.values[id_], weights=goal.weights[id_] + 1e-300)))
    for expands in (False, True):
        algebra = Algebra(vocabulary, positive, expands)
        terms = algebra.terms_of(tree)
        with suppress(UnwritableError):
            loosened = algebra.writer.written(_loosened(terms, goal, id_))
            if loosened.size <= 1.5 * tree.size + 10:
                yield loosened
    if goal.targets.loss != "log":
        with suppress(UnwritableError):
            yield algebra.writer.written(_power_product(vocabulary, positive, goal, id_))


def _loosened(terms: Sum, goal: Goal, id_: int) -> Sum:
    """With a coefficient of its own on each term, and an offset."""
    loose = {
        term: own * (1 + _NUDGE * (place + 1)) for place, (term, own) in enumerate(terms.items())
    }
    return {ONE: _NUDGE * float(np.abs(goal.values[id_]).mean()) or _NUDGE} | loose


@np.errstate(all="ignore")
def _power_product(vocabulary: Vocabulary, positive: Collection[int], goal: Goal, id_: int) -> Sum:
    """Most laws are near one, and it is a straight line between logarithms."""
    columns = [variable.head.column for variable in vocabulary.variables]
    X, y = goal.X[:, columns], goal.values[id_]
    logs, weights = np.log(np.abs(np.column_stack([X, y]))), np.sqrt(goal.weights[id_] * np.abs(y))
    usable = np.isfinite(logs).all(axis=1) & (weights > 0)
    if usable.sum() <= len(columns) + 1:
        return {}
    logs, weights = logs[usable], weights[usable, None] / weights[usable].max()
    centred = weights * (logs - np.average(logs, axis=0, weights=np.square(weights[:, 0])))
    slopes = np.linalg.lstsq(centred[:, :-1], centred[:, -1])[0]
    has_roots = bool(vocabulary.operators.keys() & {"sqrt", "pow"})
    grid = np.array([0.5 if has_roots and column in positive else 1.0 for column in columns])
    powers = np.clip(np.round(slopes / grid) * grid, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    product = np.prod(X[usable] ** powers, axis=1)
    factor = float(np.median(y[usable] / product))
    # The variables are an algebra's first atoms.
    monomial = tuple((atom, power) for atom, power in enumerate(powers.tolist()) if power)
    return {monomial: factor} if np.isfinite(factor) else {}
