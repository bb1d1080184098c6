"""What the adapters share: a call's rows and options on their way to the innermost model."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any, Protocol, Self

import numpy as np

from permprune._adapters.inputs import is_passed_over, trace_inputs
from permprune._data import LabelledData, as_array, data_fields, frame_names
from permprune._drafts import Draft
from permprune._errors import ModelError, RequestError, checked
from permprune._model import Wrapping
from permprune._requests import EvaluateRequest, JudgedRequest, PruneRequest, RefineRequest
from permprune_core.algebra.vocabulary import head_of
from permprune_core.calls.results import Result
from permprune_core.text.builder import Symbol
from permprune_core.text.dialect import Unit
from permprune_core.text.dialects import DIALECTS, DialectName
from permprune_core.trees.arrays import Floats, offsets_of
from permprune_core.trees.labels import canonical
from permprune_core.trees.tree import ABSENT, BOOLEAN, Batch, prefix_order

Rows = dict[str, Any]  # as the caller gave them, by the names of `Data`


_TRANSFORMED = (
    "The Pipeline's earlier steps do more than scale the columns. Wherever a name starts with "
    "`transformed_`, the outputs and the report show transformed values, not those in your units."
)
_TRANSFORMED_TARGET = (
    "The losses, the outputs and the report are about the target as the model's transformer gives "
    "it. The result's `predict` undoes that, but the exported code does not."
)


class Engine(Protocol):
    """What computes a request: this process, or a service."""

    def drafts(self, request: JudgedRequest) -> list[Draft]: ...

    def evaluated(self, request: EvaluateRequest) -> list[Result]: ...


@dataclass(frozen=True)
class Call:
    rows: Mapping[str, Rows]  # by their field in the request: data, and any training and holdout
    options: Mapping[str, Any]
    engine: Engine
    pset: Any = None
    refines: bool = False
    has_report: bool = True  # whether the caller gets the results beside the copies
    # An estimator refines a formula, and prunes anything else. It may have the result refitted.
    from_estimator: bool = False
    refits: bool = False
    target_transformers: Sequence[Any] = ()  # around the model, the innermost first
    # For a Pipeline's last step: the steps before it, and the columns that they were given, each
    # by its name or else its position.
    steps: Sequence[Any] = ()
    given_columns: Sequence[str | int] = ()
    keeps_columns: bool = False  # the option names the last step's inputs, not the columns of `X`

    @property
    def X(self) -> Any:
        return self.rows["data"]["X"]

    def with_options(self, **options: Any) -> Self:
        return replace(self, options={**self.options, **options})

    def with_converted(self, field: str, convert: Callable[[Any], Any]) -> Self:
        """Returns the call with `X` or `y` converted in every set of rows that has it."""
        rows = {
            name: own if own[field] is None else own | {field: convert(own[field])}
            for name, own in self.rows.items()
        }
        return replace(self, rows=rows)

    def with_class_weights(self, class_weight: Any) -> Self:
        """Returns the call with each row also weighing what its class did in the model's fit."""
        if class_weight is None or self.rows["data"]["y"] is None:
            return self

        def weighted(rows: Rows) -> Rows:
            by_class = _class_weights(class_weight, np.ravel(as_array(rows["y"])))
            weight = 1 if rows.get("sample_weight") is None else as_array(rows["sample_weight"])
            if np.shape(weight) not in ((), by_class.shape):
                return rows  # the request says what is wrong
            return rows | {"sample_weight": by_class * weight}

        return replace(self, rows={name: weighted(own) for name, own in self.rows.items()})

    def after_steps(self, steps: Sequence[Any]) -> Self:
        """Returns the call as the step after these steps of a Pipeline sees it."""
        call = replace(self, steps=[*self.steps, *steps])
        if not self.steps:
            shape, named = np.shape(self.X), self.options.get("columns")
            width = shape[1] if len(shape) == 2 else 0  # a step may take text, say
            keeps = named is not None and len(named) != width
            columns = (frame_names(self.X) or range(width)) if named is None or keeps else named
            call = replace(call, given_columns=list(columns), keeps_columns=keeps)
        return call.with_converted("X", partial(_transformed, steps))

    def with_arrays(self, width: int, fitted_names: Sequence[str] | None) -> Self:
        """Returns the call with frames as arrays, once their columns are in the model's order."""
        first = frame_names(self.X)
        wanted = None if fitted_names is None else list(fitted_names)

        def convert(X: Any) -> Any:
            names = frame_names(X)
            if names and first and names != first and set(names) & set(first):
                if missing := [name for name in first if name not in names]:
                    raise RequestError(f"X: some rows lack the column {missing[0]!r}")
                X, names = X[first], first
            if wanted is not None and names is not None and names != wanted:
                raise RequestError(f"X: the model takes the columns {wanted}, not {names}")
            array = as_array(X)
            if getattr(array, "ndim", 0) == 2:
                _check_width(array, width)
            return array

        columns = self.options.get("columns", first or wanted)
        return self.with_converted("X", convert).with_options(columns=columns)

    def request(self, dialect: DialectName, width: int, **defaults: Any) -> JudgedRequest:
        """Returns the checked request to prune or refine, which still lacks its trees."""
        options = self._stated(defaults)
        first = options.get("first_index", DIALECTS[dialect].first_position)
        given_names, default_names = (
            [each if isinstance(each, str) else f"x{first + each}" for each in columns]
            for columns in (self.given_columns, range(width))
        )
        inputs = trace_inputs(self.steps, given_names, default_names) if self.steps else []
        if inputs and not self.keeps_columns:
            names = [each.name for each in inputs]
            options["columns"] = None if names == default_names else names
        kind = RefineRequest if self.refines else PruneRequest
        request: JudgedRequest = self._checked(kind, dialect, width, options)
        scope, steps, transformers = request.scope, self.steps, self.target_transformers
        scope.units = [each.unit or Unit() for each in inputs]
        scope.places = [each.place if each.unit else None for each in inputs]
        scope.given_names, scope.target_is_transformed = given_names, bool(transformers)
        request._wrapping = Wrapping(
            partial(_transformed, steps) if steps else None,
            partial(_untransformed, transformers) if transformers else None,
        )
        return request

    def evaluation(self, dialect: DialectName, width: int, **defaults: Any) -> EvaluateRequest:
        """Returns the checked request to evaluate, which still lacks its trees."""
        request: EvaluateRequest = self._checked(
            EvaluateRequest, dialect, width, self._stated(defaults)
        )
        return request

    def _stated(self, defaults: dict[str, Any]) -> dict[str, Any]:
        options = defaults | {name: own for name, own in self.options.items() if own is not None}
        if operators := options.get("operators"):
            options["operators"] = {name: rule for name, rule in operators.items() if rule != "own"}
        return options

    def _checked(self, kind: Any, dialect: DialectName, width: int, options: dict[str, Any]) -> Any:
        others = dict(self.rows)
        vectors = dict(others.pop("data"))
        X, y = vectors.pop("X"), vectors.pop("y")
        request = kind.from_arguments([], X, y, dialect, options | vectors | others)
        _check_width(request.data.X, width)
        return request

    def all_rows(self) -> Rows:
        """Returns an estimator's training and validation rows together, as arrays."""
        training, validation = self.rows["training"], self.rows["data"]
        return {
            name: np.concatenate([as_array(own), as_array(validation[name])])
            for name, own in training.items()
            if own is not None
        }

    def run(self, request: JudgedRequest, offered: Iterable[Symbol] = ()) -> list[Draft]:
        """Prunes or refines the request's trees, which may gain the `offered` operators."""
        if isinstance(request, RefineRequest):
            request._offered = [head_of(each, request.scope) for each in offered]
        drafts = self.engine.drafts(request)
        is_transformed = None in request.scope.places
        for draft in drafts:
            if is_transformed:
                draft.warn("transformed_columns", _TRANSFORMED)
            if self.target_transformers:
                draft.warn("transformed_target", _TRANSFORMED_TARGET)
            if self.refits and isinstance(request, RefineRequest) and not request.linear_scaling:
                table = checked(LabelledData, data_fields(self.all_rows())).table(loss=request.loss)
                draft.refit(table, request.options().in_float32)
        return drafts


