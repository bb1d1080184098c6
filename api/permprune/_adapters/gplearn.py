"""gplearn's estimators, through their programs' lists of nodes."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from permprune._adapters.common import (
    Call,
    check_classes,
    check_fitted,
    pruned_batch,
    surviving_nodes,
)
from permprune._adapters.copies import check_copy
from permprune._adapters.own_functions import OwnFunction, Primitives, check_suspects
from permprune._errors import ModelError, RequestError
from permprune_core.text.builder import Symbol, build_from_prefix, constant_symbol, variable_symbol
from permprune_core.trees.errors import quoted
from permprune_core.trees.operators import CODES, CONSTANT, VARIABLE
from permprune_core.trees.tree import Tree, prefix_order

_OF_PLAIN_ERRORS = ("mean absolute error", "mse", "rmse", "log loss")


def adapt_gplearn(model: Any, call: Call) -> tuple[Any, Any]:
    from gplearn.functions import sig1

    check_fitted(model, "_program")
    call = call.with_arrays(model.n_features_in_, getattr(model, "feature_names_in_", None))
    loss = "squared"
    if hasattr(model, "classes_"):
        if not _same_function(model._transformer, sig1):
            raise ModelError("Only a classifier with the default `transformer` can be pruned.")
        call, loss = call.with_class_weights(model.class_weight), "log"
        call = call.with_converted(
            "y", lambda y: check_classes(y, model.classes_) == model.classes_[1]
        )
    call = _judged_as_evolved(model.metric, call)
    pruned = copy.deepcopy(model)
    pruned._program, draft = _adapt_program(pruned, pruned._program, call, loss)
    return pruned, draft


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


def adapt_transformer(model: Any, call: Call) -> tuple[Any, list[Any]]:
    """Keeps the output of each program, as those are features for some later model."""
    check_fitted(model, "_best_programs")
    call = call.with_arrays(model.n_features_in_, getattr(model, "feature_names_in_", None))
    exact = {"fit": "none", "choose": "accepted"} if call.refines else {"rule": "identical"}
    for name, value in exact.items():
        if call.options.get(name, value) != value:
            raise RequestError(
                f"{name}: a transformer keeps its outputs, so this must be {value!r}"
            )
    call = call.with_options(training=None, **exact)
    pruned, drafts = copy.deepcopy(model), []
    for number, program in enumerate(pruned._best_programs):
        with np.errstate(all="ignore"):
            output = np.nan_to_num(program.execute(np.asarray(call.X, dtype=np.float64)))
        own = replace(call, rows={"data": call.rows["data"] | {"y": output, "sigma": None}})
        pruned._best_programs[number], draft = _adapt_program(pruned, program, own, "squared")
        drafts.append(draft)
    return pruned, drafts


def _adapt_program(model: Any, program: Any, call: Call, loss: str) -> tuple[Any, Any]:
    request = call.request("gplearn", model.n_features_in_, loss=loss)
    primitives = Primitives(request.scope, call.options)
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
    [draft] = call.run(request, offered.values())
    after = draft.trees.after
    check_suspects([after], primitives.suspects, request)

    pruned = copy.copy(program)  # the last generation keeps its own
    if call.refines:
        functions = [*model._function_set, *program.program]
        known = [(symbols[id(each)], each) for each in functions if id(each) in symbols]
        pruned.program = _program_of(after, known)
    else:
        [pruned.program] = surviving_nodes(
            pruned_batch([draft]), [program.program], lambda _, x: float(x)
        )
    with np.errstate(all="ignore"):
        check_copy(draft, program.execute, pruned.execute)
    return pruned, draft


def _program_of(tree: Tree, functions: list[tuple[Symbol, Any]]) -> list[Any]:
    by_name = {(symbol.label, CODES[symbol.operator.name]): own for symbol, own in functions}
    names, program = tree.spellings(), []
    for node in prefix_order(tree.nodes).tolist():
        op, column, value = tree.nodes[["op", "column", "value"]][node].tolist()
        program.append(
            value if op == CONSTANT else column if op == VARIABLE else by_name[names[node], op]
        )
    return program


def _same_function(one: Any, other: Any) -> bool:
    """Compares what gplearn wraps, as an unpickled program holds copies of the wrappers."""
    return other is not None and one.function is other.function


def _described(function: Any) -> tuple[OwnFunction, bool]:
    """Returns the function as we call it, and whether it is gplearn's own of that name."""
    from gplearn.functions import _function_map

    own = OwnFunction(function, [float] * function.arity, on_columns=True)
    return own, _same_function(function, _function_map.get(function.name))
