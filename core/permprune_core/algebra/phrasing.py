"""Writes a formula as a scientist would, with the same curve and as many constants."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, combinations
from typing import NamedTuple

from permprune_core.algebra.expressions import (
    Expression,
    Head,
    is_a_free_number,
    is_from_an_origin,
    number,
    rebuilt,
)
from permprune_core.algebra.parts import terms_of
from permprune_core.algebra.vocabulary import ROLES, UnwritableError, Vocabulary
from permprune_core.trees.operators import VARIABLE

_LARGEST = 400  # nodes; nobody reads a larger formula, and the rules recurse
_FUNCTIONS = ("log", "tanh", "square", "cube")
Factor = tuple[Expression, float]  # a base and its exponent


class Term(NamedTuple):
    coefficient: float
    factors: tuple[Factor, ...] = ()

    def times(self, other: "Term", power: float = 1) -> "Term":
        """Multiplies by a power of the other, and joins whole powers of one base."""
        factors = list(self.factors)
        for base, own in other.factors:
            same = [at for at, (b, p) in enumerate(factors) if b.code == base.code and not p % 1]
            if same and not own * power % 1:
                factors[same[0]] = base, factors[same[0]][1] + own * power
            else:
                factors.append((base, own * power))
        coefficient = self.coefficient * math.pow(other.coefficient, power)
        return Term(coefficient, tuple(each for each in factors if each[1]))


def phrased(tree: Expression, vocabulary: Vocabulary, positive: Collection[int] = ()) -> Expression:
    """Returns the formula in its usual form, or as it is if the vocabulary cannot write that.

    The two agree wherever the `positive` columns are.
    """
    if tree.size > _LARGEST:
        return tree
    try:
        return with_plain_places(_Phraser(vocabulary, positive).phrased(tree))
    except (UnwritableError, ArithmeticError, ValueError):
        return tree


def with_plain_places(tree: Expression) -> Expression:
    """Writes `(year - 1980) - 7.5` as `year - 1987.5`, and brings phases within half a turn."""

    def node(head: Head, *operands: Expression) -> Expression:
        role = ROLES[head.op]
        if role in ("sin", "cos") and (phase := _shift_of(operands[0])):
            turned = number(math.remainder(phase.head.value, 2 * math.pi))
            parts = [turned if each is phase else each for each in operands[0].operands]
            return Expression(head, Expression(operands[0].head, *parts))
        whole = Expression(head, *operands)
        if not (shift := _shift_of(whole)):
            return whole
        if not is_from_an_origin(other := operands[operands[0] is shift]):
            return whole
        variable, origin = other.operands
        sign = (1 if role == "add" else -1) * (1 if ROLES[other.head.op] == "add" else -1)
        moved = number(shift.head.value + sign * origin.head.value)
        return Expression(head, *(moved if each is shift else variable for each in operands))

    return rebuilt(tree, node)


def _shift_of(tree: Expression) -> Expression | None:
    is_a_sum = ROLES[tree.head.op] in ("add", "sub")
    return next(filter(is_a_free_number, tree.operands), None) if is_a_sum else None


def _is_a_column(tree: Expression) -> bool:
    return tree.head.op == VARIABLE or is_from_an_origin(tree)


def _factors(tree: Expression, power: int = 1) -> Iterator[Factor]:
    """Yields a product's factors. It does not look into a power, whose base may be negative."""
    role, operands = ROLES[tree.head.op], tree.operands
    if role in ("mul", "div"):
        yield from _factors(operands[0], power)
        yield from _factors(operands[1], power if role == "mul" else -power)
    elif role == "neg":
        yield from ((number(-1.0), 1), *_factors(operands[0], power))
    elif role == "sqrt" or (role == "pow" and is_a_free_number(operands[1])):
        yield operands[0], power * (0.5 if role == "sqrt" else operands[1].head.value)
    else:
        yield tree, power


def _common_divisor(terms: list[Term]) -> list[Factor]:
    """Returns each column that some term divides by, with the greatest such power."""
    factors = sorted((each for term in terms for each in term.factors), key=lambda each: -each[1])
    below = [(base, -power) for base, power in factors if base.head.op == VARIABLE and power < 0]
    return list({base.code: (base, power) for base, power in below}.values())


