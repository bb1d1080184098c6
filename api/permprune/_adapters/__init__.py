"""Prunes and refines fitted models. No library is imported unless the model comes from it."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack

from permprune._adapters import wrappers
from permprune._adapters.common import Call
from permprune._adapters.deap import prune_deap, prune_with_adfs
from permprune._adapters.gplearn import prune_gplearn, prune_transformer
from permprune._adapters.inputs import is_instance, public_name
from permprune._adapters.operon import prune_operon
from permprune._adapters.sklearn import prune_sklearn
from permprune._backends import BackendName
from permprune._errors import RequestError, UnsupportedModelError
from permprune._requests import PruneOptions, RefineOptions

if TYPE_CHECKING:
    from permprune._client import Client

_ADAPTERS: dict[str, Callable[[Any, Call], tuple[Any, Any]]] = {
    "gplearn.genetic.SymbolicRegressor": prune_gplearn,
    "gplearn.genetic.SymbolicClassifier": prune_gplearn,
    "gplearn.genetic.SymbolicTransformer": prune_transformer,
    "pyoperon.sklearn.SymbolicRegressor": prune_operon,
    "sklearn.tree.DecisionTreeRegressor": prune_sklearn,
    "sklearn.tree.DecisionTreeClassifier": prune_sklearn,
}
_WRAPPERS: dict[str, Callable[[Any, Call, wrappers.Pruner], tuple[Any, Any]]] = {
    "sklearn.pipeline.Pipeline": wrappers.prune_pipeline,
    "sklearn.model_selection._search.BaseSearchCV": wrappers.prune_search,
    "sklearn.compose.TransformedTargetRegressor": wrappers.prune_transformed_target,
    "sklearn.multiclass.OneVsRestClassifier": wrappers.prune_one_vs_rest,
}
_SUPPORTED = (
    "gplearn's SymbolicRegressor, SymbolicClassifier and SymbolicTransformer; pyoperon's "
    "SymbolicRegressor; scikit-learn's DecisionTreeRegressor and DecisionTreeClassifier; a "
    "Pipeline, fitted search, OneVsRestClassifier or TransformedTargetRegressor around those; and "
    "DEAP's individuals, with or without ADFs, or a list of them"
)
_DEAP_TREE = "deap.gp.PrimitiveTree"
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
    **options: Unpack[PruneOptions],
) -> Any:
    """Give a pruned copy of a fitted model, of the same class. The original is untouched.

    It takes gplearn's and pyoperon's estimators, a scikit-learn decision tree, a Pipeline, fitted
    search, OneVsRestClassifier or TransformedTargetRegressor around those, or DEAP individuals
    (one, or a list) with their `pset`. With ADFs, `pset` is the list that `compileADF` takes. `X`
    and `y` are validation rows, and the options are those of `prune`. With `service`, that
    `Client` does the work.

    With `return_report`, gives `(copy, result)`. A model with several trees has a list of results.
    Raises `ModelError` if our predictions differ from the model's own.
    """
    pruned, report = adapted(model, Call(X, y, options, backend, pset, service=service))
    _warn_of_collapse(report)
    return (pruned, report) if return_report else pruned


def refine_model(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    pset: Any = None,
    return_report: bool = False,
    backend: BackendName = "auto",
    service: "Client | None" = None,
    **options: Unpack[RefineOptions],
) -> Any:
    """As `prune_model`, but give a refined copy. The options are those of `refine`.

    The copy uses only the model's own function set. A decision tree raises `ModelError`.
    """
    call = Call(X, y, options, backend, pset, refines=True, service=service)
    refined, report = adapted(model, call)
    return (refined, report) if return_report else refined


def adapted(model: Any, call: Call) -> tuple[Any, Any]:
    """The copy, and its result or results."""
    if call.service is not None and not is_instance(call.service, "permprune._client.Client"):
        raise RequestError("service: expected a permprune.Client")
    for name, adapter in _ADAPTERS.items():
        if is_instance(model, name):
            return adapter(model, call)
    for name, wrapper in _WRAPPERS.items():
        if is_instance(model, name):
            return wrapper(model, call, adapted)
    if is_instance(model, _DEAP_TREE):
        [pruned], [report] = prune_deap([model], call)
        return pruned, report
    has_adfs = isinstance(call.pset, list | tuple)
    if _is_group_of(model, _is_deap_tree):
        if has_adfs and model:
            return prune_with_adfs(model, call)
        return ([], []) if has_adfs else prune_deap(list(model), call)
    if _is_group_of(model, lambda member: _is_group_of(member, _is_deap_tree)):
        if not has_adfs:
            raise RequestError(
                "pset: for individuals with ADFs, give the list that compileADF takes"
            )
        pairs = [prune_with_adfs(individual, call) for individual in model]
        return [pruned for pruned, _ in pairs], [report for _, report in pairs]
    verb = "refine" if call.refines and not (call.training or call.has_no_split) else "prune"
    raise UnsupportedModelError(
        f"Cannot {verb} a {public_name(type(model))}. Supported: {_SUPPORTED}. "
        f"For a model as text, use permprune.{verb}."
    )


def _is_deap_tree(model: Any) -> bool:
    return is_instance(model, _DEAP_TREE)


def _is_group_of(model: Any, is_member: Callable[[Any], bool]) -> bool:
    is_group = isinstance(model, list | tuple) or is_instance(model, "deap.tools.HallOfFame")
    return is_group and all(map(is_member, model))


def _warn_of_collapse(report: Any) -> None:
    results = [each for each in report if each] if isinstance(report, list) else []
    collapsed = [each for each in results if each.nodes_after == 1 < each.nodes_before]
    if len(results) < _SMALLEST_POPULATION or 2 * len(collapsed) <= len(results):
        return
    message = f"Pruning turned {len(collapsed)} of {len(results)} trees into a single node"
    if all(edit.evidence == "identical" for each in collapsed for edit in each.edits):
        message += ", which has the same output. Check that the rows vary."
    else:
        message += (
            ", as they fit these rows no better than that. During an evolution this destroys "
            'diversity: use rule="identical" there, and refine_model on the final model.'
        )
    warnings.warn(message, stacklevel=3)
