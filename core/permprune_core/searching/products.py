"""Formulas whose terms are power products with real exponents, and the way back to plain ones.

A product is `factor * exp(exponents . (log|x| - centres))`, so its factor is its usual size.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, number, rebuilt
from permprune_core.algebra.parts import factors_of, terms_of
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.backend.steps import Problem, Starts
from permprune_core.fitting.descent import normalise
from permprune_core.fitting.goals import Goal
from permprune_core.searching import tuning
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.operators import CODES, CONSTANT, POWER, PRODUCT, VARIABLE
from permprune_core.trees.tree import Batch

_LEAST_SHARE = 1e-9  # of a column's greatest magnitude; it stands in for 0 under a logarithm
_GRID = np.array([sign * value for value in tuning.EXPONENT_COSTS for sign in (1, -1)][1:]) + 0.0


def call(name: str, *operands: Expression) -> Expression:
    return Expression(Head(CODES[name]), *operands)


def power_of(base: Expression, exponent: float) -> Expression:
    if name := {2: "square", 0.5: "sqrt"}.get(exponent):  # far quicker than `pow`
        return call(name, base)
    return base if exponent == 1 else call("pow", base, number(exponent))


@np.errstate(all="ignore")
def centred_logs(X: Floats) -> tuple[Floats, Floats]:
    """Returns the logarithms of the columns' magnitudes less their means, and those means."""
    logs = np.log(np.fmax(np.abs(X), _LEAST_SHARE * np.abs(X).max(axis=0)))
    centres = (logs * (X != 0)).sum(axis=0) / (X != 0).sum(axis=0)
    return logs - centres, centres


@dataclass(frozen=True)
class Products:
    """Makes and reads products over a table in which the centred logarithms follow the columns."""

    centres: Floats
    vocabulary: Vocabulary
    positive: Collection[int]

    def product(self, factor: float, exponents: Floats) -> Expression:
        powers = [
            Expression(Head(POWER, column=column, value=exponent))
            for column, exponent in enumerate(exponents.tolist())
        ]
        return Expression(Head(PRODUCT, column=len(powers), value=factor), *powers)

    @np.errstate(all="ignore")
    def unit(self, exponents: Floats) -> Floats:
        """Returns the factor that stands for a coefficient of 1."""
        return np.exp((exponents * self.centres).sum(axis=-1))

    def loosened(self, tree: Expression, is_bracket: bool = False) -> Expression:
        """Returns a plain formula with a product in each term, so that its exponents can move."""
        # A bracket's smallest term stays as it is, so that the bracket's scale is fixed.
        terms = list(terms_of(tree))
        anchor = min(terms, key=lambda term: term[1].size) if is_bracket else None
        loose = [self._loosened_term(*term) for term in terms if term is not anchor]
        total = reduce(lambda left, right: call("add", left, right), loose)
        return call("add" if anchor[0] > 0 else "sub", total, anchor[1]) if anchor else total

    @np.errstate(all="ignore")
    def _loosened_term(self, coefficient: float, term: Expression) -> Expression:
        exponents, calls = np.zeros(len(self.centres)), dict[bytes, tuple[Expression, float]]()
        for base, power in factors_of(term):
            if base.head.op == CONSTANT:
                value = abs(base.head.value) if power % 1 else base.head.value
                coefficient *= np.float64(value) ** power
            elif base.head.op == VARIABLE:
                exponents[base.head.column] += power
            else:
                calls[base.code] = base, power + calls.get(base.code, (base, 0))[1]
        loose = self.product(float(coefficient * self.unit(exponents)), exponents)
        for base, power in calls.values():
            if ROLES[base.head.op] in ("add", "sub"):
                inner = self.loosened(base, is_bracket=True)
            else:
                inner = Expression(base.head, *map(self.loosened, base.operands))
            loose = call("mul" if power > 0 else "div", loose, power_of(inner, abs(power)))
        return loose

    def written(self, tree: Expression, simplifier: Simplifier) -> Expression:
        """Returns the formula in the vocabulary's operators, or raises `UnwritableError`."""

        def plain(head: Head, *operands: Expression) -> Expression:
            if head.op == PRODUCT:
                return self._written_product(head.value, operands, simplifier)
            if ROLES[head.op] == "square":
                return simplifier.writer.power(operands[0], 2)
            if ROLES[head.op] == "sqrt":
                return simplifier.writer.root(operands[0])
            return self.vocabulary.call(ROLES[head.op], *operands) if operands else Expression(head)

        return rebuilt(tree, plain)

    @np.errstate(all="ignore")
    def _written_product(
        self, factor: float, powers: tuple[Expression, ...], simplifier: Simplifier
    ) -> Expression:
        exponents, vocabulary = [power.head.value for power in powers], self.vocabulary
        coefficient = float(f"{factor / self.unit(np.array(exponents)):.13g}")
        if not coefficient or not np.isfinite(coefficient):
            return number(coefficient)
        # The variables are an algebra's first atoms.
        monomial = tuple((at, own) for at, own in enumerate(exponents) if own and not 2 * own % 1)
        product = simplifier.writer.term_by_term({monomial: coefficient})
        for variable, exponent in zip(vocabulary.variables, exponents, strict=True):
            if 2 * exponent % 1:
                power = vocabulary.call("pow", variable, number(exponent))
                product = vocabulary.call("mul", product, power)
        return product


