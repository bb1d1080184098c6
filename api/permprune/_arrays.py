"""Request fields that hold NumPy arrays: checked in one pass, not as a model per number."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from permprune_core.arrays import Floats
from permprune_core.formats.errors import quoted


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_number(cell: Any) -> bool:
    try:
        return cell is None or (not _is_sequence(cell) and float(cell) is not None)
    except (TypeError, ValueError, OverflowError):
        return False


def _as_floats(value: Any, dimensions: int) -> Floats | None:
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biufOU":
        raise ValueError(f"expected real numbers, not {value.dtype}")
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return array if array.ndim == dimensions else None


def _first_non_number(cells: Sequence[Any]) -> str | None:
    for position, cell in enumerate(cells):
        if not _is_number(cell):
            return f"position {position} holds {quoted(cell)}, which is not a number"
    return None


def _vector(value: Any) -> Floats:
    if not _is_sequence(value):
        raise ValueError("expected a list of numbers")
    array = _as_floats(value, 1)
    if array is None:
        raise ValueError(_first_non_number(value) or "expected a list of numbers")
    if not array.size:
        raise ValueError("is empty")
    if len(bad := np.flatnonzero(~np.isfinite(array))):
        raise ValueError(f"position {bad[0]} is missing or not finite")
    return array


def _matrix(value: Any) -> Floats:
    if not _is_sequence(value):
        raise ValueError("expected a list of rows")
    if not len(value):
        raise ValueError("has no rows")
    array = _as_floats(value, 2)
    if array is not None:
        if not array.size:
            raise ValueError("its rows are empty")
        return array
    for number, row in enumerate(value):
        if not _is_sequence(row):
            raise ValueError(f"row {number} is not a list; one column is written [[1], [2], ...]")
        if len(row) != len(value[0]):
            raise ValueError(f"row {number} has {len(row)} values, but row 0 has {len(value[0])}")
        if problem := _first_non_number(row):
            raise ValueError(f"in row {number}, {problem}")
    raise ValueError("expected a list of rows of numbers")


def _listed(array: Floats) -> list[Any]:
    """Strict JSON has no NaN and no infinity."""
    cells: Any = array
    if not np.isfinite(array).all():
        cells = array.astype(object)
        cells[np.isnan(array)] = None
        cells[array == math.inf], cells[array == -math.inf] = "inf", "-inf"
    listed: list[Any] = cells.tolist()
    return listed


def _list_schema(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "minItems": 1, "items": items}


_CELL = {"anyOf": [{"type": "number"}, {"type": "null"}, {"enum": ["inf", "-inf"]}]}

FiniteVector = Annotated[
    Floats,
    PlainValidator(_vector),
    PlainSerializer(_listed),
    WithJsonSchema(_list_schema({"type": "number"})),
]
Matrix = Annotated[
    Floats,
    PlainValidator(_matrix),
    PlainSerializer(_listed),
    WithJsonSchema(_list_schema(_list_schema(_CELL))),
]
