"""Numbers for people to read and to compare."""

import math
from collections.abc import Callable, Iterable

_FIXED = (1e-4, 1e7)  # magnitudes that read well without an exponent
_WIDEST_RATIO = 1e4  # in one column of those


def plain_number(value: float | None) -> str:
    return one_format([value])(value)


def short_constant(value: float) -> str:
    """Writes four digits, or from 1000 up two decimals, as 20000.5 and 20000 may be far apart."""
    return f"{round(value, 2):.15g}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def one_format(values: Iterable[float | None]) -> Callable[[float | None], str]:
    """Returns a column's format: the same decimals throughout, or an exponent on every number."""
    sizes = [abs(value) for value in values if value] or [1.0]
    low, high = min(sizes), max(sizes)
    is_fixed = _FIXED[0] <= low and high < min(_FIXED[1], _WIDEST_RATIO * low)
    digits = 4 if high < 10 * low else 3
    form = f",.{max(digits - 1 - math.floor(math.log10(low)), 0)}f" if is_fixed else ".2e"
    return lambda value: "not finite" if value is None else format(value, form)


def rise(before: float | None, after: float | None) -> float:
    """Returns the rise as a share of `before`. None is a loss that is not finite."""
    if before is None or after is None:
        return 0.0 if before == after else math.inf if after is None else -1.0
    return (after - before) / before if before else math.inf if after else 0.0


def as_change(share: float) -> str:
    if math.isinf(share):
        return "+∞"
    text = f"{share:+,.0%}" if abs(share) >= 0.095 else f"{share:+.1%}"
    return "±0%" if text[1:] == "0.0%" else text.replace("-", "\N{MINUS SIGN}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
