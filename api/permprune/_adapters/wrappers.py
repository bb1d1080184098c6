"""scikit-learn's estimators that hold others. Each comes back as itself, around the pruned ones."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from permprune._adapters.common import Call
from permprune._adapters.inputs import is_instance
from permprune._errors import ModelError, RequestError
from permprune._requests import as_array, other_rows

Pruner = Callable[[Any, Call], tuple[Any, Any]]


def prune_pipeline(model: Any, call: Call, prune: Pruner) -> tuple[Any, Any]:
    *earlier, last = (step for _, step in model.steps)
    pruned, report = prune(last, call.through(earlier))
    return copy.deepcopy(model, {id(last): pruned}), report


def prune_search(model: Any, call: Call, prune: Pruner) -> tuple[Any, Any]:
    if not hasattr(model, "best_estimator_"):
        raise ModelError("The search has no `best_estimator_`. Fit it with refit=True.")
    pruned, report = prune(model.best_estimator_, call)
    return copy.deepcopy(model, {id(model.best_estimator_): pruned}), report


def prune_transformed_target(model: Any, call: Call, prune: Pruner) -> tuple[Any, Any]:
    _check_fitted(model, "regressor_")
    if any(
        rows.sigma is not None for rows in (call.validation, *other_rows(call.options).values())
    ):
        raise RequestError(
            "sigma: the model transforms its target, so give `sample_weight` for that scale instead"
        )

    def transformed(y: Any) -> Any:
        return np.squeeze(
            np.asarray(model.transformer_.transform(np.reshape(as_array(y), (len(y), -1))))
        )

    call = call.mapped(lambda X: X, transformed)
    inner = replace(call, target_transformers=[model.transformer_, *call.target_transformers])
    pruned, report = prune(model.regressor_, inner)
    return copy.deepcopy(model, {id(model.regressor_): pruned}), report


def prune_one_vs_rest(model: Any, call: Call, prune: Pruner) -> tuple[Any, list[Any]]:
    """A result for each of `estimators_`, or None where a label never varied in training."""
    _check_fitted(model, "estimators_")

    def indicators(y: Any) -> Any:
        labels = as_array(y)
        if not model.multilabel_:
            labels = np.ravel(labels)
            for stranger in labels[~np.isin(labels, model.classes_)][:1].tolist():
                classes = model.classes_.tolist()
                raise RequestError(f"y: {stranger!r} is not one of the classes {classes}")
        return as_array(model.label_binarizer_.transform(labels))

    call, copies, reports = call.mapped(lambda X: X, indicators), {}, list[Any]()
    for number, estimator in enumerate(model.estimators_):
        report = None
        if not is_instance(estimator, "sklearn.multiclass._ConstantPredictor"):
            own = call.mapped(lambda X: X, lambda y, number=number: y[:, number])  # type: ignore[misc]
            copies[id(estimator)], report = prune(estimator, own)
        reports.append(report)
    return copy.deepcopy(model, copies), reports


def _check_fitted(model: Any, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise ModelError(f"The {type(model).__name__} is not fitted.")
