"""A request's rows: their form on the wire, their checks, and the `Table` that they stand for.

An array is checked in one pass, and not as a model for each number. One of numbers may also come in
a binary form, which is shorter than JSON's and far quicker to read.
"""

import base64
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, time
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

from permprune_core.text.dates import read_times
from permprune_core.trees.arrays import Floats
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import Cells, canonical, numbers_for, plain_label
from permprune_core.trees.losses import LOSSES, Loss
from permprune_core.trees.table import TARGET, Table
from permprune_core.trees.times import Times

_BINARY_TYPES = {"float64": "<f8", "float32": "<f4"}
_CELLS_WORTH_BINARY = 256
_MOST_FIELDS = 100
_Item = TypeVar("_Item")
Listed = Annotated[list[_Item], Field(fail_fast=True)]  # one error, not one per item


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
    """Fails a check that spans fields, and still names the one at fault."""
    kind = PydanticCustomError("value_error", "{problem}", {"problem": problem})
    raise ValidationError.from_exception_data(
        "request", [{"type": kind, "loc": tuple(field.split(".")), "input": None}]
    )


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _as_number(cell: str | float) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


_is_string = np.vectorize(lambda cell: isinstance(cell, str), otypes=[bool])
_is_text = np.vectorize(lambda cell: _as_number(cell) is None, otypes=[bool])


def _has_text(value: Any, dimensions: int) -> bool:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return value.dtype.kind == "U"
    cells = chain.from_iterable(value) if dimensions == 2 else value
    return any(issubclass(kind, str | np.datetime64) for kind in set(map(type, cells)))


def _parse_cell(cell: Any, allows_text: bool) -> float | str | None:
    """Returns None for a bad cell. Text stays text, even `007`, unless its number prints so."""
    if allows_text and isinstance(cell, date | time | np.datetime64):
        return math.nan if cell != cell else str(cell)
    if allows_text and isinstance(cell, str):
        number = _as_number(cell)
        is_label = number is None or (math.isfinite(number) and cell != str(plain_label(number)))
        return str(cell) if is_label else number
    with suppress(TypeError, ValueError, OverflowError):
        if not _is_sequence(cell):
            return math.nan if cell is None else float(cell)
    return None


def _parse_row(row: Sequence[Any], allows_text: bool, place: str = "") -> list[Any]:
    cells = [_parse_cell(cell, allows_text) for cell in row]
    if None in cells:
        at = cells.index(None)
        raise ValueError(f"{place}position {at} holds {quoted(row[at])}, which is not a number")
    return cells


def _parse_rows(rows: Sequence[Any], allows_text: bool) -> list[list[Any]]:
    for number, row in enumerate(rows):
        if not _is_sequence(row):
            raise ValueError(f"row {number} is not a list; one column is written [[1], [2], ...]")
        if len(row) != len(rows[0]):
            raise ValueError(f"row {number} has {len(row)} values, but row 0 has {len(rows[0])}")
    return [_parse_row(row, allows_text, f"in row {number}, ") for number, row in enumerate(rows)]


def _parse_list(value: Any, dimensions: int, allows_text: bool) -> NDArray[Any]:
    """Returns an array of floats, or of objects if any cell is text."""
    if not _is_sequence(value):
        raise ValueError("expected a list of rows" if dimensions == 2 else "expected a list")
    if not len(value):
        raise ValueError("is empty")
    if isinstance(value, np.ndarray) and value.dtype.kind == "M" and allows_text:
        value = value.astype("datetime64[us]").astype(object)
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biufOU":
        raise ValueError(f"expected real numbers, not {value.dtype}")
    with suppress(TypeError, ValueError, OverflowError):  # the slow way says where the fault lies
        array = np.asarray(value, dtype=np.float64)
        if array.ndim == dimensions and not (allows_text and _has_text(value, dimensions)):
            return array
    cells = _parse_rows(value, allows_text) if dimensions == 2 else _parse_row(value, allows_text)
    return np.array(cells, dtype=object if _has_text(cells, dimensions) else np.float64)


