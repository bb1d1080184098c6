"""The rows of a request."""

import base64
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import Cells, canonical, plain_label
from permprune_core.trees.options import Loss
from permprune_core.trees.table import TARGET, Table

_TYPES = {"float64": "<f8", "float32": "<f4"}
_CELLS_WORTH_BINARY = 256
_MOST_FIELDS = 100
_BY_ROW = ("X", "y", "sample_weight", "groups", "sigma")
_Item = TypeVar("_Item")
Listed = Annotated[list[_Item], Field(fail_fast=True)]  # one error, not one per item


def schema(dimensions: int) -> dict[str, Any]:
    lengths = {"type": "integer", "minimum": 1}
    return {
        "type": "object",
        "description": "Little-endian numbers, row after row. NaN is a missing value.",
        "properties": {
            "dtype": {"type": "string", "enum": list(_TYPES)},
            "shape": {
                "type": "array",
                "items": lengths,
                "minItems": dimensions,
                "maxItems": dimensions,
            },
            "base64": {"type": "string", "contentEncoding": "base64"},
        },
        "required": ["dtype", "shape", "base64"],
        "additionalProperties": False,
    }


def encode(array: Floats) -> dict[str, Any]:
    text = base64.b64encode(array.astype("<f8", copy=False).tobytes()).decode()
    return {"dtype": "float64", "shape": array.shape, "base64": text}


def decode(form: dict[str, Any], dimensions: int) -> Floats:
    if form.keys() != {"dtype", "shape", "base64"}:
        raise ValueError("expected a list, or an object with `dtype`, `shape` and `base64`")
    name, shape = form["dtype"], form["shape"]
    if not isinstance(name, str) or name not in _TYPES:
        raise ValueError(f"`dtype` is {' or '.join(_TYPES)}")
    if not (
        isinstance(shape, list)
        and len(shape) == dimensions
        and all(type(length) is int and 0 < length < 2**63 for length in shape)
    ):
        raise ValueError(f"`shape` is a list of {dimensions} positive whole numbers")
    try:
        content = base64.b64decode(form["base64"], validate=True)
    except (TypeError, ValueError):
        raise ValueError("`base64` is not base64 text") from None
    if len(content) != (needed := math.prod(shape) * np.dtype(_TYPES[name]).itemsize):
        raise ValueError(f"`base64` holds {len(content)} bytes, but `shape` needs {needed}")
    with np.errstate(invalid="ignore"):  # any bits may come, a signalling NaN among them
        return np.frombuffer(content, _TYPES[name]).astype(np.float64).reshape(shape)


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
        return decode(value, dimensions)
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
    return encode(array) if binary else _listed(array)


def _schema(dimensions: int, *cell_types: str) -> WithJsonSchema:
    listed: dict[str, Any] = {"anyOf": [{"type": name} for name in cell_types]}
    for _ in range(dimensions):
        listed = {"type": "array", "minItems": 1, "items": listed}
    return WithJsonSchema({"anyOf": [listed, schema(dimensions)]})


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


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        ser_json_inf_nan="strings",
    )

    @model_validator(mode="before")
    @classmethod
    def _check_field_count(cls, fields: Any) -> Any:
        # Otherwise each unknown field would cost an error of its own.
        if isinstance(fields, dict) and len(fields) > _MOST_FIELDS:
            raise ValueError(f"has {len(fields)} fields, most of them unknown")
        return fields


def refuse(field: str, problem: str) -> NoReturn:
    """Fail a check that spans fields, and still name the one at fault."""
    kind = PydanticCustomError("value_error", "{problem}", {"problem": problem})
    raise ValidationError.from_exception_data(
        "request", [{"type": kind, "loc": tuple(field.split(".")), "input": None}]
    )


_is_string = np.vectorize(lambda cell: isinstance(cell, str), otypes=[bool])
_is_text = np.vectorize(lambda cell: as_number(cell) is None, otypes=[bool])


def group_labels(groups: NDArray[Any] | None) -> NDArray[Any] | None:
    """So that a stray space makes no new group."""
    if groups is None or groups.dtype != object:
        return groups
    known = {label: canonical(label) for label in set(groups.tolist())}
    return np.array([known[label] for label in groups.tolist()], dtype=object)