def snapped(goal: Goal, problem: Problem, products: Products) -> tuple[Batch, Floats]:
    """Fixes exponents and then factors at simple values where that pays, and gives the losses."""
    nodes, solver = problem.batch.nodes, tuning.FIRST_FIT
    is_power, costs = nodes["op"] == POWER, _costs(problem.batch, products)
    is_pending = (is_power | (nodes["op"] == PRODUCT)) & problem.is_free
    trees = np.arange(len(problem.batch))
    while True:
        starts = Starts(trees, problem.constants(max(1, int(problem.counts.max()))))
        found = goal.descend(problem, starts, solver, with_grams=True)
        batch, solver = problem.holding(found.constants), tuning.REFIT
        is_pending &= np.isfinite(found.losses)[batch.tree]
        if not is_pending.any():
            return batch, found.losses
        has_powers = np.isin(batch.tree, batch.tree[is_pending & is_power])
        units, factors = np.ones(len(nodes)), np.flatnonzero(nodes["op"] == PRODUCT)
        exponents = batch.nodes["value"][is_power].reshape(len(factors), len(products.centres))
        units[factors] = products.unit(exponents)

        cells = batch.tree[problem.free], problem.places[problem.free]
        index = np.zeros(found.constants.shape, dtype=np.int64)
        index[cells] = problem.free
        is_waiting = np.zeros(index.shape, dtype=np.bool_)
        is_waiting[cells] = (is_pending & (is_power == has_powers))[problem.free]
        losses = found.losses + goal.slack[0]
        covariance = _covariance(found.grams, losses / goal.rows, is_waiting & is_power[index])
        own = (units[index], costs[index] * goal.node_price * goal.rows, is_power[index])
        values, is_settled, is_fixed = _fix_some(found.constants, covariance, is_waiting, *own)

        is_free = problem.is_free.copy()
        is_pending[index[is_settled]] = is_free[index[is_fixed]] = False
        problem = Problem(problem.holding(values), is_free)


def _costs(batch: Batch, products: Products) -> Floats:
    """Returns for each node the cost of each value of the grid, and then of staying real."""
    operators, is_power = products.vocabulary.operators, batch.nodes["op"][:, None] == POWER
    is_positive = np.isin(batch.nodes["column"], list(products.positive))[:, None]
    of_powers = [*(tuning.EXPONENT_COSTS[abs(each)] for each in _GRID), tuning.REAL_EXPONENT_COST]
    if "pow" not in operators:  # a power is then written as a product
        of_powers[:-1] = np.maximum(of_powers[:-1], 2 * np.ceil(np.abs(_GRID)))
    of_factors = [tuning.FACTOR_COSTS.get(abs(each), np.inf) for each in _GRID]
    of_factors.append(tuning.REAL_FACTOR_COST)
    is_possible = np.append((_GRID % 1 == 0) | ("sqrt" in operators), "pow" in operators)
    is_possible &= np.append(_GRID >= 0, True) | ("div" in operators)
    is_possible = is_possible & (is_positive | np.append(_GRID % 1 == 0, False))
    return np.where(is_power, np.where(is_possible, of_powers, np.inf), of_factors)


@np.errstate(all="ignore")
def _covariance(grams: Floats, variances: Floats, is_exponent: Bools) -> Floats:
    matrices, _, scales = normalise(grams)
    scales = np.where(scales > 0, scales, 1 / np.sqrt(variances[:, None]))
    eye = np.eye(scales.shape[1])
    ridges = 1e-10 + is_exponent * variances[:, None] * np.square(scales) / tuning.EXPONENT_VARIANCE
    inverses = np.linalg.inv(matrices + ridges[:, None] * eye)
    return np.asarray(variances[:, None, None] * inverses * scales[:, None] * scales[:, :, None])


@np.errstate(all="ignore")
def _fix_some(
    values: Floats,
    covariance: Floats,
    is_waiting: Bools,
    units: Floats,
    costs: Floats,
    is_power: Bools,
) -> tuple[Floats, Bools, Bools]:
    """Fixes each tree's best-determined values first, and lets the others make up for them.

    Returns the values, which of them were dealt with, and which of those were fixed.
    """
    trees, moved, grids = np.arange(len(values)), np.zeros(len(values)), units[..., None] * _GRID
    is_settled, is_fixed = np.zeros((2, *values.shape), dtype=np.bool_)
    while (is_open := is_waiting & ~is_settled & (moved < tuning.FAR)[:, None]).any():
        variances = np.fmax(covariance.diagonal(0, 1, 2), 1e-300)
        doubts = np.sqrt(variances) / units + np.abs((values / units + 0.25) % 0.5 - 0.25)
        at = trees, np.where(is_open, np.fmin(doubts, 1e300), np.inf).argmin(axis=1)

        gaps = grids[at] - values[at][:, None]
        scores = np.fmin(np.square(gaps) / variances[at][:, None], 1e300) + costs[at][:, :-1]
        best = trees, scores.argmin(axis=1)
        gap = np.abs(gaps[best]) / units[at]
        pays = (scores[best] < costs[at][:, -1]) & (is_power[at] | (gap < tuning.FAR))
        fixes = is_open[at] & (pays | (is_power[at] & (gap < tuning.NEAR)))

        along = np.where(fixes[:, None], np.nan_to_num(covariance[at] / variances[at][:, None]), 0)
        values = np.where(is_fixed | ~fixes[:, None], values, values + along * gaps[best][:, None])
        covariance = covariance - along[:, :, None] * covariance[at][:, None]
        values[at] = np.where(fixes, grids[at][best], values[at])
        is_settled[at] |= is_open[at]
        is_fixed[at] |= fixes
        moved += np.where(fixes, gap, 0)
    return values, is_settled, is_fixed
