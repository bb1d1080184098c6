"""Pieces of a LaTeX formula that keep their sign and factors apart until they are set."""

from dataclasses import dataclass, replace
from enum import IntEnum

from permprune_core.text.forms.pieces import Pieces

_MOST_FACTORS = 32  # a longer product is set as it stands, so that the time stays linear


class Binding(IntEnum):
    LOGIC = 0
    COMPARISON = 1
    SUM = 2
    PRODUCT = 3
    POWER = 4
    ATOM = 5


@dataclass(frozen=True)
class Factor:
    pieces: Pieces
    binding: Binding = Binding.ATOM
    identity: int = -1  # equal subtrees have the same
    is_number: bool = False
    is_text: bool = False
    leads_with_minus: bool = False  # of a sum, whose pieces leave that sign out
    power: int = 1

    def at_least(self, binding: int) -> Pieces:
        pieces = ["-", self.pieces] if self.leads_with_minus else self.pieces
        return pieces if self.binding >= binding else [r"\left(", pieces, r"\right)"]


@dataclass(frozen=True)
class Part:
    above: tuple[Factor, ...]
    below: tuple[Factor, ...] = ()
    is_negative: bool = False

    def negated(self) -> "Part":
        return replace(self, is_negative=not self.is_negative)

    def inverted(self) -> "Part":
        return Part(self.below, self.above, self.is_negative)

    def times(self, other: "Part") -> "Part":
        above, below = _gathered(self.above + other.above), _gathered(self.below + other.below)
        return Part(above, below, self.is_negative != other.is_negative)

    def plus(self, other: "Part") -> "Part":
        first, second = self.whole(), other.whole()
        # Only the sign before a sum needs brackets. A sum's own first sign takes the place of +.
        pieces = [
            replace(first, leads_with_minus=False).at_least(Binding.SUM),
            " - " if second.leads_with_minus else " + ",
            replace(second, leads_with_minus=False).at_least(Binding.SUM),
        ]
        return Part((Factor(pieces, Binding.SUM, leads_with_minus=first.leads_with_minus),))

    def whole(self) -> Factor:
        unsigned = _product(self.above)
        if self.below:
            numerator, denominator = unsigned.at_least(0), _product(self.below).at_least(0)
            unsigned = Factor([r"\frac{", numerator, "}{", denominator, "}"], Binding.POWER)
        if self.is_negative:
            return Factor(unsigned.at_least(Binding.PRODUCT), Binding.SUM, leads_with_minus=True)
        return unsigned

    def at_least(self, binding: int = 0) -> Pieces:
        return self.whole().at_least(binding)


def _gathered(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
    """Numbers come first, and equal factors become a power."""
    gathered: list[Factor] = []
    for factor in sorted(factors, key=lambda each: not each.is_number):
        identities = [each.identity for each in gathered]
        if factor.identity >= 0 and not factor.is_number and factor.identity in identities:
            at = identities.index(factor.identity)
            gathered[at] = replace(factor, power=factor.power + gathered[at].power)
        else:
            gathered.append(factor)
    return tuple(gathered) if len(gathered) <= _MOST_FACTORS else (_product(tuple(gathered)),)


def _product(factors: tuple[Factor, ...]) -> Factor:
    factors = tuple(each for each in factors if each.pieces != "1")
    if len(factors) <= 1 and all(each.power == 1 for each in factors):
        return factors[0] if factors else Factor("1", is_number=True)
    pieces: list[Pieces] = []
    for before, factor in zip((None, *factors), factors, strict=False):
        if before:
            is_unclear = factor.is_number or (before.is_text and factor.is_text)
            pieces.append(
                r" \cdot " if is_unclear else r" \, " if factor.is_text or before.is_text else " "
            )
        if factor.power == 1:
            pieces.append(factor.at_least(Binding.PRODUCT))
        else:
            pieces += (factor.at_least(Binding.ATOM), f"^{{{factor.power}}}")
    return Factor(
        pieces,
        Binding.PRODUCT if len(factors) > 1 else Binding.POWER,
        is_number=factors[0].is_number,
    )