class Data(Strict):
    columns: Listed[str] | None = Field(None, description="A name for each column of `X`.")
    X: Features = Field(
        description="One list per row. `null` is a missing value. Categories may be strings."
    )
    y: Targets | None = Field(
        None, description="The target of each row. A decision tree's classes may be strings."
    )
    sample_weight: FiniteVector | None = Field(
        None, description="Scales each row's loss, and its part in a constant's mean."
    )
    groups: Targets | None = Field(
        None,
        description="A label for each row. Rows that share one, such as a day's or a patient's, "
        "are not taken for independent.",
    )
    sigma: FiniteVector | None = Field(
        None,
        description="Each target's standard error. It sets the weights, and makes the constants' "
        "errors absolute.",
    )

    @model_validator(mode="after")
    def _check_sigma(self) -> Self:
        if self.sigma is not None and self.sample_weight is not None:
            refuse("sigma", "sets the weights, so leave out `sample_weight`")
        for row in () if self.sigma is None else np.flatnonzero(self.sigma <= 0)[:1]:
            refuse("sigma", f"position {row} is not above 0, as a standard error must be")
        return self

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        rows, width = self.X.shape
        for field in _BY_ROW:
            if (vector := getattr(self, field)) is not None and len(vector) != rows:
                refuse(field, f"has {len(vector)} values, but X has {rows} rows")
        weight = self.sample_weight
        if weight is not None and ((weight < 0).any() or not weight.any()):
            refuse("sample_weight", "weights must not be negative, nor all zero")
        if self.columns is not None:
            if len(self.columns) != width:
                refuse("columns", f"has {len(self.columns)} names, but X has {width} columns")
            [(name, uses)] = Counter(name.strip() for name in self.columns).most_common(1)
            if uses > 1:
                refuse("columns", f"the name {quoted(name)} is a duplicate")
        return self

    def table(self, like: "Data | None" = None, loss: Loss | None = None) -> Table:
        """With `like`, named columns are put in that data's order. The loss weighs error bars."""
        X, names = self.X, self.columns
        if like is not None and like.columns and names:
            positions = {name: position for position, name in enumerate(names)}
            X, names = X[:, [positions[name] for name in like.columns]], like.columns
        text: dict[int, Cells] = {}
        numerals: dict[int, Cells] = {}
        if X.dtype == object:
            is_text = _is_text(X)
            for column in np.flatnonzero(_is_string(X).any(axis=0)).tolist():
                cells = np.where(X[:, column] != X[:, column], np.array(None), X[:, column])
                (text if is_text[:, column].any() else numerals)[column] = cells
            X = np.where(is_text, np.nan, X).astype(np.float64)
        y, labels = self.y, None
        if y is not None and y.dtype == object:
            if _is_text(y).any():
                y, labels = None, y
            else:
                y, numerals[TARGET] = y.astype(np.float64), y
        table = Table(
            X, y, self.sample_weight, tuple(names) if names else None, text, labels, numerals
        )
        table = replace(table, groups=group_labels(self.groups), sigma=self.sigma)
        return table.weighted_by_sigma(loss or "squared")

    def refuse_text(self, field: str) -> None:
        """For expressions, which read only numbers. A named column of text may go unused."""
        if self.y is not None and self.y.dtype == object and _is_text(self.y).any():
            row = int(_is_text(self.y).argmax())
            refuse(
                f"{field}.y", f"position {row} holds {quoted(self.y[row])}, which is not a number"
            )
        if self.X.dtype == object:
            stray = _is_text(self.X)
            if self.columns:
                stray[:, (stray | (self.X != self.X)).all(axis=0)] = False
            for row, column in np.argwhere(stray)[:1]:
                problem = f"position {column} holds {quoted(self.X[row, column])}"
                refuse(f"{field}.X", f"in row {row}, {problem}, which is not a number")

    def refuse_mixed_signs(self, field: str) -> None:
        y = self.table().y
        for row in () if y is None else np.flatnonzero(y * np.sign(np.sign(y).sum() or 1) <= 0)[:1]:
            assert self.y is not None
            problem = "the relative loss needs targets that are all positive or all negative"
            refuse(f"{field}.y", f"position {row} holds {self.y[row]}, but {problem}")

    def refuse_gaps(self, field: str) -> None:
        """For a search, which may read any column that holds numbers."""
        is_gap = ~np.isfinite(self.table().X)
        for row, column in np.argwhere(is_gap & ~is_gap.all(axis=0))[:1]:
            name = quoted(self.columns[column]) if self.columns else f"position {column}"
            problem = f"in row {row}, {name} is missing or infinite"
            refuse(f"{field}.X", f"{problem}. Without `trees`, leave out such rows, or that column")

    def taken(self, rows: Ints) -> Self:
        fields = {name: getattr(self, name) for name in _BY_ROW}
        return self.model_copy(update={k: v[rows] for k, v in fields.items() if v is not None})


class LabelledData(Data):
    y: Targets = Field(
        description="The target of each row. A decision tree's classes may be strings."
    )
