"""Sums of coefficients times products of powers: the form in which algebra is done."""

from dataclasses import dataclass

from permprune_core.algebra.expressions import Expression

# Each factor is an atom's number and its exponent, in the order of the numbers.
Monomial = tuple[tuple[int, float], ...]
Sum = dict[Monomial, float]  # never changed once it is made, and no coefficient is 0

ONE: Monomial = ()
_CANCELLED = 1e-14  # of the larger addend; less than that is rounding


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
    """If it is a constant."""
    return terms.get(ONE, 0.0) if len(terms) <= (ONE in terms) else None


def added(first: Sum, second: Sum, factor: float = 1.0) -> Sum:
    """The first, plus `factor` times the second."""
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
    """Without the noise that arithmetic leaves in the last bits."""
    return float(f"{value:.15g}")
