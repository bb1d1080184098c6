"""gplearn's estimators, through their programs' lists of nodes."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from permprune._adapters.common import Call, surviving
from permprune._adapters.copies import check_copy
from permprune._adapters.own_functions import OwnFunction, Primitives, check_suspects
from permprune._errors import ModelError, RequestError
from permprune._requests import OTHER_ROWS, as_array
from permprune_core.text.builder import (
    Symbol,
    build_from_prefix,
    constant_symbol,
    variable_symbol,
)
from permprune_core.trees.errors import quoted
from permprune_core.trees.operators import CODES, CONSTANT, VARIABLE
from permprune_core.trees.tree import Tree, prefix_order

_OF_PLAIN_ERRORS = ("mean absolute error", "mse", "rmse", "log loss")


def prune_gplearn(model: Any, call: Call) -> tuple[Any, Any]:
    from gplearn.functions import sig1

    if not hasattr(model, "_program"):
        raise ModelError(f"The {type(model).__name__} is not fitted.")
    call = call.by_position(model.n_features_in_, getattr(model, "feature_names_in_", None))
    loss = "squared"
    if hasattr(model, "classes_"):
        if not _same_function(model._transformer, sig1):
            raise ModelError("Only a classifier with the default `transformer` can be pruned.")
        call = call.with_class_weights(model.class_weight)
        call, loss = call.mapped(lambda X: X, lambda y: _is_second_class(y, model.classes_)), "log"
    call = _judged_as_evolved(model.metric, call)
    pruned = copy.deepcopy(model)
    pruned._program, result = _pruned_program(pruned, pruned._program, call, loss)
    return pruned, result


def _judged_as_evolved(metric: Any, call: Call) -> Call:
    """Returns the call with the options that the model's fitness needs, or refuses that fitness."""
    given = {name: value for name, value in call.options.items() if value is not None}
    if metric == "pearson":
        return replace(call, options={"linear_scaling": True} | given)
    keeps_outputs = given.get("rule") == "identical" or given.get("fit") == "none"
    if metric in _OF_PLAIN_ERRORS or keeps_outputs or given.keys() & {"loss", "linear_scaling"}:
        return call
    name = metric if isinstance(metric, str) else getattr(metric.function, "__name__", "")
    raise ModelError(
        f"The model was evolved with the metric {quoted(name)}, by which permprune cannot judge. "
        'Give a `loss` to judge it by, or `linear_scaling=True`, or prune with rule="identical".'
    )


def prune_transformer(model: Any, call: Call) -> tuple[Any, list[Any]]:
    """Its programs are features for some later model, so each must keep its output."""
    if not hasattr(model, "_best_programs"):
        raise ModelError(f"The {type(model).__name__} is not fitted.")
    call = call.by_position(model.n_features_in_, getattr(model, "feature_names_in_", None))
    exact = {"fit": "none", "choose": "accepted"} if call.refines else {"rule": "identical"}
    for name, value in exact.items():
        if call.options.get(name, value) != value:
            raise RequestError(
                f"{name}: a transformer keeps its outputs, so this must be {value!r}"
            )
    options = {
        name: value for name, value in call.options.items() if name not in (*OTHER_ROWS, "sigma")
    }
    pruned, results = copy.deepcopy(model), []
    for number, program in enumerate(pruned._best_programs):
        with np.errstate(all="ignore"):
            output = np.nan_to_num(program.execute(np.asarray(call.X, dtype=np.float64)))
        own = replace(call, y=output, options=options | exact)
        pruned._best_programs[number], result = _pruned_program(pruned, program, own, "squared")
        results.append(result)
    return pruned, results


def _pruned_program(model: Any, program: Any, call: Call, loss: str) -> tuple[Any, Any]:
    request = call.request("gplearn", model.n_features_in_, loss=loss)
    primitives = Primitives(request.scope, call)
    symbols: dict[int, Symbol] = {}  # by identity, as two functions may share a name
    prefix = []
    for node in program.program:
        if isinstance(node, float):
            prefix.append((constant_symbol(repr(float(node)), float(node)), 0))
        elif isinstance(node, int):
            name = f"X{node}" if model.feature_names is None else str(model.feature_names[node])
            prefix.append((variable_symbol(name, node), 0))
        else:
            if id(node) not in symbols:
                symbols[id(node)] = primitives.symbol(node.name, *_described(node))
            prefix.append((symbols[id(node)], node.arity))
    request.trees = [build_from_prefix(prefix, request.scope.labels)]
    check_suspects(request.trees, primitives.suspects, request)
    offered = {}
    for function in model._function_set if call.refines else ():
        if symbol := primitives.if_known(function.name, *_described(function)):
            offered[id(function)] = symbols.setdefault(id(function), symbol)
    [result] = call.run(request, offered.values())
    after = result._trees().after
    check_suspects([after], primitives.suspects, request)

    pruned = copy.copy(program)  # the last generation keeps its own
    if call.refines:
        functions = [*model._function_set, *program.program]
        pruned.program = _program_of(
            after, [(symbols[id(f)], f) for f in functions if id(f) in symbols]
        )
    else:
        [pruned.program] = surviving([result], [program.program], lambda _, x: float(x))
    with np.errstate(all="ignore"):
        check_copy(result, program.execute, pruned.execute)
    return pruned, result


def _program_of(tree: Tree, functions: list[tuple[Symbol, Any]]) -> list[Any]:
    by_name = {
        (symbol.label, CODES[symbol.operator.name]): function for symbol, function in functions
    }
    names, program = tree.spellings(), []
    for node in prefix_order(tree.nodes).tolist():
        op, column, value = tree.nodes[["op", "column", "value"]][node].tolist()
        program.append(
            value if op == CONSTANT else column if op == VARIABLE else by_name[names[node], op]
        )
    return program


def _same_function(one: Any, other: Any) -> bool:
    """A program bred in another process, or unpickled, holds copies of gplearn's wrappers."""
    return other is not None and one.function is other.function


def _described(function: Any) -> tuple[OwnFunction, bool]:
    """With whether it is gplearn's own function of that name."""
    from gplearn.functions import _function_map

    own = OwnFunction(function, [float] * function.arity, on_columns=True)
    return own, _same_function(function, _function_map.get(function.name))


def _is_second_class(y: Any, classes: Any) -> Any:
    labels = np.ravel(as_array(y))
    if len(strangers := labels[~np.isin(labels, classes)]):
        raise RequestError(
            f"y: {strangers[:1].tolist()[0]!r} is not one of the classes {classes.tolist()}"
        )
    return labels == classes[1]
