"""Classes and categories. Files and JSON blur 1, 1.0, "1" and true, but "007" is not 7."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from permprune_core.trees.arrays import Floats
from permprune_core.trees.times import seconds_of

Label = str | float | bool
Key = str | float
Cells = NDArray[np.object_]  # labels, with None for a missing one

_TRUTH_VALUES = {"false": 0.0, "true": 1.0}


def plain_label(label: str | float) -> Label:
    if isinstance(label, str):
        return label.strip()
    return int(label) if float(label).is_integer() and abs(label) < 2**53 else label


def by_value(label: Label) -> Key:
    """Returns the number that a label spells in any way, or else its text."""
    if not isinstance(label, str):
        return float(label)
    text = label.strip()
    try:
        number = float(_TRUTH_VALUES.get(text.lower(), text))
    except ValueError:
        return text
    return number if math.isfinite(number) and "_" not in text else text


def canonical(label: Label) -> Key:
    """Returns a label's key. Text counts as a number only if a program would print it so."""
    value = by_value(label)
    if not isinstance(label, str) or isinstance(value, str):
        return value
    text = label.strip()
    is_usual = text in (repr(value), str(plain_label(value))) or text.lower() in _TRUTH_VALUES
    return value if is_usual else text


def number_for(label: Label) -> float:
    """Returns the number by which a formula knows a label, in whatever table that stands.

    That is its value, the seconds of a time, or else a digest, which lies far from any usual value.
    """
    if not isinstance(value := by_value(label), str):
        return value
    if (seconds := seconds_of(value)) is not None:
        return seconds
    digest = hashlib.sha256(value.encode(errors="surrogatepass")).digest()
    return -float(2**52 + int.from_bytes(digest[:6]))


def numbers_for(cells: Cells) -> Floats:
    """Returns each cell's `number_for`, or NaN if it is missing or blank."""
    listed = cells.tolist()
    known = {cell: number_for(cell) for cell in set(listed) - {None} if plain_label(cell) != ""}
    return np.array([known.get(cell, np.nan) for cell in listed])


def codes_of(cells: Cells | Floats, codes: Mapping[Key, int], unknown: float) -> Floats:
    """Returns each cell's code, by its spelling or else by its value."""
    by_values: dict[Key, float] = {}
    for key, code in codes.items():
        by_values[by_value(key)] = unknown if by_value(key) in by_values else code
    listed = cells.tolist()
    known = {
        cell: codes.get(canonical(cell), by_values.get(by_value(cell), unknown))
        for cell in set(listed)
        if cell is not None
    }
    return np.array([known.get(cell, unknown) for cell in listed], dtype=np.float64)


def as_classes(labels: Sequence[Any], classes: Sequence[Label]) -> list[Any]:
    """Returns each label as the class that it stands for, if it is one."""
    keys = {canonical(label): code for code, label in enumerate(classes)}
    codes = codes_of(np.array(labels, dtype=object), keys, -1).astype(int).tolist()
    return [label if code < 0 else classes[code] for label, code in zip(labels, codes, strict=True)]


def in_order(label: Label) -> tuple[bool, Key, str]:
    """Returns a key that sorts numbers by value, and words after them."""
    value = by_value(label)
    return isinstance(value, str), value, str(label)
