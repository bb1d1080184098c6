"""Prunes, refines and scores models. No library is imported unless the model comes from it."""

import copy
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from permprune._adapters.common import Call, check_classes, check_fitted
from permprune._adapters.deap import adapt_deap, adapt_with_adfs, evaluate_deap
from permprune._adapters.gplearn import adapt_gplearn, adapt_transformer
from permprune._adapters.inputs import is_instance
from permprune._adapters.operon import adapt_operon
from permprune._adapters.running import Here, Remote
from permprune._adapters.sklearn import adapt_sklearn
from permprune._calls import BackendName
from permprune._data import BY_ROW, as_array
from permprune._errors import ModelError, RequestError, UnsupportedModelError
from permprune._requests import other_rows
from permprune._results import EvaluateResult
from permprune_core.trees.progress import without_collection

if TYPE_CHECKING:
    from permprune._client import Client

_SUPPORTED = (
    "gplearn's SymbolicRegressor, SymbolicClassifier and SymbolicTransformer; pyoperon's "
    "SymbolicRegressor; scikit-learn's DecisionTreeRegressor and DecisionTreeClassifier; a "
    "Pipeline, fitted search, OneVsRestClassifier or TransformedTargetRegressor around those; and "
    "DEAP's individuals, with or without ADFs, or a list of them"
)
_SMALLEST_POPULATION = 10


def prune_model(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    pset: Any = None,
    return_report: bool = False,
    backend: BackendName = "auto",
    service: "Client | None" = None,
    **options: Any,
) -> Any:
    """Returns a pruned copy of a fitted model, of the same class. The original is untouched.

    It takes gplearn's and pyoperon's estimators, a scikit-learn decision tree, a Pipeline, fitted
    search, OneVsRestClassifier or TransformedTargetRegressor around those, or DEAP individuals
    (one, or a list) with their `pset`. With ADFs, `pset` is the list that `compileADF` takes. `X`
    and `y` are validation rows, and the options are those of `prune`. With `service`, that
    `Client` does the work.

    With `return_report`, gives `(copy, result)`. A model with several trees has a list of results.
    Raises `ModelError` if our predictions differ from the model's own.
    """
    call = start_call(X, y, options, backend, service, pset=pset, has_report=return_report)
    pruned, drafts = adapt(model, call)
    _warn_of_collapse(drafts)
    return (pruned, finish_all(drafts)) if return_report else pruned


def refine_model(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    pset: Any = None,
    return_report: bool = False,
    backend: BackendName = "auto",
    service: "Client | None" = None,
    **options: Any,
) -> Any:
    """Returns a refined copy, as `prune_model` does a pruned one. The options are `refine`'s.

    The copy uses only the model's own function set. A decision tree raises `ModelError`.
    """
    call = start_call(X, y, options, backend, service, pset=pset, refines=True)
    refined, drafts = adapt(model, call)
    return (refined, finish_all(drafts)) if return_report else refined


def evaluate_model(
    population: Any,
    X: Any,
    y: Any,
    *,
    pset: Any,
    return_report: bool = False,
    backend: BackendName = "auto",
    service: "Client | None" = None,
    **options: Any,
) -> Any:
    """Returns copies of DEAP individuals, one or a list, with their fitness set to their loss.

    `fit_steps=3` first fits each one's constants, which the copy then has. `linear_scaling=True`
    scores it with the best offset and factor, which the copy does not have. `remove_dead_code=True`
    makes the edits that change no output. The other options are those of `evaluate`. With
    `service`, that `Client` does all this in one request.

    A loss that is not finite is infinite, and a second objective is the number of nodes. An
    objective that is maximised gets the opposite. With `return_report`, gives `(copies, results)`.
    """
    is_one = _is_deap_tree(population)
    if not (is_one or _is_group_of(population, _is_deap_tree)) or isinstance(pset, list | tuple):
        raise UnsupportedModelError(
            "evaluate_model takes DEAP individuals without ADFs. For trees as text, use "
            "permprune.evaluate."
        )
    if y is None:
        raise RequestError("y: a fitness needs the targets")
    call = start_call(X, y, options, backend, service, pset=pset)
    copies, fields = evaluate_deap([population] if is_one else list(population), call)
    if not return_report:
        return copies[0] if is_one else copies
    results = list(map(EvaluateResult.model_validate, fields))
    return (copies[0], results[0]) if is_one else (copies, results)


def start_call(
    X: Any, y: Any, options: dict[str, Any], backend: BackendName, service: Any, **fields: Any
) -> Call:
    if service is not None and not is_instance(service, "permprune._client.Client"):
        raise RequestError("service: expected a permprune.Client")
    rows = {"data": {"X": X, "y": y} | {name: options.get(name) for name in BY_ROW}}
    rows |= other_rows(options)
    options = {name: own for name, own in options.items() if name not in (*BY_ROW, *rows)}
    engine = Here(backend) if service is None else Remote(service)
    return Call(rows, options, engine, **fields)


def finish_all(drafts: Any) -> Any:
    """Builds the result of a draft, or those of a list of them, which may have gaps."""
    if not isinstance(drafts, list):
        return drafts and drafts.finish()
    with without_collection():
        return list(map(finish_all, drafts))