def check_fitted(model: Any, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise ModelError(f"The {type(model).__name__} is not fitted.")


def check_classes(y: Any, classes: Any) -> Any:
    """Returns the labels as a vector, if each is one of the classes."""
    labels = np.ravel(as_array(y))
    for stranger in labels[~np.isin(labels, classes)][:1].tolist():
        raise RequestError(f"y: {stranger!r} is not one of the classes {classes.tolist()}")
    return labels


def _check_width(X: Any, width: int) -> None:
    if X.shape[1] != width:
        raise RequestError(f"X: the model takes {width} columns, not {X.shape[1]}")


def _class_weights(class_weight: Any, labels: Any) -> Floats:
    """Weighs rows as scikit-learn does. `balanced` gives each class the same total weight."""
    keys = list(map(canonical, labels.tolist()))
    if isinstance(class_weight, str):
        counts = Counter(keys)
        weights = {key: len(keys) / len(counts) / count for key, count in counts.items()}
    else:
        weights = {canonical(label): own for label, own in class_weight.items()}
    return np.array([weights.get(key, 1.0) for key in keys], dtype=np.float64)


# Stored pickles name these two functions.
def _transformed(steps: Sequence[Any], X: Any) -> Any:
    for step in steps:
        if not is_passed_over(step):
            X = step.transform(X)
    return X


def _untransformed(transformers: Sequence[Any], column: Any) -> Any:
    for transformer in transformers:
        column = transformer.inverse_transform(column)
    return column


def pruned_batch(drafts: Sequence[Draft]) -> Batch:
    return drafts[0].batch or Batch.pack([draft.trees.after.nodes for draft in drafts])


def surviving_nodes(
    batch: Batch, programs: Sequence[Any], constant: Callable[[Any, float], Any]
) -> list[list[Any]]:
    """Returns a library's own prefix-order nodes after the edits. `constant` makes a new one."""
    prefix = batch.nodes.take(prefix_order(batch.nodes))
    own = list(chain.from_iterable(programs))
    places = offsets_of(np.array(list(map(len, programs))))[batch.tree] + prefix["origin"]
    nodes = list(map(own.__getitem__, places.tolist()))
    new = np.flatnonzero(prefix["label"] == ABSENT)
    constants = prefix[["type", "value"]][new].tolist()
    for at, (kind, value) in zip(new.tolist(), constants, strict=True):
        nodes[at] = constant(nodes[at], bool(value) if kind == BOOLEAN else value)
    return [nodes[first:stop] for first, stop in pairwise(batch.offsets.tolist())]
