"""Builds formulas up from the rows alone, starting from a power product and from polynomials."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of, expression_of, number
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import UnwritableError, Vocabulary
from permprune_core.backend.steps import Backend
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import Goal, goal_without_a_tree
from permprune_core.fitting.learning import likeliest_noise
from permprune_core.fitting.noise import Noise
from permprune_core.searching import tuning
from permprune_core.searching.growths import Growing
from permprune_core.searching.known import KnownLaws
from permprune_core.searching.loop import Loop
from permprune_core.searching.products import Products, centred_logs
from permprune_core.searching.score import are_simple
from permprune_core.searching.shaping import Shaping
from permprune_core.searching.trims import Trimming
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, columns_read


class Built(NamedTuple):
    """What the rows suggest, each from the best score down."""

    formulas: list[Expression]
    laws: list[Expression]
    close_laws: int  # so many score about as well as the best formula, or better


class Builder:
    """Runs the searches on one table. If it learns the noise, it does so after every round."""

    def __init__(
        self,
        backend: Backend,
        table: Table,
        options: Options,
        effort: float,
        learns_noise: bool,
        are_safe: Callable[[Batch], Bools],
    ) -> None:
        self._backend, self._options, self._effort, self._are_safe = (
            backend,
            options,
            effort,
            are_safe,
        )
        logs, self._centres = centred_logs(table.X)
        self._table = replace(table, X=np.hstack([table.X, logs]), numbers=None)
        self._goal = goal_without_a_tree(backend, self._table, options.loss)
        self._noise = Noise.even(len(table)) if learns_noise else None

    def build_up(
        self, operators: Collection[str], positive: Collection[int], known: KnownLaws
    ) -> Built:
        """Returns the best formulas of each size in those operators, and the best known laws."""
        vocabulary = Vocabulary.plain(operators, len(self._centres))
        products = Products(self._centres, vocabulary, positive)
        starts = _power_products(self._goal, products)
        self._has_learnt_from(starts)
        laws = Growing(self._loop(tuning.GROWING), products, starts)
        self._grow(laws, tuning.GROWING)
        read = columns_read(best.nodes) if (best := laws.best()) else []
        starts = known.new_starts(self._goal, range(len(self._centres)))
        starts += known.new_starts(self._goal, read)
        laws = Shaping(self._loop(tuning.SHAPING), laws, starts)
        self._grow(laws, tuning.SHAPING)
        # In the same search, the polynomials would take the turns of shorter laws.
        with np.errstate(all="ignore"):
            starts = list(_polynomials(self._goal, products))
        polynomials = Growing(self._loop(tuning.GROWING_POLYNOMIALS), products, starts)
        if (best := laws.best()) and best.cost <= tuning.SHORT_LAW_COST:
            polynomials.loop.archive([polynomials])
        else:
            polynomials.loop.run([polynomials])
        laws.archive |= polynomials.archive

        starts = list(map(expression_of, laws.front()))
        trimmed = Trimming(self._loop(tuning.TRIMMING), 0, vocabulary, positive, starts)
        trimmed.loop.run([trimmed])
        trimmed.archive |= laws.archive
        scores = {each.nodes.tobytes(): trimmed.score(each) for each in trimmed.archive.values()}
        front = sorted(trimmed.front(), key=lambda nodes: scores[nodes.tobytes()])
        known.new_starts(self._goal, columns_read(front[0]) if front else [])
        found, least = known.best(self._goal), min(scores.values(), default=np.inf)
        close = sum(each.score <= least + tuning.CLOSE_LAW for each in found)
        return Built(list(map(expression_of, front)), [each.tree for each in found], close)

    def _grow(self, search: Growing, tuned: tuning.Tuning) -> None:
        """Runs its rounds, each under the noise that the best formula so far shows."""
        search.loop.archive([search])
        taught_by = None
        while search.loop.step([search]):
            if (best := search.best()) and best is not taught_by:
                if self._has_learnt_from([expression_of(best.nodes)]):
                    search.move_to(self._loop(tuned))
                taught_by = search.best()

    def _loop(self, tuned: tuning.Tuning) -> Loop:
        tuned = tuned.at(self._effort, len(self._table))
        return Loop(self._goal, tuned, self._are_safe, Batch.pack([]), self._options.seed)

    def _has_learnt_from(self, formulas: list[Expression]) -> bool:
        """Weighs the rows by the noise that these formulas show, and says whether that is new."""
        if self._noise is None:
            return False
        table, batch = self._table, batch_of(formulas, [0] * len(formulas), Batch.pack([]))
        problem = problem_of(batch, are_simple(batch), tuning.MOST_IN_A_GROWTH)
        if not (found := likeliest_noise(self._backend, table, problem, range(len(self._centres)))):
            return False
        # A poor formula may be decades off on some rows, so the targets stand in for the signal.
        y = np.asarray(table.y)
        noise = replace(found.noise, signal=y)
        if found.says_little_of(y):
            noise = replace(Noise.even(len(y)), kind="proportional", signal=y)
        if noise.is_like(self._noise, tuning.LIKE_NOISE):
            return False
        self._noise, weighted = noise, replace(table, weight=noise.weights * ~noise.is_wild)
        self._goal = goal_without_a_tree(self._backend, weighted, self._options.loss)
        return True


@np.errstate(all="ignore")
def _power_products(goal: Goal, products: Products) -> list[Expression]:
    """Returns a constant, and the product that is a line between logarithms."""
    logs, y, weights = np.hsplit(goal.X, 2)[1], goal.values[0], np.sqrt(goal.weights[0])
    line = np.column_stack([np.ones(len(y)), logs]) * weights[:, None]
    floor = 0 if LOSSES[goal.targets.loss].link == "log" else 1e-3 * np.abs(y).mean() + 1e-300
    slopes = np.linalg.lstsq(line, np.log(np.abs(y) + floor) * weights)[0]
    product = products.product(float(np.copysign(np.exp(slopes[0]), y.mean())), slopes[1:])
    return [number(float(np.average(y, weights=goal.weights[0]))), product]


def _polynomials(goal: Goal, products: Products) -> Iterator[Expression]:
    """Yields a few sparse polynomials of each degree."""
    X, y, weights = np.hsplit(goal.X, 2)[0], goal.values[0], np.sqrt(goal.weights[0])
    weights = weights / LOSSES[goal.targets.loss].error_unit(y)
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
    """Yields least-squares fits by stepwise selection, first forward and then backward."""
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
    """Returns the usable columns or, if there are too many, the most telling ones.

    Each in turn explains most of what is left of the targets' ranks, or of their magnitudes'. The
    magnitudes show a factor that takes both signs, which has no effect on the mean.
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
    """Returns each column's ranks, from -1 to 1. Equal values share one."""
    pairs = zip(np.sort(columns.T), columns.T, strict=True)
    ranks = [order.searchsorted(own) + order.searchsorted(own, "right") for order, own in pairs]
    return np.transpose(ranks) / len(columns) - 1
