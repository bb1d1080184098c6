"""Formulas whose terms are power products with real exponents, and the way back to plain ones.

A product is `factor * exp(exponents . (log|x| - centres))`, so its factor is its usual size.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, number, rebuilt
from permprune_core.algebra.simplifying import Algebra
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.trees.arrays import Floats
from permprune_core.trees.operators import CODES, CONSTANT, POWER, PRODUCT, VARIABLE

_LEAST_SHARE = 1e-9  # of a column's greatest magnitude; it stands in for 0 under a logarithm


def call(name: str, *operands: Expression) -> Expression:
    return Expression(Head(CODES[name]), *operands)


@np.errstate(all="ignore")
def centred_logs(X: Floats) -> tuple[Floats, Floats]:
    """With the centres."""
    logs = np.log(np.fmax(np.abs(X), _LEAST_SHARE * np.abs(X).max(axis=0)))
    centres = (logs * (X != 0)).sum(axis=0) / (X != 0).sum(axis=0)
    return logs - centres, centres


@dataclass(frozen=True)
class Products:
    """Over all the columns of a table, whose centred logarithms follow them."""

    centres: Floats
    vocabulary: Vocabulary
    positive: frozenset[int]

    def product(self, factor: float, exponents: Floats) -> Expression:
        powers = [
            Expression(Head(POWER, column=column, value=exponent))
            for column, exponent in enumerate(exponents.tolist())
        ]
        return Expression(Head(PRODUCT, column=len(powers), value=factor), *powers)

    @np.errstate(all="ignore")
    def unit(self, exponents: Floats) -> Floats:
        """The factor that stands for a coefficient of 1."""
        return np.exp((exponents * self.centres).sum(axis=-1))

    def loosened(self, tree: Expression, is_bracket: bool = False) -> Expression:
        """A bracket's smallest term stays as it is, so that the bracket's scale is fixed."""
        terms = list(_terms(tree, 1))
        anchor = min(terms, key=lambda term: term[1].size) if is_bracket else None
        loose = [self._loosened_term(*term) for term in terms if term is not anchor]
        total = reduce(lambda left, right: call("add", left, right), loose)
        return call("add" if anchor[0] > 0 else "sub", total, anchor[1]) if anchor else total

    @np.errstate(all="ignore")
    def _loosened_term(self, coefficient: float, term: Expression) -> Expression:
        exponents, calls = np.zeros(len(self.centres)), dict[bytes, tuple[Expression, float]]()
        for base, power in _factors(term, 1):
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
            if name := {2: "square", 0.5: "sqrt"}.get(abs(power)):  # far quicker than `pow`
                inner = call(name, inner)
            elif abs(power) != 1:
                inner = call("pow", inner, number(abs(power)))
            loose = call("mul" if power > 0 else "div", loose, inner)
        return loose

    def written(self, tree: Expression, algebra: Algebra) -> Expression:
        """In the vocabulary. Raises `UnwritableError`."""

        def plain(head: Head, *operands: Expression) -> Expression:
            if head.op == PRODUCT:
                return self._written_product(head.value, operands, algebra)
            if ROLES[head.op] == "square":
                return algebra.writer.power(operands[0], 2)
            if ROLES[head.op] == "sqrt":
                return algebra.writer.root(operands[0])
            return self.vocabulary.call(ROLES[head.op], *operands) if operands else Expression(head)

        return rebuilt(tree, plain)

    @np.errstate(all="ignore")
    def _written_product(
        self, factor: float, powers: tuple[Expression, ...], algebra: Algebra
    ) -> Expression:
        exponents, vocabulary = [power.head.value for power in powers], self.vocabulary
        coefficient = float(f"{factor / self.unit(np.array(exponents)):.13g}")
        if not coefficient or not np.isfinite(coefficient):
            return number(coefficient)
        # The variables are an algebra's first atoms.
        monomial = tuple((at, own) for at, own in enumerate(exponents) if own and not 2 * own % 1)
        product = algebra.writer.term_by_term({monomial: coefficient})
        for variable, exponent in zip(vocabulary.variables, exponents, strict=True):
            if 2 * exponent % 1:
                power = vocabulary.call("pow", variable, number(exponent))
                product = vocabulary.call("mul", product, power)
        return product


def _terms(tree: Expression, sign: int) -> Iterator[tuple[int, Expression]]:
    if (name := ROLES[tree.head.op]) in ("add", "sub"):
        yield from _terms(tree.operands[0], sign)
        yield from _terms(tree.operands[1], sign if name == "add" else -sign)
    else:
        yield sign, tree


def _factors(tree: Expression, power: float) -> Iterator[tuple[Expression, float]]:
    name, operands = ROLES[tree.head.op], tree.operands
    if name in ("mul", "div"):
        yield from _factors(operands[0], power)
        yield from _factors(operands[1], power if name == "mul" else -power)
    elif name == "sqrt" or (name == "pow" and operands[1].head.op == CONSTANT):
        exponent = 0.5 if name == "sqrt" else operands[1].head.value
        yield from _factors(operands[0], power * exponent)
    else:
        yield tree, power