def _parse_binary(form: dict[str, Any], dimensions: int) -> Floats:
    if form.keys() != {"dtype", "shape", "base64"}:
        raise ValueError("expected a list, or an object with `dtype`, `shape` and `base64`")
    name, shape = form["dtype"], form["shape"]
    if not isinstance(name, str) or name not in _BINARY_TYPES:
        raise ValueError(f"`dtype` is {' or '.join(_BINARY_TYPES)}")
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
    dtype = np.dtype(_BINARY_TYPES[name])
    if len(content) != (needed := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"`base64` holds {len(content)} bytes, but `shape` needs {needed}")
    with np.errstate(invalid="ignore"):  # any bits may come, a signalling NaN among them
        return np.frombuffer(content, dtype).astype(np.float64).reshape(shape)


def _serialize(array: NDArray[Any], info: SerializationInfo) -> Any:
    if info.context and array.dtype != object and array.size >= _CELLS_WORTH_BINARY:
        text = base64.b64encode(array.astype("<f8", copy=False).tobytes()).decode()
        return {"dtype": "float64", "shape": array.shape, "base64": text}
    cells = array
    if array.dtype == object or not np.isfinite(array).all():  # JSON has no NaN and no infinity
        cells = array.astype(object)
        cells[array != array] = None
        cells[array == math.inf], cells[array == -math.inf] = "inf", "-inf"
    return cells.tolist()


def _validator(
    dimensions: int, allows_text: bool = False, allows_gaps: bool = False
) -> PlainValidator:
    def parse(value: Any) -> NDArray[Any]:
        if isinstance(value, dict):
            array = _parse_binary(value, dimensions)
        else:
            array = _parse_list(value, dimensions, allows_text)
        if not array.size:
            raise ValueError("its rows are empty")
        if dimensions == 1:
            is_bad = (
                ((array != array) & (not allows_gaps)) | (array == math.inf) | (array == -math.inf)
            )
            if is_bad.any():
                raise ValueError(f"position {is_bad.argmax()} is missing or not finite")
        return array

    return PlainValidator(parse)


def _schema(dimensions: int, *cell_types: str) -> WithJsonSchema:
    listed: dict[str, Any] = {"anyOf": [{"type": name} for name in cell_types]}
    for _ in range(dimensions):
        listed = {"type": "array", "minItems": 1, "items": listed}
    length = {"type": "integer", "minimum": 1}
    shape = {"type": "array", "items": length, "minItems": dimensions, "maxItems": dimensions}
    binary = {
        "type": "object",
        "description": "Little-endian numbers, row after row. NaN is a missing value.",
        "properties": {
            "dtype": {"type": "string", "enum": list(_BINARY_TYPES)},
            "shape": shape,
            "base64": {"type": "string", "contentEncoding": "base64"},
        },
        "required": ["dtype", "shape", "base64"],
        "additionalProperties": False,
    }
    return WithJsonSchema({"anyOf": [listed, binary]})


_SERIALIZER, _LABEL = PlainSerializer(_serialize), ("string", "boolean")
FiniteVector = Annotated[Floats, _validator(1), _SERIALIZER, _schema(1, "number")]
Matrix = Annotated[Floats, _validator(2), _SERIALIZER, _schema(2, "number", "null")]
Targets = Annotated[
    NDArray[Any], _validator(1, allows_text=True), _SERIALIZER, _schema(1, "number", *_LABEL)
]
Features = Annotated[
    NDArray[Any],
    _validator(2, allows_text=True),
    _SERIALIZER,
    _schema(2, "number", "null", *_LABEL),
]
_TARGET = "The target of each row. A decision tree's classes may be strings."


