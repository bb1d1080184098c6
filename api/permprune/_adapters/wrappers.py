"""scikit-learn's estimators that hold others. Each comes back as itself, around the pruned ones."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from permprune._adapters.common import Adapter, Call, check_classes, check_fitted
from permprune._adapters.inputs import is_instance
from permprune._data import as_array
from permprune._errors import ModelError, RequestError


def adapt_pipeline(model: Any, call: Call, adapt: Adapter) -> tuple[Any, Any]:
    *earlier, last = (step for _, step in model.steps)
    return _around(model, last, call.after_steps(earlier), adapt)


def adapt_search(model: Any, call: Call, adapt: Adapter) -> tuple[Any, Any]:
    if not hasattr(model, "best_estimator_"):
        raise ModelError("The search has no `best_estimator_`. Fit it with refit=True.")
    return _around(model, model.best_estimator_, call, adapt)


def adapt_transformed_target(model: Any, call: Call, adapt: Adapter) -> tuple[Any, Any]:
    check_fitted(model, "regressor_")
    if any(rows.get("sigma") is not None for rows in call.rows.values()):
        raise RequestError(
            "sigma: the model transforms its target, so give `sample_weight` for that scale instead"
        )

    def transform(y: Any) -> Any:
        column = np.reshape(as_array(y), (len(y), -1))
        return np.squeeze(np.asarray(model.transformer_.transform(column)))

    call = replace(call, target_transformers=[model.transformer_, *call.target_transformers])
    return _around(model, model.regressor_, call.with_converted("y", transform), adapt)


def adapt_one_vs_rest(model: Any, call: Call, adapt: Adapter) -> tuple[Any, Any]:
    """Gives a draft for each of `estimators_`, or None where a label never varied in training."""
    check_fitted(model, "estimators_")

    def binarize(y: Any) -> Any:
        labels = as_array(y) if model.multilabel_ else check_classes(y, model.classes_)
        return as_array(model.label_binarizer_.transform(labels))

    call, copies, drafts = call.with_converted("y", binarize), {}, []
    for number, estimator in enumerate(model.estimators_):
        draft = None
        if not is_instance(estimator, "sklearn.multiclass._ConstantPredictor"):
            own = call.with_converted("y", partial(np.take, indices=number, axis=1))
            copies[id(estimator)], draft = adapt(estimator, own)
        drafts.append(draft)
    return copy.deepcopy(model, copies), drafts


def _around(model: Any, inner: Any, call: Call, adapt: Adapter) -> tuple[Any, Any]:
    pruned, drafts = adapt(inner, call)
    return copy.deepcopy(model, {id(inner): pruned}), drafts
