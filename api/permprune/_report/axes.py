"""Axes place values as percentages, so that a chart can stretch while its text keeps its size.

Matplotlib takes at least 40 ms for a figure, and a report may hold several hundred.
"""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from permprune._plots import Scale
from permprune_core.trees.arrays import Floats

_TICKS, _LONGEST_LABEL = 5, 9
_CHARACTERS_ACROSS = 30  # that fit under a chart on a phone


class Tick(NamedTuple):
    place: float
    label: str


class Axis:
    """An axis with its ticks. Where labels would be long, its title says what to add to them."""

    def __init__(self, scale: Scale, is_across: bool = False, whole: bool = False) -> None:
        self._is_log, self._is_across, self.title = scale.is_log, is_across, scale.title
        self._low, high = self._spaced(np.array([scale.low, scale.high])).tolist()
        self._span = high - self._low
        for most in range(_TICKS, 1, -1):
            self.ticks, offset = self._powers(most) if scale.is_log else self._ticks(most, whole)
            width = sum(len(tick.label) + 2 for tick in self.ticks)
            if not is_across or width <= _CHARACTERS_ACROSS:
                break
        if offset:
            self.title += f" (add {offset} to each tick)"

    @property
    def label_width(self) -> int:
        return max((len(tick.label) for tick in self.ticks), default=1)

    @np.errstate(all="ignore")
    def places(self, values: Floats) -> Floats:
        """Returns percentages from the left, or from the top."""
        shares = (self._spaced(values) - self._low) / self._span
        return np.round(100 * (shares if self._is_across else 1 - shares), 1)

    def _spaced(self, values: Floats) -> Floats:
        return np.log10(np.maximum(values, 0)) if self._is_log else values

    def _powers(self, most: int) -> tuple[list[Tick], str]:
        powers = range(math.ceil(self._low), math.floor(self._low + self._span) + 1)
        powers = powers[:: -(-len(powers) // most) or 1]
        places = self.places(10.0 ** np.array(powers)).tolist()
        return list(map(Tick, places, (_labels([1], power)[0] for power in powers))), ""

    def _ticks(self, most: int, whole: bool) -> tuple[list[Tick], str]:
        rough = max(self._span / most, whole)
        exponent = math.floor(math.log10(rough))
        factor = next(each for each in (1, 2, 5, 10) if each * 10.0**exponent >= rough)
        step = factor * 10.0**exponent
        counts = range(math.ceil(self._low / step), math.floor((self._low + self._span) / step) + 1)
        places = self.places(np.array([count * step for count in counts])).tolist()
        # Whole numbers times a power of ten, so that no label has a stray last digit.
        digits, offset = [count * factor for count in counts], ""
        if max(map(len, _labels(digits, exponent)), default=0) > _LONGEST_LABEL:
            [offset], digits = _labels(digits[:1], exponent), [each - digits[0] for each in digits]
        return list(map(Tick, places, _labels(digits, exponent))), offset


def _labels(digits: list[int], exponent: int) -> list[str]:
    values = [Decimal(each).scaleb(exponent).normalize() for each in digits]
    fixed, scientific = ([f"{value:{form}}" if value else "0" for value in values] for form in "fe")
    longest = max(map(len, fixed), default=0)
    return fixed if longest <= max(7, *map(len, scientific), 0) else scientific
