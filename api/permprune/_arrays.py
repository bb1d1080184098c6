"""Request fields that hold NumPy arrays: checked in one pass, not as a model per number."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, WithJsonSchema

from permprune import _binary
from permprune_core.arrays import Floats
from permprune_core.errors import quoted

_CELLS_WORTH_BINARY = 256


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _cell(cell: Any, text: bool) -> float | str:
    try:
        if not _is_sequence(cell):
            return math.nan if cell is None else float(cell)
    except (TypeError, ValueError, OverflowError):
        if text and isinstance(cell, str):
            return str(cell)
    raise ValueError(f"holds {quoted(cell)}, which is not a number")


def _cells(row: Sequence[Any], text: bool, place: str = "") -> list[float | str]:
    cells = []
    for position, cell in enumerate(row):
        try:
            cells.append(_cell(cell, text))
        except ValueError as problem:
            raise ValueError(f"{place}position {position} {problem}") from None
    return cells


def _all_numbers(value: Any, dimensions: int) -> Floats | None:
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
    return array if array.ndim == dimensions else None


def _vector(value: Any, text: bool) -> NDArray[Any]:
    array: NDArray[Any] | None = _all_numbers(value, 1)
    if array is None:
        array = np.array(_cells(value, text), dtype=object)
    if len(bad := np.flatnonzero((array != array) | (array == math.inf) | (array == -math.inf))):
        raise ValueError(f"position {bad[0]} is missing or not finite")
    return array


def _matrix(value: Any, text: bool) -> NDArray[Any]:
    array = _all_numbers(value, 2)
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
    return np.array(rows, dtype=object)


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
