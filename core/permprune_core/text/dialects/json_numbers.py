"""Numbers and labels inside trees that arrive as JSON objects."""

import math
import sys

from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.labels import Label, canonical

# Strict JSON has no such numbers.
_NOT_FINITE = ("inf", "-inf", "nan", "Infinity", "-Infinity", "NaN")


def read_number(value: object) -> float:
    if isinstance(value, float) or (isinstance(value, str) and value in _NOT_FINITE):
        return float(value)
    if type(value) is int and abs(value) <= sys.float_info.max:
        return float(value)
    raise TreeError("syntax", f"expected a number, but found {quoted(value)}.")


def read_finite(value: object, least: float = -math.inf) -> float:
    number = read_number(value)
    if not math.isfinite(number) or number < least:
        wanted = "finite" if least < 0 else "finite and not negative"
        raise TreeError("syntax", f"{quoted(value)} must be {wanted}.")
    return number


def read_labels(values: object, field: str) -> list[Label]:
    if not isinstance(values, list) or not values:
        raise TreeError("syntax", f"`{field}` is a list of strings or numbers.")
    for value in values:
        if not isinstance(value, str | bool):
            read_finite(value)
    if len(set(map(canonical, values))) < len(values):
        raise TreeError("ambiguous_name", f"`{field}` lists the same value twice.")
    return values


def stored(value: float) -> float | str:
    return value if math.isfinite(value) else repr(value)
