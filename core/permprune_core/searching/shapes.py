"""The curves that the search screens, each on a coarse grid of its own parameters `p` and `q`.

A grid follows from the values of the argument `u`, so neither their unit nor their zero matters.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from permprune_core.trees.arrays import Floats

Grid = tuple[Floats, ...]  # the values of `p` and of any `q`, which broadcast against each other
_FINE, _COARSE = 1.6, 2.5  # the ratio of neighbouring lengths, for one parameter and for two
_LONGEST, _SHORTEST = 4, 1e-6  # lengths, as shares of the range
_POWERS = np.array([-4, -3, -2.2, -1.5, -1.1, -0.7, -0.35, 0.2, 0.35, 0.55, 0.75, 1.4, 2.2, 3, 4.5])
_STEEPNESSES = np.array([0.35, 0.6, 1.4, 2.2, 3.5, 6])
_RISES = np.array([-20, -8, -3, -1, 1, 3, 8, 20])  # of an exponent, over the range
_PHASES = np.arange(0.5, 6) * np.pi / 6  # a factor's sign gives the other half turn
SLOW_CYCLES = np.arange(0.25, 6, 0.25)  # over the range; faster ones come from the periodogram


@dataclass(frozen=True)
class Span:
    """The values that an argument takes."""

    values: Floats  # distinct, and in order

    @property
    def low(self) -> float:
        return float(self.values[0])

    @property
    def high(self) -> float:
        return float(self.values[-1])

    @property
    def range(self) -> float:
        return self.high - self.low

    def lengths(self, ratio: float) -> Floats:
        """Returns distances, from that within which the first few values lie to some ranges."""
        least = self.values[len(self.values) // 16 + 1] - self.low
        least = np.clip(least / 2, _SHORTEST * self.range, self.range / 16)
        return _steps(least, _LONGEST * self.range, ratio)

    def sizes(self, ratio: float) -> Floats:
        """Returns magnitudes such as the values have, and somewhat beyond."""
        greatest = max(self.high, -self.low)
        least = max(np.abs(self.values[self.values != 0]).min(), _SHORTEST * greatest)
        return _steps(least / 2, _LONGEST * greatest, ratio)

    def windows(self, finest: int) -> tuple[Floats, Floats]:
        """Returns the middles and half widths of overlapping windows, down to 1 / `finest`."""
        counts = 2 ** np.arange(finest.bit_length())
        middles = np.concatenate([np.linspace(0, 1, 2 * count + 1) for count in counts])
        halves = np.repeat(0.5 / counts, 2 * counts + 1)
        firsts, lasts = np.fmax(middles - halves, 0), np.fmin(middles + halves, 1)
        widths = (self._quantiles(lasts) - self._quantiles(firsts)) * halves / (lasts - firsts)
        return self._quantiles(middles), widths

    def _quantiles(self, shares: Floats) -> Floats:
        return np.interp(shares, np.linspace(0, 1, len(self.values)), self.values)

    @cached_property
    def of_logs(self) -> "Span":
        return Span(np.log(self.values[self.values > 0]))

    def frequencies(self, cycles: Floats) -> Floats:
        return 2 * np.pi * cycles / self.range


def _steps(first: float, last: float, ratio: float) -> Floats:
    return np.asarray(first * ratio ** np.arange(1 + np.log(last / first) / np.log(ratio)))


def _signed(values: Floats) -> Floats:
    return np.stack([-values, values])


def _poles(u: Span, ratio: float) -> Floats:
    """Returns each `p` for which `u + p` is 0 just outside the range."""
    return np.append(u.lengths(ratio) - u.low, -_steps(u.range / 64, u.range, ratio) - u.high)


def _exponentials_of_poles(u: Span) -> Grid:
    p = _steps(u.range / 16, _LONGEST * u.range, _COARSE)[:, None] - u.low
    return p, _RISES / (1 / (u.high + p) - 1 / (u.low + p))


def _stretches(u: Span, powers: Floats, sign: int) -> Grid:
    """Returns each `p` and `q` for which `p * u^q` is 1, or -1, at a likely size."""
    return sign * u.sizes(_FINE)[:, None] ** -powers, powers


def _steps_at(u: Span, finest: int, steepness: float) -> Grid:
    middles, widths = u.windows(finest)
    return middles, _signed(steepness / widths)


def _peaks_at(u: Span, finest: int, factor: float, power: int) -> Grid:
    middles, widths = u.windows(finest)
    return middles, factor * widths**power


def _peaks_of_logs(u: Span) -> Grid:
    middles, factors = _peaks_at(u.of_logs, 8, -0.7, -2)
    return np.exp(-middles), factors


class Shape(NamedTuple):
    text: str
    grid: Callable[[Span], Grid] = lambda u: ()
    needs_no_sign: bool = False  # whether it is only for arguments that are never negative


SHAPES = (
    Shape("u"),
    Shape("square(u)"),
    Shape("1 / u", needs_no_sign=True),
    Shape("log(u)", needs_no_sign=True),
    Shape("u ^ p", lambda u: (_POWERS,), True),
    Shape("exp(p * u)", lambda u: (_signed(1 / u.lengths(_FINE)),)),
    Shape("1 / (u + p)", lambda u: (_poles(u, _FINE),)),
    Shape("1 / square(u + p)", lambda u: (_poles(u, _FINE),)),
    Shape("log(u + p)", lambda u: (u.lengths(_FINE) - u.low,)),
    Shape("square(u - p)", lambda u: (u.windows(4)[0],)),
    Shape("(u + p) ^ q", lambda u: (u.lengths(_COARSE)[:, None] - u.low, _POWERS)),
    Shape("(p - u) ^ q", lambda u: (u.high + _steps(1 / 256, 1, 4)[:, None] * u.range, _POWERS)),
    Shape("exp(q / (u + p))", _exponentials_of_poles),
    # These have a place and a width.
    Shape("1 / (1 + exp(q * (u - p)))", lambda u: _steps_at(u, 16, 2)),
    Shape("exp(-1 * exp(q * (u - p)))", lambda u: _steps_at(u, 8, 1.5)),
    Shape("square(1 - exp(q * (u - p)))", lambda u: _steps_at(u, 8, 0.5)),
    Shape("exp(q * square(u - p))", lambda u: _peaks_at(u, 32, -0.7, -2)),
    Shape("1 / (square(u - p) + q)", lambda u: _peaks_at(u, 32, 1, 2)),
    # These start from the argument's own zero.
    Shape("u / (u + p)", lambda u: (u.sizes(_FINE),), True),
    Shape("1 - exp(p * u)", lambda u: (_signed(1 / u.sizes(_FINE)),)),
    Shape("tanh(p * u)", lambda u: (1 / u.sizes(_FINE),)),
    Shape("exp(p * square(u))", lambda u: (-(u.sizes(_FINE) ** -2),)),
    Shape("1 / (square(u) + p)", lambda u: (u.sizes(_FINE) ** 2,)),
    Shape("1 / sqrt(square(u) + p)", lambda u: (u.sizes(_FINE) ** 2,)),
    Shape("exp(p / u)", lambda u: (_signed(_steps(0.3, 60, _FINE) * u.low),), True),
    Shape("1 / (exp(p * u) - 1)", lambda u: (1 / u.sizes(_FINE),), True),
    Shape("1 / (exp(p / u) - 1)", lambda u: (u.sizes(_FINE),), True),
    Shape("exp(p * u ^ q)", lambda u: _stretches(u, _STEEPNESSES, -1), True),
    Shape("1 - exp(p * u ^ q)", lambda u: _stretches(u, _STEEPNESSES, -1), True),
    Shape("1 / (1 + p * u ^ q)", lambda u: _stretches(u, _signed(_STEEPNESSES).ravel(), 1), True),
    Shape("exp(q * square(log(p * u)))", _peaks_of_logs, True),
)
# At the start, each of these is screened in a sum and in a product with every shape.
PARTNERS = (
    *SHAPES[:4],
    Shape("exp(p * u)", lambda u: (-1 / u.lengths(_FINE),)),
    Shape("u / (u + p)", lambda u: (u.sizes(_COARSE),), True),
)

# A formula `a` with a peak of the height `c`, which the rows show by themselves.
NARROW_PEAKS = ("a + c / exp(q * square(u - p))", "a + c / (1 + q * square(u - p))")


def waves(cycles: Floats) -> Sequence[Shape]:
    """Returns the sines and cosines that make so many cycles over the range."""
    return (
        Shape("sin(p * u)", lambda u: (u.frequencies(cycles),)),
        Shape("cos(p * u)", lambda u: (u.frequencies(cycles),)),
        Shape("sin(p * u + q)", lambda u: (u.frequencies(cycles)[:, None], _PHASES)),
    )
