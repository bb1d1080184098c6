"""From Python arguments (arrays, data frames, keywords) to checked requests."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from permprune._errors import Refusal, RequestError
from permprune._requests import CompareRequest, EvaluateRequest, PruneRequest, RefineRequest
from permprune_core.refining.settings import Choose, Fit
from permprune_core.text.forms import OutputFormat
from permprune_core.trees.options import Correction, Loss, Rule

Trees = Iterable[str | Mapping[str, Any]] | str | Mapping[str, Any]
_Request = TypeVar("_Request", bound=BaseModel)


class CompareOptions(TypedDict, total=False):
    margin: float
    alpha: float
    permutations: int
    correction: Correction
    seed: int


class _TreeOptions(TypedDict, total=False):
    columns: Sequence[str] | None
    sample_weight: Any
    loss: Loss | None
    symbols: Sequence[Mapping[str, Any]] | None
    classes: Sequence[Any] | None
    expected: Sequence[Any] | None
    expected_tolerance: float | None
    outputs: Sequence[OutputFormat] | None
    digits: int | None
    operators: Mapping[str, str | Mapping[str, Any]] | None
    constants: Mapping[str, float] | None
    first_index: int | None


class EvaluateOptions(_TreeOptions, total=False):
    predictions: bool
    leaf_counts: bool
    fit_steps: int
    linear_scaling: bool


class PruneOptions(_TreeOptions, CompareOptions, total=False):
    holdout: Sequence[Any] | None
    rule: Rule
    explain: bool


class RefineOptions(_TreeOptions, CompareOptions, total=False):
    holdout: Sequence[Any] | None
    training: Sequence[Any] | None
    fit: Fit
    choose: Choose
    strict: bool
    effort: float
    vocabulary: Sequence[str] | None
    precision: Literal["float32", "float64"] | None


OTHER_ROWS = ("holdout", "training")


def prune_request(
    trees: Trees, X: Any, y: Any, dialect: str, options: PruneOptions
) -> PruneRequest:
    return checked(
        PruneRequest, _with_other_rows(_tree_fields(trees, X, y, dialect, options), X, options)
    )


def refine_request(
    trees: Trees | None, X: Any, y: Any, dialect: str | None, options: RefineOptions
) -> RefineRequest:
    fields = _tree_fields(trees, X, y, dialect, options)
    if dialect is None:
        del fields["dialect"]
    return checked(RefineRequest, _with_other_rows(fields, X, options))


def _with_other_rows(fields: dict[str, Any], X: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    for name in (name for name in OTHER_ROWS if fields.get(name) is not None):
        if not isinstance(fields[name], tuple | list) or len(fields[name]) not in (2, 3):
            raise RequestError(f"{name}: expected a pair (X, y), or (X, y, sample_weight)")
        fields[name] = data_fields(*fields[name])
        if options.get("columns") is not None and fields[name]["columns"] is not None:
            fields[name]["columns"] = _renamed(fields[name]["columns"], X, options["columns"])
    return fields


def _renamed(own: Iterable[str], X: Any, columns: Iterable[str]) -> list[str] | None:
    """Another frame's column names, once `columns` has renamed those of `X`."""
    own, columns, originals = list(own), list(columns), list(getattr(X, "columns", ()))
    if not set(own).isdisjoint(originals) and len(originals) == len(columns):
        new = dict(zip(originals, columns, strict=True))
        return [new.get(name, f"unused {at}") for at, name in enumerate(own)]
    return None if set(own).isdisjoint(columns) else own


def evaluate_request(
    trees: Trees, X: Any, y: Any, dialect: str, options: EvaluateOptions
) -> EvaluateRequest:
    return checked(EvaluateRequest, _tree_fields(trees, X, y, dialect, options))


def compare_request(reference: Any, candidates: Any, options: CompareOptions) -> CompareRequest:
    losses = {"reference": _vector(reference), "candidates": as_array(candidates)}
    return checked(CompareRequest, {**options, **losses})


def checked(model: type[_Request], fields: Mapping[str, Any]) -> _Request:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise Refusal.of(error.errors(include_input=False)).as_error() from None


def _tree_fields(
    trees: Trees | None, X: Any, y: Any, dialect: str | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    fields = dict(options)
    data = data_fields(X, y, fields.pop("sample_weight", None), fields.pop("columns", None))
    listed = [trees] if isinstance(trees, str | Mapping) else trees
    if isinstance(listed, Iterable):
        listed = [tree if isinstance(tree, str) else _plain_tree(tree) for tree in listed]
    if isinstance(expected := fields.get("expected"), Iterable):
        fields["expected"] = [_plain(as_array(each)) for each in expected]
    return {**fields, "dialect": dialect, "trees": listed, "data": data}


def _plain_tree(tree: Any) -> Any:
    return _plain(tree) if isinstance(tree, Mapping) else tree


def _plain(value: Any) -> Any:
    """NumPy's arrays as lists, so that `tree_`'s own can be passed as they are."""
    if isinstance(value, Mapping):
        return {
            key: item.tolist() if hasattr(item, "tolist") else item for key, item in value.items()
        }
    return value.tolist() if hasattr(value, "tolist") else value


def data_fields(X: Any, y: Any, sample_weight: Any = None, columns: Any = None) -> dict[str, Any]:
    # A frame's default labels, 0 to n, are not names.
    if columns is None and all(isinstance(name, str) for name in getattr(X, "columns", [None])):
        columns = X.columns
    return {
        "columns": columns,
        "X": as_array(X),
        "y": _vector(y),
        "sample_weight": _vector(sample_weight),
    }


def as_array(value: Any) -> Any:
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


def _vector(value: Any) -> Any:
    array = as_array(value)
    is_column = isinstance(array, np.ndarray) and array.shape[1:] == (1,)
    return array[:, 0] if is_column else array