class Data(Strict):
    columns: Listed[str] | None = Field(None, description="A name for each column of `X`.")
    X: Features = Field(
        description="One list per row. `null` is a missing value. Categories may be strings."
    )
    y: Targets | None = Field(None, description=_TARGET)
    # Each further field is a vector that goes by row, and `Table` has one of the same name.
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

    @model_validator(mode="before")
    @classmethod
    def _accept_table(cls, given: Any) -> Any:
        return table_fields(given) if isinstance(given, Table) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        rows, width = self.X.shape
        weight = self.sample_weight
        if self.sigma is not None and weight is not None:
            refuse("sigma", "sets the weights, so leave out `sample_weight`")
        if self.sigma is not None and (is_bad := self.sigma <= 0).any():
            problem = "is not above 0, as a standard error must be"
            refuse("sigma", f"position {is_bad.argmax()} {problem}")
        for field in ("y", *BY_ROW):
            if (vector := getattr(self, field)) is not None and len(vector) != rows:
                refuse(field, f"has {len(vector)} values, but X has {rows} rows")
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
        """Returns the rows, with any named columns in the order of `like`'s.

        The loss says how error bars become weights.
        """
        X, names = self.X, self.columns
        if like is not None and like.columns and names:
            positions = {name: position for position, name in enumerate(names)}
            X, names = X[:, [positions[name] for name in like.columns]], like.columns
        text: dict[int, Cells] = {}
        numerals: dict[int, Cells] = {}
        times: dict[int, Times] = {}
        if X.dtype == object:
            is_text = _is_text(X)
            for column in np.flatnonzero(_is_string(X).any(axis=0)).tolist():
                cells = np.where(X[:, column] != X[:, column], np.array(None), X[:, column])
                (text if is_text[:, column].any() else numerals)[column] = cells
            X = np.where(is_text, np.nan, X).astype(np.float64)
            for column, cells in text.items():
                seconds = None
                if found := read_times(cells):
                    seconds, times[column] = found
                X[:, column] = numbers_for(cells) if seconds is None else seconds
        vectors = {_IN_A_TABLE.get(name, name): getattr(self, name) for name in ("y", *BY_ROW)}
        vectors["groups"] = group_labels(self.groups)
        if self.y is not None and self.y.dtype == object:
            if _is_text(self.y).any():
                vectors["y"], vectors["labels"] = None, self.y
            else:
                vectors["y"], numerals[TARGET] = self.y.astype(np.float64), self.y
        spelt: dict[str, Any] = {"text": text, "numerals": numerals, "times": times}
        table = Table(X, names=tuple(names) if names else None, **(spelt | vectors))
        return table.weighted_by_sigma(loss or "squared")

    def refuse_text(self, field: str, has_categories: bool) -> None:
        """Fails on text that no formula can read. A named column of text may go unused."""
        if self.y is not None and self.y.dtype == object and (is_text := _is_text(self.y)).any():
            problem = f"position {is_text.argmax()} holds {quoted(self.y[is_text][0])}"
            refuse(f"{field}.y", f"{problem}, which is not a number")
        if self.X.dtype == object and not has_categories:
            stray = _is_text(self.X)
            if self.columns:
                stray[:, (stray | (self.X != self.X)).all(axis=0)] = False
            for row, column in np.argwhere(stray)[:1]:
                problem = f"position {column} holds {quoted(self.X[row, column])}"
                refuse(f"{field}.X", f"in row {row}, {problem}, which is not a number")

    def refuse_targets(self, field: str, loss: Loss) -> None:
        """Fails on the first target that the loss does not take."""
        rule = LOSSES[loss]
        y = self.table().y if rule.bad_targets else None
        if rule.bad_targets and y is not None and (is_bad := rule.bad_targets(y)).any():
            problem = f"the {loss} loss needs targets that are {rule.target_rule}"
            refuse(f"{field}.y", f"position {is_bad.argmax()} holds {y[is_bad][0]}, but {problem}")


class LabelledData(Data):
    y: Targets = Field(description=_TARGET)


class MeasuredData(LabelledData):
    """Rows that are to be fitted, of which any that lack their target are left out."""

    y: Annotated[
        NDArray[Any], _validator(1, True, True), _SERIALIZER, _schema(1, "number", "null", *_LABEL)
    ] = Field(description="The target of each row. `null` is a missing one.")
    sigma: (
        Annotated[Floats, _validator(1, False, True), _SERIALIZER, _schema(1, "number", "null")]
        | None
    ) = Field(None, description=Data.model_fields["sigma"].description)

    @model_validator(mode="after")
    def _check_gaps(self) -> Self:
        if (has_no_target := self.y != self.y).all():
            refuse("y", "has only missing values")
        if self.sigma is not None and (is_bad := np.isnan(self.sigma) & ~has_no_target).any():
            refuse("sigma", f"position {is_bad.argmax()} is missing or not finite")
        return self

    def refuse_missing_targets(self, field: str) -> None:
        for row in np.flatnonzero(self.y != self.y)[:1]:
            refuse(f"{field}.y", f"position {row} is missing or not finite")


