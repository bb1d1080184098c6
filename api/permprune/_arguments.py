"""From Python arguments (arrays, data frames, keywords) to checked requests."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from permprune._errors import checked as checked
from permprune._fit_request import FitRequest
from permprune._refine_request import RefineRequest
from permprune._requests import CompareRequest, EvaluateRequest, JudgedRequest, PruneRequest
from permprune._rows import BY_ROW, Rows, as_array, as_labels, as_one_column, as_vector, other_rows
from permprune_core.refining.settings import Choose, Fit
from permprune_core.text.forms import OutputFormat
from permprune_core.trees.options import Correction, Loss, Rule
from permprune_core.trees.table import Table

Trees = Iterable[str | Mapping[str, Any]] | str | Mapping[str, Any]
OtherRows = Sequence[Any] | Mapping[str, Any] | Table
_Judged = TypeVar("_Judged", bound=JudgedRequest)


class CompareOptions(TypedDict, total=False):
    margin: float
    alpha: float
    permutations: int
    correction: Correction
    seed: int
    groups: Any


class _TreeOptions(TypedDict, total=False):
    columns: Sequence[str] | None
    sample_weight: Any
    sigma: Any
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
    groups: Any
    predictions: bool
    leaf_counts: bool
    fit_steps: int
    linear_scaling: bool


class PruneOptions(_TreeOptions, CompareOptions, total=False):
    holdout: OtherRows | None
    training: Literal["same"] | None
    linear_scaling: bool
    rule: Rule
    explain: bool


class RefineOptions(_TreeOptions, CompareOptions, total=False):
    holdout: OtherRows | None
    training: OtherRows | Literal["same"] | None
    linear_scaling: bool
    fit: Fit
    choose: Choose | None
    strict: bool
    effort: float
    vocabulary: Sequence[str] | None
    precision: Literal["float32", "float64"] | None


class FitOptions(_TreeOptions, total=False):
    parameters: Mapping[str, float | Mapping[str, float]] | None
    groups: Any
    holdout: OtherRows | None
    training: OtherRows | Literal["same"] | None
    effort: float
    alpha: float
    permutations: int
    seed: int


def prune_request(
    trees: Trees, X: Any, y: Any, dialect: str, options: PruneOptions
) -> PruneRequest:
    return _judged(PruneRequest, _tree_fields(trees, X, y, dialect, options), X, y, options)


def refine_request(
    trees: Trees | None, X: Any, y: Any, dialect: str | None, options: RefineOptions
) -> RefineRequest:
    fields = _tree_fields(trees, X, y, dialect, options)
    if dialect is None:
        del fields["dialect"]
    return _judged(RefineRequest, fields, X, y, options)


def fit_request(trees: Trees, X: Any, y: Any, dialect: str, options: FitOptions) -> FitRequest:
    own: dict[str, Any] = dict(options)
    own |= {name: rows._replace(X=as_one_column(rows.X)) for name, rows in other_rows(own).items()}
    X = as_one_column(X)
    return _judged(FitRequest, _tree_fields(trees, X, y, dialect, own), X, y, own)


def _judged(
    model: type[_Judged], fields: dict[str, Any], X: Any, y: Any, options: Mapping[str, Any]
) -> _Judged:
    for name, rows in other_rows(options).items():
        fields[name] = rows.fields()
        if options.get("columns") is not None and fields[name]["columns"] is not None:
            fields[name]["columns"] = _renamed(fields[name]["columns"], X, options["columns"])
    request = checked(model, fields)
    request._target = target if isinstance(target := getattr(y, "name", ""), str) else ""
    return request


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
    losses = {"reference": as_vector(reference), "candidates": as_array(candidates)}
    if options.get("groups") is not None:
        losses["groups"] = as_labels(options["groups"])
    return checked(CompareRequest, {**options, **losses})


def _tree_fields(
    trees: Trees | None, X: Any, y: Any, dialect: str | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    fields = dict(options)
    data = Rows(X, y, *(fields.pop(name, None) for name in BY_ROW)).fields(
        fields.pop("columns", None)
    )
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
