"""Sums of coefficients times products of powers, and the small expressions that write them."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial, reduce

from permprune_core.algebra.expressions import Expression, number
from permprune_core.algebra.vocabulary import UnwritableError, Vocabulary

# Each factor is an atom's number and its exponent, in the order of the numbers.
Monomial = tuple[tuple[int, float], ...]
Sum = dict[Monomial, float]  # never changed once it is made, and no coefficient is 0

ONE: Monomial = ()
_CANCELLED = 1e-14  # of the larger addend; less than that is rounding
_DEEPEST_FACTORING = 24  # brackets within brackets, which bounds the only recursion here
_MOST_TERMS_FACTORED = 64
_SUBSETS_TRIED = 3
_LONGEST_REPEAT = 12  # factors, in a power that has to be written as a product


@dataclass(frozen=True, slots=True)
class Atom:
    """A factor that algebra does not look into."""

    expression: Expression
    is_positive: bool = False
    terms: Sum | None = None  # if it is a sum in brackets
    is_quotient: bool = False  # then it stands for aq(1, expression)
    exponent: Sum | None = None  # if it is exp() of that


def constant(value: float) -> Sum:
    return {ONE: value} if value else {}


def value_of(terms: Sum) -> float | None:
    """Returns the sum's value if it is a constant."""
    return terms.get(ONE, 0.0) if len(terms) <= (ONE in terms) else None


def added(first: Sum, second: Sum, factor: float = 1.0) -> Sum:
    """Returns the first plus `factor` times the second."""
    total = dict(first)
    for monomial, coefficient in second.items():
        before = total.get(monomial, 0.0)
        after = before + factor * coefficient
        if abs(after) <= _CANCELLED * abs(before):
            total.pop(monomial, None)
        else:
            total[monomial] = after
    return total


def scaled(terms: Sum, factor: float) -> Sum:
    return {monomial: factor * own for monomial, own in terms.items() if factor * own}


def times(first: Monomial, second: Monomial) -> Monomial:
    if not first or not second:
        return first or second
    exponents = dict(first)
    for atom, exponent in second:
        exponents[atom] = exponents.get(atom, 0) + exponent
    return tuple(sorted([factor for factor in exponents.items() if factor[1]]))


def raised(monomial: Monomial, power: float) -> Monomial:
    return tuple([(atom, exponent * power) for atom, exponent in monomial])


def tidy(value: float) -> float:
    """Rounds away the noise that arithmetic leaves in the last bits."""
    return float(f"{value:.15g}")