BY_ROW = tuple(name for name in Data.model_fields if name not in ("columns", "X", "y"))
_IN_A_TABLE = {"sample_weight": "weight"}


def table_fields(table: Table) -> dict[str, Any]:
    """Returns a table as the fields of `Data`, with its text and the spelling of its numerals."""
    X: NDArray[Any] = table.X
    if spelt := {*table.text, *table.numerals} - {TARGET}:
        X = X.astype(object)
        for column in spelt:
            X[:, column] = table.cells(column)
    vectors = {name: getattr(table, _IN_A_TABLE.get(name, name)) for name in BY_ROW}
    if table.sigma is not None:  # the weights follow from it
        vectors["sample_weight"] = None
    return {"columns": table.names and list(table.names), "X": X, "y": table.target, **vectors}


def data_fields(rows: Mapping[str, Any], columns: Any = None) -> dict[str, Any]:
    """Returns a caller's arrays, lists or frames as the fields of `Data`, which they go by.

    `X` may be a `Table`, whose own vectors stand wherever no other is given.
    """
    X, names = rows["X"], frame_names(rows["X"])
    if isinstance(X, Table):
        rows = table_fields(X) | {n: v for n, v in rows.items() if v is not None and n != "X"}
        X, names = rows["X"], rows["columns"]
    vectors = {name: as_vector(rows.get(name)) for name in ("y", *BY_ROW)}
    vectors["groups"] = as_labels(vectors["groups"])
    return {"columns": names if columns is None else columns, "X": as_array(X), **vectors}


def frame_names(X: Any) -> list[str] | None:
    """Returns the names of a frame's columns. Its default labels, 0 to n, are not names."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def as_array(value: Any) -> Any:
    """Returns a frame, or a masked or sparse array, as a plain one. A list stays as it is."""
    if hasattr(value, "iloc"):  # pandas, whose nullable columns have a missing value of their own
        array = value.to_numpy()
        return np.where(value.isna(), np.array(None), array) if array.dtype == object else array
    if isinstance(value, list | tuple) and value and np.ma.isMaskedArray(value[0]):
        return list(map(as_array, value))
    if np.ma.is_masked(value):
        cells = np.asarray(value, dtype=np.float64 if value.dtype.kind in "biuf" else object)
        return np.where(np.ma.getmaskarray(value), np.nan, cells)
    if hasattr(value, "toarray"):
        return value.toarray()
    return np.asarray(value) if hasattr(value, "__array__") else value


def as_vector(value: Any) -> Any:
    array = as_array(value)
    is_column = isinstance(array, np.ndarray) and array.shape[1:] == (1,)
    return array[:, 0] if is_column else array


def as_one_column(X: Any) -> Any:
    """Returns a vector, as `curve_fit` takes its one variable, as a column with any name it has."""
    if hasattr(X, "to_frame") and getattr(X, "ndim", 0) == 1:
        return X.to_frame()
    if isinstance(X, list | tuple) and X and not hasattr(X[0], "__len__"):
        return [[cell] for cell in X]
    return np.reshape(X, (-1, 1)) if getattr(X, "ndim", 2) < 2 or isinstance(X, int | float) else X


def as_labels(groups: Any) -> Any:
    """Returns groups' labels, with dates and whole numbers too long for a float as text."""
    labels = as_vector(groups)
    if not isinstance(labels, np.ndarray | list | tuple) or getattr(labels, "ndim", 1) != 1:
        return labels
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "fU":
        return labels
    return [_as_label(each) for each in labels]


def _as_label(label: Any) -> Any:
    if label is None or label != label:
        return None
    is_short = isinstance(label, int | np.integer) and abs(int(label)) < 2**53
    return label if is_short or isinstance(label, str | float) else str(label)


def group_labels(groups: NDArray[Any] | None) -> NDArray[Any] | None:
    """Returns the labels in their canonical form, so that a stray space makes no new group."""
    if groups is None or groups.dtype != object:
        return groups
    known = {label: canonical(label) for label in set(groups.tolist())}
    return np.array([known[label] for label in groups.tolist()], dtype=object)
