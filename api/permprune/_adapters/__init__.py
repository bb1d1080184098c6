"""Prunes and refines fitted models. No library is imported unless the model comes from it."""

import copy
from collections.abc import Callable
from typing import Any, Unpack

from permprune._adapters.common import Call
from permprune._adapters.deap import prune_deap
from permprune._adapters.gplearn import prune_gplearn
from permprune._adapters.libraries import is_instance
from permprune._adapters.sklearn import prune_sklearn
from permprune._arguments import PruneOptions, RefineOptions
from permprune._backends import BackendName
from permprune._errors import ModelError, UnsupportedModelError

_ADAPTERS: dict[str, Callable[[Any, Call], tuple[Any, Any]]] = {
    "gplearn.genetic.SymbolicRegressor": prune_gplearn,
    "gplearn.genetic.SymbolicClassifier": prune_gplearn,
    "sklearn.tree.DecisionTreeRegressor": prune_sklearn,
    "sklearn.tree.DecisionTreeClassifier": prune_sklearn,
}
_DEAP_TREE = "deap.gp.PrimitiveTree"


def prune_model(
    model: Any,
    X: Any,
    y: Any,
    *,
    pset: Any = None,
    return_report: bool = False,
    backend: BackendName = "auto",
    **options: Unpack[PruneOptions],
) -> Any:
    """Give a pruned copy of a fitted model, of the same class. The original is untouched.

    It takes a gplearn regressor or classifier, a scikit-learn decision tree, a Pipeline or fitted
    search that ends in one, or DEAP individuals (one, or a list) with their `pset`. `X` and `y`
    are validation rows, and the options are those of `prune`.

    With `return_report`, gives `(copy, result)`, or a list of each for a list of individuals.
    Raises `ModelError` if our predictions differ from the model's own.
    """
    pruned, report = _prune(model, Call(X, y, options, backend, pset))
    return (pruned, report) if return_report else pruned


def refine_model(
    model: Any,
    X: Any,
    y: Any,
    *,
    pset: Any = None,
    return_report: bool = False,
    backend: BackendName = "auto",
    **options: Unpack[RefineOptions],
) -> Any:
    """As `prune_model`, but give a refined copy. The options are those of `refine`.

    The copy uses only the model's own function set. A decision tree raises `ModelError`.
    """
    refined, report = _prune(model, Call(X, y, options, backend, pset, refines=True))
    return (refined, report) if return_report else refined


def _prune(model: Any, call: Call) -> tuple[Any, Any]:
    for name, adapter in _ADAPTERS.items():
        if is_instance(model, name):
            return adapter(model, call)
    if is_instance(model, _DEAP_TREE):
        [pruned], [report] = prune_deap([model], call)
        return pruned, report
    is_group = isinstance(model, list | tuple) or is_instance(model, "deap.tools.HallOfFame")
    if is_group and all(is_instance(member, _DEAP_TREE) for member in model):
        return prune_deap(list(model), call)
    if is_instance(model, "sklearn.pipeline.Pipeline"):
        *earlier, last = (step for _, step in model.steps)
        pruned, report = _prune(last, call.through(earlier))
        return _copy_around(model, last, pruned), report
    if is_instance(model, "sklearn.model_selection._search.BaseSearchCV"):
        if not hasattr(model, "best_estimator_"):
            raise ModelError("The search has no `best_estimator_`. Fit it with refit=True.")
        pruned, report = _prune(model.best_estimator_, call)
        return _copy_around(model, model.best_estimator_, pruned), report
    supported = ", ".join(name.split(".")[0] + "'s " + name.split(".")[-1] for name in _ADAPTERS)
    verb = "refine" if call.refines else "prune"
    raise UnsupportedModelError(
        f"Cannot {verb} a {type(model).__name__}. Supported: {supported}, a Pipeline or fitted "
        "search that ends in one of those, and DEAP's PrimitiveTree or a list of them. "
        f"For a model as text, use permprune.{verb}."
    )


def _copy_around(wrapper: Any, old: Any, new: Any) -> Any:
    """A deep copy that holds `new` wherever the wrapper holds `old`."""
    return copy.deepcopy(wrapper, {id(old): new})