def _with_power(factors: Sequence[Factor], base: Expression, power: float) -> tuple[Factor, ...]:
    """Returns the factors times a power of the base, which keeps its place among them."""
    at = next((at for at, each in enumerate(factors) if each[0].code == base.code), len(factors))
    total = power + sum(own for _, own in factors[at : at + 1])
    return (*factors[:at], *([(base, total)] if total else []), *factors[at + 1 :])


def _scaled(terms: list[Term], factor: float) -> list[Term]:
    return [Term(factor * each.coefficient, each.factors) for each in terms]


def _fitted(terms: list[Term]) -> int:
    return sum(abs(each.coefficient) != 1 for each in terms)


class _Phraser:
    def __init__(self, vocabulary: Vocabulary, positive: Collection[int]) -> None:
        self._call, self._operators = vocabulary.call, vocabulary.operators
        self._positive = positive
        self._brackets: dict[bytes, list[Term]] = {}

    def phrased(self, tree: Expression) -> Expression:
        return self._sum(self._terms(tree))

    def _terms(self, tree: Expression) -> list[Term]:
        terms = []
        for sign, part in terms_of(tree):
            term = Term(sign)
            for base, power in _factors(part):
                term = term.times(self._factor(base, power))
            terms += self._multiplied_out(self._with_a_plain_sign(self._shortest(term)))
        return terms

    def _factor(self, base: Expression, power: float) -> Term:
        role = ROLES[base.head.op]
        if is_a_free_number(base):
            return Term(math.pow(base.head.value, power))
        if role == "exp":  # `exp(-k * t)`, and not `1 / exp(k * t)`
            exponent = self._terms(base.operands[0])
            if "neg" in self._operators or _fitted(exponent):
                exponent, power = _scaled(exponent, power), 1
            return Term(1, ((Expression(base.head, self._sum(exponent)), power),))
        if role in ("sin", "cos"):  # with a positive frequency
            angle = self._terms(base.operands[0])
            sign = -1 if all(each.coefficient < 0 for each in angle if each.factors) else 1
            wave = Expression(base.head, self._sum(_scaled(angle, sign)))
            return Term(1).times(Term(sign if role == "sin" else 1, ((wave, 1),)), power)
        if role in _FUNCTIONS:
            return Term(1, ((Expression(base.head, self.phrased(base.operands[0])), power),))
        if role in ("add", "sub", "mul", "div") and not is_from_an_origin(base):
            terms = self._terms(base)
            if power < 0 and (plainer := self._as_a_divisor(terms, power)):
                return Term(1).times(plainer, power)
            return Term(1, ((self._bracket(terms), power),))
        return Term(1, ((base, power),))

    def _as_a_divisor(self, terms: list[Term], power: float) -> Term | None:
        """Returns a plainer form of `a / x^2 + b` or of `a * exp(k * x) + b`, if it is either."""
        level, other = (*sorted(terms, key=lambda each: len(each.factors)), Term(0))[:2]
        if len(terms) != 2 or level.factors or len(other.factors) != 1:
            return None
        [(base, own)], ratio = other.factors, other.coefficient / level.coefficient
        if _is_a_column(base) and own < 0 and not own % 1 and not power % 1:
            bracket = self._bracket([Term(ratio), Term(1, ((base, -own),))])
            return Term(level.coefficient, ((base, own), (bracket, 1)))
        if ROLES[base.head.op] != "exp" or ratio <= 0 or ratio == 1 or level.coefficient < 0:
            return None
        rate, *others = self._terms(base.operands[0])
        if others or own != 1 or len(rate.factors) != 1 or rate.factors[0][1] != 1:
            return None
        distance = self._sum([Term(1, rate.factors), Term(math.log(ratio) / rate.coefficient)])
        step = Expression(base.head, self._sum([Term(rate.coefficient, ((distance, 1),))]))
        return Term(level.coefficient, ((self._bracket([Term(1), Term(1, ((step, 1),))]), 1),))

    def _shortest(self, term: Term) -> Term:
        """Moves columns into one bracket or two, if enough then cancels.

        So `x * sqrt(z^2 / x^2 + 1)` becomes `sqrt(z^2 + x^2)`.
        """
        if not (brackets := [each for each in term.factors if each[0].code in self._brackets]):
            return term
        outside, forms = [each for each in term.factors if each[0].head.op == VARIABLE], [term]
        for bracket in (each for each in brackets if each[1] == 1):
            forms += (self._into(term, bracket, [column]) for column in outside)
        for some in chain(combinations(brackets, 1), combinations(brackets, 2)):
            forms.append(term)
            for bracket in some:
                divisor = _common_divisor(self._brackets[bracket[0].code])
                forms[-1] = self._into(forms[-1], bracket, divisor)
        return min(forms, key=lambda each: self._product(each).size)

    def _into(self, term: Term, factor: Factor, columns: list[Factor]) -> Term:
        """Multiplies a bracket by powers of columns, and divides the other factors to match."""
        bracket, power = factor
        inner, others = self._brackets[bracket.code], [e for e in term.factors if e is not factor]
        for column, own in columns:
            # A root needs a sign, and any other exponent would count as one more constant.
            step = 0.5 if column.head.column in self._positive else 1
            if not (own % step or power % step):
                inner = [Term(e.coefficient, _with_power(e.factors, column, own)) for e in inner]
                others = list(_with_power(others, column, -own * power))
        return Term(term.coefficient, (*others, (self._bracket(inner), power)))

    def _with_a_plain_sign(self, term: Term) -> Term:
        """Moves a minus into a bracket that has one, or into a phase."""
        for at, (base, power) in enumerate(term.factors if term.coefficient < 0 else ()):
            inner, opposite = self._brackets.get(base.code, []), None
            if any(each.coefficient < 0 for each in inner):
                opposite = self._bracket(_scaled(inner, -1))
            elif ROLES[base.head.op] in ("sin", "cos") and _shift_of(base.operands[0]):
                phase, *rest = sorted(self._terms(base.operands[0]), key=lambda e: bool(e.factors))
                turned = Term(phase.coefficient + math.pi)
                opposite = Expression(base.head, self._sum([*rest, turned]))
            if opposite and power % 2 == 1:
                factors = (*term.factors[:at], (opposite, power), *term.factors[at + 1 :])
                return Term(-term.coefficient, factors)
        return term

    def _multiplied_out(self, term: Term) -> list[Term]:
        """Opens the bracket of a polynomial or of a scaled sum, if that adds no constant."""
        brackets = [
            base for base, power in term.factors if power == 1 and base.code in self._brackets
        ]
        if len(brackets) != 1:
            return [term]
        rest = Term(term.coefficient, tuple(f for f in term.factors if f[0] is not brackets[0]))
        inner = self._brackets[brackets[0].code]
        opened = [rest.times(each) for each in inner]
        bases = {base.code: base for each in opened for base, _ in each.factors}
        is_a_polynomial = len(bases) == 1 and all(map(_is_a_column, bases.values()))
        is_a_polynomial &= all(p > 0 and not p % 1 for each in opened for _, p in each.factors)
        is_plain = (is_a_polynomial and "pow" in self._operators) or not rest.factors
        return opened if is_plain and _fitted(opened) <= _fitted([rest, *inner]) else [term]

    def _bracket(self, terms: list[Term]) -> Expression:
        written = self._sum(terms)
        if len(terms) > 1:
            self._brackets[written.code] = terms
        return written

    def _sum(self, terms: list[Term]) -> Expression:
        """Writes the terms in their order, but for a positive one in the lead."""
        lead = min(terms, key=lambda each: each.coefficient < 0)
        total = self._product(lead)
        for each in (each for each in terms if each is not lead):
            name = "sub" if each.coefficient < 0 else "add"
            total = self._call(
                name, total, self._product(Term(abs(each.coefficient), each.factors))
            )
        return total

    def _product(self, term: Term) -> Expression:
        # What has a value for each category is a coefficient too, so it comes first.
        factors = sorted(term.factors, key=lambda each: ROLES[each[0].head.op] != "piecewise")
        above = [self._power(base, power) for base, power in factors if power > 0]
        below = [self._power(base, -power) for base, power in factors if power < 0]
        if term.coefficient == -1 and above and "neg" in self._operators:
            above[0] = self._call("neg", above[0])
        elif term.coefficient != 1 or not above:
            above.insert(0, number(term.coefficient))
        numerator, *divisor = (
            reduce(partial(self._call, "mul"), own) for own in (above, below) if own
        )
        return self._call("div", numerator, *divisor) if divisor else numerator

    def _power(self, base: Expression, power: float) -> Expression:
        if power == 1:
            return base
        if power == 0.5 and "sqrt" in self._operators:
            return self._call("sqrt", base)
        if "pow" in self._operators or power % 1:
            return self._call("pow", base, number(power))
        return reduce(partial(self._call, "mul"), [base] * int(power))
