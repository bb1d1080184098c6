"""Endless decimals that have a short name, such as 2/3, 4 pi and 1/sqrt(2 pi)."""

import math
from bisect import bisect
from functools import cache
from itertools import product
from typing import NamedTuple


class Fraction(NamedTuple):
    """`numerator / denominator * pi^power`. With a power of a half, all of it is under the root."""

    value: float
    numerator: int
    denominator: int
    power: float


@cache
def _all() -> list[Fraction]:
    found = [
        Fraction(n / d, n, d, 0) for n, d in product(range(1, 6), (3, 6, 8)) if math.gcd(n, d) == 1
    ]
    for n, d in product((1, 2, 3, 4, 8), repeat=2):
        if math.gcd(n, d) == 1:
            found += [Fraction(n * math.pi / d, n, d, 1), Fraction(n / (d * math.pi), n, d, -1)]
    for n, d in ((1, 1), (2, 1), (4, 1), (1, 2), (1, 4)):
        found += [Fraction(n / d * math.pi**power, n, d, power) for power in (2, -2)]
    for n, d in ((1, 1), (2, 1), (1, 2)):
        found += [Fraction(math.sqrt(n / d * math.pi**sign), n, d, sign / 2) for sign in (1, -1)]
    return sorted(found)


def fractions_near(value: float, share: float) -> list[Fraction]:
    """Returns the fractions that lie within that share of a positive value."""
    return _all()[bisect(_all(), (value * (1 - share),)) : bisect(_all(), (value * (1 + share),))]
