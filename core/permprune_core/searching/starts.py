"""The formulas that a search starts from."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import combinations_with_replacement

import numpy as np

from permprune_core.algebra.expressions import Expression, number
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import UnwritableError, Vocabulary
from permprune_core.algebra.writing import ONE
from permprune_core.fitting.goals import Goal
from permprune_core.searching import tuning
from permprune_core.searching.products import Products
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.table import Table


def of_a_tree(
    tree: Expression, vocabulary: Vocabulary, positive: Collection[int], goal: Goal, id_: int
) -> Iterator[Expression]:
    """Itself, and its forms with an offset and a coefficient of their own on each term."""
    mean = float(np.average(goal.values[id_], weights=goal.weights[id_] + 1e-300))
    yield from (Simplifier(vocabulary, positive).simplified(tree), tree, number(mean))
    for expands in (False, True):
        algebra = Simplifier(vocabulary, positive, expands)
        terms = enumerate(algebra.terms_of(tree).items(), 1)
        loose = {term: own * (1 + tuning.NUDGE * place) for place, (term, own) in terms}
        with suppress(UnwritableError):
            form = algebra.writer.written({ONE: tuning.NUDGE * (abs(mean) or 1)} | loose)
            if form.size <= 1.5 * tree.size + 10:
                yield form


def power_products(goal: Goal, products: Products) -> Iterator[Expression]:
    """A constant, and the product that is a line between logarithms."""
    logs, y, weights = np.hsplit(goal.X, 2)[1], goal.values[0], np.sqrt(goal.weights[0])
    yield number(float(np.average(y, weights=goal.weights[0])))
    line = np.column_stack([np.ones(len(y)), logs]) * weights[:, None]
    floor = 0 if goal.targets.loss == "relative" else 1e-3 * np.abs(y).mean() + 1e-300
    log_y = np.log(np.abs(y) + floor)
    slopes = np.linalg.lstsq(line, log_y * weights)[0]
    yield products.product(float(np.copysign(np.exp(slopes[0]), y.mean())), slopes[1:])


def polynomials(goal: Goal, products: Products) -> Iterator[Expression]:
    X, y, weights = np.hsplit(goal.X, 2)[0], goal.values[0], np.sqrt(goal.weights[0])
    weights = weights / np.abs(y) if goal.targets.loss == "relative" else weights
    writer = Simplifier(products.vocabulary, products.positive).writer
    for degree in tuning.POLYNOMIAL_DEGREES:
        monomials = [
            each
            for count in range(degree + 1)
            for each in combinations_with_replacement(range(X.shape[1]), count)
        ]
        if len(monomials) > tuning.MOST_MONOMIALS:
            return
        columns = np.array([X[:, each].prod(axis=1) * weights for each in monomials]).T
        for terms in _sparse_fits(columns, y * weights):
            with suppress(UnwritableError):
                yield writer.written({_powers(monomials[at]): own for at, own in terms})


def _powers(columns: tuple[int, ...]) -> tuple[tuple[int, float], ...]:
    return tuple((column, columns.count(column)) for column in sorted(set(columns)))


def _sparse_fits(columns: Floats, y: Floats) -> Iterator[list[tuple[int, float]]]:
    """Adds the column that helps most in turn, and then drops those that help least."""
    sizes = np.linalg.norm(columns, axis=0)
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        return
    rest, chosen = (columns := columns / sizes), []
    for _ in range(min(tuning.MOST_TERMS + 4, columns.shape[1], len(y) - 2)):
        squares = np.square(rest).sum(axis=0)
        gains = np.where(squares > 1e-12, np.square(y @ rest) / squares, -1)
        if gains.max() < 0:
            break
        chosen.append(best := int((gains / gains.max()).astype(np.float32).argmax()))
        rest = rest - np.outer(rest[:, best], rest[:, best] @ rest / squares[best])
    lengths, fits = [], []
    while chosen:
        inverse = np.linalg.pinv(columns[:, chosen])
        fitted = inverse @ y
        error = np.square(y - columns[:, chosen] @ fitted).sum() + 1e-26 * (y @ y)
        lengths.append(len(y) * np.log(error) + 4 * np.log(len(y)) * len(chosen))
        terms = zip(chosen, (fitted / sizes[chosen]).tolist(), strict=True)
        fits.append([(at, coefficient) for at, coefficient in terms if coefficient])
        del chosen[int((np.square(fitted) / np.square(inverse).sum(axis=1)).argmin())]
    count = min(int(np.argmin(lengths[::-1])) + 1, tuning.MOST_TERMS) if fits else 0
    yield from (fit for fit in fits if fit and len(fit) in (count, count - 1, 3))


def screened(table: Table, most: int) -> Ints:
    """Each in turn explains most of what is left of the targets' ranks, or of their magnitudes'.

    The magnitudes show a factor that takes both signs, which has no effect on the mean.
    """
    assert table.y is not None
    usable = np.flatnonzero(np.isfinite(table.X).all(axis=0) & ~table.is_constant)
    if len(usable) <= most:
        return usable
    ranks = _ranks(table.X[:, usable]).T
    curves = np.linalg.qr(np.stack([ranks**power for power in range(4)], axis=2))[0]
    left = _ranks(np.column_stack([table.y, np.abs(table.y - np.median(table.y))]))
    chosen: list[int] = []
    for _ in range(most):
        explained = np.square(left.T @ curves).sum(axis=2) / (np.square(left).sum(axis=0) + 1e-9)
        shares = explained.max(axis=1).astype(np.float32)
        shares[chosen] = -1
        chosen.append(int(shares.argmax()))
        basis = np.linalg.qr(np.hstack([curves[chosen[0]], *curves[chosen[1:], :, 1:]]))[0]
        left = left - basis @ (basis.T @ left)
    return np.sort(usable[chosen])


def _ranks(columns: Floats) -> Floats:
    """From -1 to 1. Equal values share one."""
    pairs = zip(np.sort(columns.T), columns.T, strict=True)
    ranks = [order.searchsorted(own) + order.searchsorted(own, "right") for order, own in pairs]
    return np.transpose(ranks) / len(columns) - 1
