"""What the adapters share: the call's rows and options, and running the engine."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from permprune._adapters.inputs import Input, inputs_after
from permprune._adapters.refitting import refit_constants
from permprune._adapters.remote import results_from
from permprune._answers import answer_prune, answer_refine, answered
from permprune._backends import BackendName, choose_backend
from permprune._data import LabelledData
from permprune._errors import BackendError, ModelError, RequestError, checked
from permprune._lineage import Wrapping
from permprune._requests import (
    BY_ROW,
    JudgedRequest,
    RefineRequest,
    Rows,
    as_array,
    other_rows,
    prune_request,
    refine_request,
)
from permprune._results import Notice, PruneResult
from permprune_core.algebra.vocabulary import head_of
from permprune_core.calls import Pruning
from permprune_core.pruning.cautions import caution
from permprune_core.text.builder import Symbol
from permprune_core.text.dialect import Unit
from permprune_core.text.dialects import DIALECTS, DialectName
from permprune_core.trees.arrays import Floats, offsets_of
from permprune_core.trees.labels import canonical
from permprune_core.trees.tree import ABSENT, BOOLEAN, Batch, prefix_order

if TYPE_CHECKING:
    from permprune._client import Client

OWN = "own"  # as a value of `operators`: call the model's own function

_TRANSFORMED = (
    "The Pipeline's earlier steps do more than scale the columns. Wherever a name starts with "
    "`transformed_`, the outputs and the report show transformed values, not those in your units."
)
_TRANSFORMED_TARGET = (
    "The losses, the outputs and the report are about the target as the model's transformer gives "
    "it. The result's `predict` undoes that, but the exported code does not."
)


@dataclass(frozen=True)
class Call:
    X: Any
    y: Any
    options: Mapping[str, Any]
    backend: BackendName
    pset: Any
    refines: bool = False
    service: "Client | None" = None
    # From the estimators, which refine a formula and prune anything else: the rows that the model
    # was fitted to, and whether to fit it to all the rows in the end.
    training: Rows | None = None
    refits: bool = False
    has_no_split: bool = False  # from the estimators: whether the model was fitted to `X` itself
    target_transformers: Sequence[Any] = ()  # around the model, the innermost first
    # For a Pipeline's last step: the steps before it, and the columns that they were given, each
    # by its name or else its position.
    steps: Sequence[Any] = ()
    given_columns: Sequence[str | int] = ()
    keeps_columns: bool = False  # the option names the last step's inputs, not the columns of `X`

    def mapped(self, on_X: Callable[[Any], Any], on_y: Callable[[Any], Any]) -> "Call":
        """With every set of rows converted."""
        return self._with_rows(
            lambda rows: rows._replace(X=on_X(rows.X), y=None if rows.y is None else on_y(rows.y))
        )

    def with_class_weights(self, class_weight: Any) -> "Call":
        """Every row also weighs what its class did when the model was fitted."""
        if class_weight is None or self.y is None:
            return self

        def weighted(rows: Rows) -> Rows:
            by_class = _class_weights(class_weight, np.ravel(as_array(rows.y)))
            weight = 1 if rows.sample_weight is None else as_array(rows.sample_weight)
            if np.shape(weight) not in ((), by_class.shape):
                return rows  # the request says what is wrong
            return rows._replace(sample_weight=by_class * weight)

        return self._with_rows(weighted)

    @property
    def validation(self) -> Rows:
        return Rows(self.X, self.y, *map(self.options.get, BY_ROW))

    def _with_rows(self, changed: Callable[[Rows], Rows]) -> "Call":
        X, y, *vectors = changed(self.validation)
        others = {name: changed(rows) for name, rows in other_rows(self.options).items()}
        options = {**self.options, **others, **dict(zip(BY_ROW, vectors, strict=True))}
        training = self.training and changed(self.training)
        return replace(self, X=X, y=y, options=options, training=training)

    def through(self, steps: Sequence[Any]) -> "Call":
        """As a pipeline's last step sees the rows."""
        call = replace(self, steps=[*self.steps, *steps])
        if not self.steps:
            columns, given = self._columns(), self.options.get("columns")
            keeps = given is not None and len(given) != len(columns)
            call = replace(call, given_columns=columns, keeps_columns=keeps)
        return call.mapped(partial(_transformed, steps), lambda y: y)

    def _columns(self) -> Sequence[str | int]:
        """Those of `X`. A step that takes text, say, has none."""
        shape, given = np.shape(self.X), self.options.get("columns")
        if len(shape) != 2:
            return []
        if given is not None and len(given) == shape[1]:
            return list(given)
        return _frame_names(self.X) or range(shape[1])

    def _inputs(self, given_names: list[str], default_names: list[str]) -> list[Input]:
        traced = inputs_after(self.steps, given_names) if given_names else None
        if traced and len(traced) == len(default_names):
            return traced
        names = given_names if len(given_names) == len(default_names) else default_names
        return [Input(f"transformed_{name}", None) for name in names]

    def by_position(self, width: int, fitted_names: Sequence[str] | None) -> "Call":
        """Frames as plain arrays, once their columns are known to be in the model's order."""

        def checked(X: Any) -> Any:
            names, first = _frame_names(X), _frame_names(self.X)
            if names and first and names != first and set(names) & set(first):
                if missing := [name for name in first if name not in names]:
                    raise RequestError(f"X: some rows lack the column {missing[0]!r}")
                X, names = X[first], first
            if fitted_names is not None and names is not None and names != list(fitted_names):
                raise RequestError(
                    f"X: the model takes the columns {list(fitted_names)}, not {names}"
                )
            array = as_array(X)
            if getattr(array, "ndim", 0) == 2 and array.shape[1] != width:
                raise RequestError(f"X: the model takes {width} columns, not {array.shape[1]}")
            return array

        names = _frame_names(self.X) or (None if fitted_names is None else list(fitted_names))
        call = self.mapped(checked, lambda y: y)
        return replace(call, options={"columns": names, **call.options})

    def uses_own(self, name: str) -> bool:
        return (self.options.get("operators") or {}).get(name) == OWN

    def request(self, dialect: DialectName, width: int, **defaults: Any) -> JudgedRequest:
        """Checked, and still without its trees."""
        options = defaults | {
            key: value for key, value in self.options.items() if value is not None
        }
        if operators := options.get("operators"):
            options["operators"] = {name: rule for name, rule in operators.items() if rule != OWN}
        first = options.get("first_index", DIALECTS[dialect].first_position)
        given_names, default_names = (
            [each if isinstance(each, str) else f"x{first + each}" for each in columns]
            for columns in (self.given_columns, range(width))
        )
        inputs = self._inputs(given_names, default_names) if self.steps else []
        names = [each.name for each in inputs]
        if inputs and not self.keeps_columns:
            options["columns"] = None if names == default_names else names
        if self.has_no_split or (self.refines and self.training):
            options["training"] = self.training or "same"
        if self.has_no_split and self.refines:  # `strict` needs rows to spare
            options.pop("strict", None)
        make = refine_request if self.refines else prune_request
        request = make([], self.X, self.y, dialect, cast(Any, options))
        if request.data.X.shape[1] != width:
            raise RequestError(f"X: the model takes {width} columns, not {request.data.X.shape[1]}")
        scope, steps, transformers = request.scope, self.steps, self.target_transformers
        scope.units = [each.unit or Unit() for each in inputs]
        scope.places = [each.place if each.unit else None for each in inputs]
        scope.given_names, scope.target_is_transformed = given_names, bool(transformers)
        request._wrapping = Wrapping(
            partial(_transformed, steps) if steps else None,
            partial(_untransformed, transformers) if transformers else None,
        )
        return request

    def all_rows(self) -> Rows:
        """The training and the validation rows, as arrays."""
        assert self.training
        pairs = zip(self.training, self.validation, strict=True)
        return Rows(
            *(None if a is None else np.concatenate([as_array(a), as_array(b)]) for a, b in pairs)
        )

    def run(self, request: JudgedRequest, offered: Iterable[Symbol] = ()) -> list[Any]:
        """`offered` are the operators that a refined tree may gain."""
        if isinstance(request, RefineRequest):
            request._offered = [head_of(each, request.scope) for each in offered]
        results = results_from(self.service, request) if self.service else self._here(request)
        scope = request.scope
        for result in results:
            if result.error:
                raise ModelError(result.error.message)
            if None in scope.places:
                result.warnings.append(Notice(**caution("transformed_columns", _TRANSFORMED)))
            if scope.target_is_transformed:
                result.warnings.append(Notice(**caution("transformed_target", _TRANSFORMED_TARGET)))
            if self.refits and self.refines and not result.scaling:
                rows = checked(LabelledData, self.all_rows().fields())
                refit_constants(result, rows.table(loss=request.loss))
        return results

    def _here(self, request: JudgedRequest) -> list[Any]:
        name = self.backend
        if any(map(callable, request.scope.own_functions)):
            if name == "cuda":
                raise BackendError(
                    "The model has functions of its own, which only the CPU can call."
                )
            name = "numpy"
        answer: Any = answer_refine if isinstance(request, RefineRequest) else answer_prune
        return list(answered(answer, choose_backend(name, request).backend, request).results)