class SumWriter:
    """Numbers the atoms, and writes sums of them in one vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._operators, self._call = vocabulary.operators, vocabulary.call
        self.atoms: list[Atom] = []
        self._numbers: dict[Hashable, int] = {}
        self._sizes: dict[Monomial, tuple[int, bool]] = {}

    def number_of(self, atom: Atom) -> int:
        """Returns the atom's number, which equal atoms share."""
        key = (atom.expression.code, atom.is_quotient)
        if key not in self._numbers:
            self._numbers[key] = len(self.atoms)
            self.atoms.append(atom)
        return self._numbers[key]

    def as_one_term(self, terms: Sum, depth: int = 0) -> tuple[Monomial, float]:
        """Puts several terms in brackets, scaled so that equal sums make equal atoms."""
        if len(terms) == 1:
            [term] = terms.items()
            return term
        scale, inner = self._normalised(terms)
        key = tuple(inner.items())
        if key not in self._numbers:
            positive = all(c > 0 and self.is_positive(monomial) for monomial, c in key)
            expression = self.written(inner, depth)
            self._numbers[key] = self.number_of(Atom(expression, positive, inner))
        return ((self._numbers[key], 1),), scale

    def is_positive(self, monomial: Monomial) -> bool:
        return all(self.atoms[atom].is_positive for atom, _ in monomial)

    def written(self, terms: Sum, depth: int = 0) -> Expression:
        """Writes a sum with its shared factors pulled out. Raises `UnwritableError`."""
        if 1 < len(terms) <= _MOST_TERMS_FACTORED and depth < _DEEPEST_FACTORING:
            terms = self._factored(terms, depth)
        return self.term_by_term(terms)

    def term_by_term(self, terms: Sum) -> Expression:
        if not terms:
            return number(0.0)
        ordered = sorted(terms.items(), key=lambda term: (not term[0], term[0]))
        lead = min(ordered, key=lambda term: (term[1] < 0, term[1] == -1 and term[0] != ONE))
        total = self._signed_term(*lead)
        for monomial, coefficient in ordered:
            if monomial == lead[0]:
                continue
            if "sub" in self._operators and (coefficient < 0 or "add" not in self._operators):
                total = self._call("sub", total, self._signed_term(monomial, -coefficient))
            else:
                total = self._call("add", total, self._signed_term(monomial, coefficient))
        return total

    def _normalised(self, terms: Sum) -> tuple[float, Sum]:
        """Divides by the coefficient that would cost most often, and makes the first positive."""
        ordered = sorted(terms.items(), key=lambda term: (not term[0], term[0]))
        costly = [abs(c) for monomial, c in ordered if self._size(monomial)[1]]
        costly = costly or [abs(ordered[0][1])]
        scale = max(costly, key=lambda c: (costly.count(c), c == 1))
        scale = scale if ordered[0][1] > 0 else -scale
        if not all(scale and 0 < abs(own / scale) < math.inf for own in terms.values()):
            raise UnwritableError  # no float holds their ratios
        return scale, {monomial: tidy(coefficient / scale) for monomial, coefficient in ordered}

    def _factored(self, terms: Sum, depth: int) -> Sum:
        while len(terms) > 1:
            options = [
                (*self._pulled_out(terms, subset), subset) for subset in self._subsets(terms)
            ]
            saved, shared, inner, subset = max(
                options, key=lambda o: o[0], default=(0, ONE, {}, ())
            )
            if saved <= 0:
                break
            bracket, scale = self.as_one_term(inner, depth + 1)
            terms = {monomial: c for monomial, c in terms.items() if monomial not in subset}
            monomial = times(shared, bracket)
            terms[monomial] = terms.get(monomial, 0.0) + scale
        return terms

    def _subsets(self, terms: Sum) -> list[tuple[Monomial, ...]]:
        """Returns the most promising sets of terms that share an atom or a coefficient."""
        sharing: dict[tuple[int, float], list[Monomial]] = defaultdict(list)
        for monomial, coefficient in terms.items():
            for atom, exponent in monomial:
                sharing[atom, exponent > 0].append(monomial)
            if abs(coefficient) != 1 and monomial:
                sharing[-1, abs(coefficient)].append(monomial)
        promise = Counter[tuple[Monomial, ...]]()
        for (atom, _), subset in sharing.items():
            if len(subset) > 1:
                size = self.atoms[atom].expression.size if atom >= 0 else 1
                promise[tuple(subset)] += (len(subset) - 1) * (size + 1)
        return [subset for subset, _ in promise.most_common(_SUBSETS_TRIED)] if promise else []

    def _pulled_out(self, terms: Sum, subset: tuple[Monomial, ...]) -> tuple[int, Monomial, Sum]:
        """Returns the nodes saved, the terms' shared factor, and what stays in the brackets."""
        common = dict(subset[0])
        for other in map(dict, subset[1:]):
            common = {
                atom: min(exponent, other[atom], key=abs)
                for atom, exponent in common.items()
                if exponent * other.get(atom, 0) > 0
            }
        shared = tuple(common.items())
        divisor = raised(shared, -1)
        inner = {times(monomial, divisor): terms[monomial] for monomial in subset}
        scale, normalised = self._normalised(inner)
        before = sum([self._term_size(monomial, terms[monomial]) for monomial in subset])
        after = sum([self._term_size(*term) for term in normalised.items()])
        after += self._size(shared)[0] + 2 * (abs(scale) != 1)
        return before - after, shared, inner

    def _term_size(self, monomial: Monomial, coefficient: float) -> int:
        size, has_numerator = self._size(monomial)
        return size + (1 if abs(coefficient) != 1 or not has_numerator else -1)

    def _size(self, monomial: Monomial) -> tuple[int, bool]:
        """Counts its nodes, with a sign for each factor, and says whether it has a numerator."""
        if monomial not in self._sizes:
            size, has_numerator = 0, False
            for number_, exponent in monomial:
                atom = self.atoms[number_]
                once = atom.expression.size + 1
                repeated = int(abs(exponent) + 0.5) * once
                can_raise = "pow" in self._operators and not atom.is_quotient
                size += min(repeated, once + 2) if can_raise else repeated
                has_numerator |= exponent > 0 and not atom.is_quotient
            self._sizes[monomial] = size, has_numerator
        return self._sizes[monomial]

    def _signed_term(self, monomial: Monomial, coefficient: float) -> Expression:
        coefficient = tidy(coefficient)
        if coefficient != -1 or not self._size(monomial)[1]:
            return self._term(monomial, coefficient)
        for place, (atom, exponent) in enumerate(monomial):
            inner = self.atoms[atom].terms
            if inner and exponent % 2 == 1:
                opposite = self.term_by_term(scaled(inner, -1))
                if opposite.size <= self.atoms[atom].expression.size:
                    factor = (self.number_of(Atom(opposite)), exponent)
                    return self._term((*monomial[:place], factor, *monomial[place + 1 :]), 1)
        if "neg" in self._operators:
            return self._call("neg", self._term(monomial, 1))
        return self._term(monomial, coefficient)

    def _term(self, monomial: Monomial, coefficient: float) -> Expression:
        above: list[Expression] = [] if coefficient == 1 else [number(coefficient)]
        below: list[Expression] = []
        roots_above: list[Expression] = []
        roots_below: list[Expression] = []
        quotients: list[Expression] = []
        for number_, exponent in monomial:
            atom, whole = self.atoms[number_], int(abs(exponent))
            base, side = atom.expression, above if exponent > 0 else below
            if atom.is_quotient:
                if exponent == whole <= _LONGEST_REPEAT:
                    quotients += [base] * whole
                    continue
                base = self._call("aq", number(1.0), base)
            if 1 < abs(exponent) != whole and atom.is_positive and "pow" in self._operators:
                side.append(self._call("pow", base, number(abs(exponent))))  # not `a * sqrt(a)`
                continue
            if whole:
                side.append(self.power(base, whole))
            if whole != abs(exponent):
                (roots_above if exponent > 0 else roots_below).append(base)
        if roots_above:
            above.append(self.root(self._fraction(roots_above, roots_below)))
        elif roots_below:
            below.append(self.root(self._fraction(roots_below, [])))
        product = self._fraction(above, below)
        return reduce(partial(self._call, "aq"), quotients, product) if quotients else product

    def _fraction(self, above: list[Expression], below: list[Expression]) -> Expression:
        if below and "inv" in self._operators and not (above and "div" in self._operators):
            above, below = [*above, self._call("inv", self._product(below))], []
        if below and "div" not in self._operators:
            above, below = [*above, self._call("pow", self._product(below), number(-1.0))], []
        numerator = self._product(above) if above else number(1.0)
        return self._call("div", numerator, self._product(below)) if below else numerator

    def _product(self, factors: list[Expression]) -> Expression:
        return factors[0] if len(factors) == 1 else reduce(partial(self._call, "mul"), factors)

    def root(self, base: Expression) -> Expression:
        if "sqrt" in self._operators:
            return self._call("sqrt", base)
        return self._call("pow", base, number(0.5))

    def power(self, base: Expression, exponent: int) -> Expression:
        if exponent == 1:
            return base
        if (name := {2: "square", 3: "cube"}.get(exponent)) in self._operators:
            return self._call(name, base)
        if "pow" in self._operators:
            return self._call("pow", base, number(exponent))
        if exponent > _LONGEST_REPEAT:
            raise UnwritableError
        return self._product([base] * exponent)
