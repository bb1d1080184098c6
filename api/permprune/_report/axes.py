"""Axes place values as percentages, so that a chart can stretch while its text keeps its size."""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from permprune_core.trees.arrays import Floats

_TICKS, _LONGEST_LABEL = 5, 9
_CHARACTERS_ACROSS = 30  # that fit under a chart on a phone
_LARGEST = 1e307

Place = tuple[float, float]


class Tick(NamedTuple):
    place: float
    label: str


class Axis:
    """An axis with its ticks. Where labels would be long, its title says what to add to them."""

    def __init__(
        self, values: Floats, title: str, is_across: bool = False, whole: bool = False
    ) -> None:
        finite = values[np.abs(values) < _LARGEST]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
        is_flat = high - low <= max(1e-13 * abs(low), 1e-300)
        margin = (0.1 * abs(low) if abs(low) > 1e-290 else 0.25) if is_flat else 0.05 * (high - low)
        self._low, self._span, self._is_across = low - margin, high - low + 2 * margin, is_across
        self.title = title
        for most in range(_TICKS, 1, -1):
            self.ticks, offset = self._ticks(most, whole)
            width = sum(len(tick.label) + 2 for tick in self.ticks)
            if not is_across or width <= _CHARACTERS_ACROSS:
                break
        if offset:
            self.title = f"{title} (add {offset} to each tick)"

    @property
    def label_width(self) -> int:
        return max((len(tick.label) for tick in self.ticks), default=1)

    @np.errstate(all="ignore")
    def places(self, values: Floats) -> Floats:
        """Returns percentages from the left, or from the top."""
        shares = (values - self._low) / self._span
        return np.round(100 * (shares if self._is_across else 1 - shares), 1)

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


class LogAxis(Axis):
    """An upward axis for positive values that differ by a factor of ten or more."""

    def __init__(self, values: Floats, title: str) -> None:
        super().__init__(np.log10(values), f"{title} (logarithmic)", whole=True)

    @np.errstate(all="ignore")
    def places(self, values: Floats) -> Floats:
        return super().places(np.log10(np.maximum(values, 0)))

    def _ticks(self, most: int, whole: bool) -> tuple[list[Tick], str]:
        powers = range(math.ceil(self._low), math.floor(self._low + self._span) + 1)
        powers = powers[:: -(-len(powers) // most)]
        places = self.places(10.0 ** np.array(powers)).tolist()
        return list(map(Tick, places, (_labels([1], power)[0] for power in powers))), ""


def places_of(across: Axis, x: Floats, up: Axis, y: Floats) -> list[Place]:
    return list(zip(across.places(x).tolist(), up.places(y).tolist(), strict=True))