def adapt(model: Any, call: Call) -> tuple[Any, Any]:
    """Returns the pruned or refined copy, and the draft of its result or a list of those."""
    for name, adapter in _ADAPTERS.items():
        if is_instance(model, name):
            return adapter(model, call)
    if _is_deap_tree(model):
        [pruned], [draft] = adapt_deap([model], call)
        return pruned, draft
    has_adfs = isinstance(call.pset, list | tuple)
    if _is_group_of(model, _is_deap_tree):
        if has_adfs and model:
            return adapt_with_adfs(model, call)
        return ([], []) if has_adfs else adapt_deap(list(model), call)
    if _is_group_of(model, _is_group) and all(_is_group_of(each, _is_deap_tree) for each in model):
        if not has_adfs:
            raise RequestError(
                "pset: for individuals with ADFs, give the list that compileADF takes"
            )
        pairs = [adapt_with_adfs(individual, call) for individual in model]
        return [pruned for pruned, _ in pairs], [draft for _, draft in pairs]
    verb = "refine" if call.refines and not call.from_estimator else "prune"
    raise UnsupportedModelError(
        f"Cannot {verb} a {_public_name(type(model))}. Supported: {_SUPPORTED}. "
        f"For a model as text, use permprune.{verb}."
    )


def _public_name(kind: type) -> str:
    """Returns a class's name as its users import it, such as `sklearn.svm.SVR`."""
    module = kind.__module__
    public = module.partition("._")[0]
    is_exported = getattr(sys.modules.get(public), kind.__name__, None) is kind
    return f"{public if is_exported else module}.{kind.__qualname__}"


def _is_deap_tree(model: Any) -> bool:
    return is_instance(model, "deap.gp.PrimitiveTree")


def _is_group(model: Any) -> bool:
    return isinstance(model, list | tuple) or is_instance(model, "deap.tools.HallOfFame")


def _is_group_of(model: Any, has_the_class: Callable[[Any], bool]) -> bool:
    return _is_group(model) and all(
        map(has_the_class, {type(each): each for each in model}.values())
    )


def _warn_of_collapse(drafts: Any) -> None:
    results = [each.fields for each in drafts if each] if isinstance(drafts, list) else []
    collapsed = [each for each in results if each["nodes_after"] == 1 < each["nodes_before"]]
    if len(results) < _SMALLEST_POPULATION or 2 * len(collapsed) <= len(results):
        return
    message = f"Pruning turned {len(collapsed)} of {len(results)} trees into a single node"
    if all(edit["evidence"] == "identical" for each in collapsed for edit in each["edits"]):
        message += ", which has the same output. Check that the rows vary."
    else:
        message += (
            ", as they fit these rows no better than that. During an evolution this destroys "
            'diversity: use rule="identical" there, and refine_model on the final model.'
        )
    warnings.warn(message, stacklevel=3)


def _adapt_pipeline(model: Any, call: Call) -> tuple[Any, Any]:
    *earlier, last = (step for _, step in model.steps)
    return _around(model, last, call.after_steps(earlier))


def _adapt_search(model: Any, call: Call) -> tuple[Any, Any]:
    if not hasattr(model, "best_estimator_"):
        raise ModelError("The search has no `best_estimator_`. Fit it with refit=True.")
    return _around(model, model.best_estimator_, call)


def _adapt_transformed_target(model: Any, call: Call) -> tuple[Any, Any]:
    check_fitted(model, "regressor_")
    if any(rows.get("sigma") is not None for rows in call.rows.values()):
        raise RequestError(
            "sigma: the model transforms its target, so give `sample_weight` for that scale instead"
        )

    def transform(y: Any) -> Any:
        column = np.reshape(as_array(y), (len(y), -1))
        return np.squeeze(np.asarray(model.transformer_.transform(column)))

    call = replace(call, target_transformers=[model.transformer_, *call.target_transformers])
    return _around(model, model.regressor_, call.with_converted("y", transform))


def _adapt_one_vs_rest(model: Any, call: Call) -> tuple[Any, Any]:
    """Adapts each of `estimators_`, but for one whose label never varied in training."""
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


def _around(model: Any, inner: Any, call: Call) -> tuple[Any, Any]:
    """Returns a copy of an estimator that holds another, around the adapted one."""
    pruned, drafts = adapt(inner, call)
    return copy.deepcopy(model, {id(inner): pruned}), drafts


_ADAPTERS: dict[str, Callable[[Any, Call], tuple[Any, Any]]] = {
    "gplearn.genetic.SymbolicRegressor": adapt_gplearn,
    "gplearn.genetic.SymbolicClassifier": adapt_gplearn,
    "gplearn.genetic.SymbolicTransformer": adapt_transformer,
    "pyoperon.sklearn.SymbolicRegressor": adapt_operon,
    "sklearn.tree.DecisionTreeRegressor": adapt_sklearn,
    "sklearn.tree.DecisionTreeClassifier": adapt_sklearn,
    "sklearn.pipeline.Pipeline": _adapt_pipeline,
    "sklearn.model_selection._search.BaseSearchCV": _adapt_search,
    "sklearn.compose.TransformedTargetRegressor": _adapt_transformed_target,
    "sklearn.multiclass.OneVsRestClassifier": _adapt_one_vs_rest,
}
