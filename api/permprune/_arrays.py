"""Request fields that hold NumPy arrays: checked in one pass, not as a model per number."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, WithJsonSchema

from permprune import _binary
from permprune_core.trees.arrays import Floats
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import plain_label

_CELLS_WORTH_BINARY = 256


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _cell(cell: Any, text: bool) -> float | str:
    """Text stays text, even `007`, unless it is just how its number prints."""
    if text and isinstance(cell, str):
        number = as_number(cell)
        is_label = number is None or (math.isfinite(number) and cell != str(plain_label(number)))
        return str(cell) if is_label else float(cell)
    with suppress(TypeError, ValueError, OverflowError):
        if not _is_sequence(cell):
            return math.nan if cell is None else float(cell)
    raise ValueError(f"holds {quoted(cell)}, which is not a number")


def as_number(cell: str | float) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _array(cells: list[Any], dimensions: int) -> NDArray[Any]:
    return np.array(cells, dtype=object if _has_text(cells, dimensions) else np.float64)


def _has_text(value: Any, dimensions: int) -> bool:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return value.dtype.kind == "U"
    cells = chain.from_iterable(value) if dimensions == 2 else value
    return any(issubclass(kind, str) for kind in set(map(type, cells)))


def _cells(row: Sequence[Any], text: bool, place: str = "") -> list[float | str]:
    cells = []
    for position, cell in enumerate(row):
        try:
            cells.append(_cell(cell, text))
        except ValueError as problem:
            raise ValueError(f"{place}position {position} {problem}") from None
    return cells


def _all_numbers(value: Any, dimensions: int, text: bool) -> Floats | None:
    """The quick way, which says nothing of where a fault lies."""
    if isinstance(value, dict):
        return _binary.decode(value, dimensions)
    if not _is_sequence(value):
        raise ValueError("expected a list of rows" if dimensions == 2 else "expected a list")
    if not len(value):
        raise ValueError("is empty")
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biufOU":
        raise ValueError(f"expected real numbers, not {value.dtype}")
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if array.ndim != dimensions or (text and _has_text(value, dimensions)) else array


def _vector(value: Any, text: bool) -> NDArray[Any]:
    array: NDArray[Any] | None = _all_numbers(value, 1, text)
    if array is None:
        array = _array(_cells(value, text), 1)
    if len(bad := np.flatnonzero((array != array) | (array == math.inf) | (array == -math.inf))):
        raise ValueError(f"position {bad[0]} is missing or not finite")
    return array


def _matrix(value: Any, text: bool) -> NDArray[Any]:
    array = _all_numbers(value, 2, text)
    if array is not None:
        if not array.size:
            raise ValueError("its rows are empty")
        return array
    for number, row in enumerate(value):
        if not _is_sequence(row):
            raise ValueError(f"row {number} is not a list; one column is written [[1], [2], ...]")
        if len(row) != len(value[0]):
            raise ValueError(f"row {number} has {len(row)} values, but row 0 has {len(value[0])}")
    rows = [_cells(row, text, f"in row {number}, ") for number, row in enumerate(value)]
    return _array(rows, 2)


def _listed(array: NDArray[Any]) -> list[Any]:
    """Strict JSON has no NaN and no infinity."""
    cells = array
    if array.dtype == object or not np.isfinite(array).all():
        cells = array.astype(object)
        cells[array != array] = None
        cells[array == math.inf], cells[array == -math.inf] = "inf", "-inf"
    return cells.tolist()


def _serialized(array: NDArray[Any], info: SerializationInfo) -> Any:
    binary = info.context and array.dtype != object and array.size >= _CELLS_WORTH_BINARY
    return _binary.encode(array) if binary else _listed(array)


def _schema(dimensions: int, *cell_types: str) -> WithJsonSchema:
    listed: dict[str, Any] = {"anyOf": [{"type": name} for name in cell_types]}
    for _ in range(dimensions):
        listed = {"type": "array", "minItems": 1, "items": listed}
    return WithJsonSchema({"anyOf": [listed, _binary.schema(dimensions)]})


_SERIALIZER = PlainSerializer(_serialized)

FiniteVector = Annotated[
    Floats,
    PlainValidator(lambda value: _vector(value, text=False)),
    _SERIALIZER,
    _schema(1, "number"),
]
Matrix = Annotated[
    Floats,
    PlainValidator(lambda value: _matrix(value, text=False)),
    _SERIALIZER,
    _schema(2, "number", "null"),
]
# These two are float64, or hold objects if any cell is text.
Targets = Annotated[
    NDArray[Any],
    PlainValidator(lambda value: _vector(value, text=True)),
    _SERIALIZER,
    _schema(1, "number", "string", "boolean"),
]
Features = Annotated[
    NDArray[Any],
    PlainValidator(lambda value: _matrix(value, text=True)),
    _SERIALIZER,
    _schema(2, "number", "null", "string", "boolean"),
]