def _class_weights(class_weight: Any, labels: Any) -> Floats:
    """As scikit-learn reads the option. `balanced` gives each class the same total weight."""
    keys = list(map(canonical, labels.tolist()))
    if isinstance(class_weight, str):
        counts = Counter(keys)
        weights = {key: len(keys) / len(counts) / count for key, count in counts.items()}
    else:
        weights = {canonical(label): own for label, own in class_weight.items()}
    return np.array([weights.get(key, 1.0) for key in keys], dtype=np.float64)


def _transformed(steps: Sequence[Any], X: Any) -> Any:
    """Samplers act only while fitting."""
    for step in steps:
        if step not in (None, "passthrough") and not hasattr(step, "fit_resample"):
            X = step.transform(X)
    return X


def _untransformed(transformers: Sequence[Any], column: Any) -> Any:
    for transformer in transformers:
        column = transformer.inverse_transform(column)
    return column


def _frame_names(X: Any) -> list[str] | None:
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def surviving(
    results: Sequence[PruneResult],
    programs: Sequence[Sequence[Any]],
    constant: Callable[[Any, float], Any],
) -> list[list[Any]]:
    """A library's own prefix-order nodes after the edits. `constant` replaces a node by a value."""
    if isinstance(pruning := results[0]._origin.made, Pruning):  # they are one batch already
        [(_, batch)] = pruning.groups
    else:
        batch = Batch.pack([result._trees().after.nodes for result in results])
    prefix = batch.nodes.take(prefix_order(batch.nodes))
    own = list(chain.from_iterable(programs))
    places = offsets_of(np.array(list(map(len, programs))))[batch.tree] + prefix["origin"]
    nodes = list(map(own.__getitem__, places.tolist()))
    new = np.flatnonzero(prefix["label"] == ABSENT)
    for at, (kind, value) in zip(
        new.tolist(), prefix[["type", "value"]][new].tolist(), strict=True
    ):
        nodes[at] = constant(nodes[at], bool(value) if kind == BOOLEAN else value)
    return [nodes[first:stop] for first, stop in pairwise(batch.offsets.tolist())]
