"""pyoperon's regressor, through its nodes. Its own parser could not read every result back."""

import copy
from functools import partial
from typing import Any

import numpy as np

from permprune._adapters.common import Call
from permprune._adapters.copies import (
    FLOAT32_ADVICE,
    LEAST_AGREEMENT,
    check_copy,
    note_rounding,
    our_outputs,
)
from permprune._errors import ModelError
from permprune._requests import JudgedRequest
from permprune_core.calls.expected import agreeing
from permprune_core.text.builder import (
    Symbol,
    build_from_prefix,
    constant_symbol,
    function_symbol,
    variable_symbol,
)
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats
from permprune_core.trees.operators import CONSTANT, FUNCTIONS, TABLE, VARIABLE, meaning_of
from permprune_core.trees.tree import Tree, prefix_order

_OF_ONE_OPERAND = {"Sub": "neg", "Div": "inv"}
_NOT_FUNCTIONS = ("Constant", "Variable", "Dyn")


def prune_operon(model: Any, call: Call) -> tuple[Any, Any]:
    from pyoperon import Node, NodeType

    if not hasattr(model, "model_"):
        raise ModelError(f"The {type(model).__name__} is not fitted.")
    hashes = list(model.variables_)  # in the order of the columns
    call = call.by_position(len(hashes), getattr(model, "feature_names_in_", None))
    request = call.request("operon", len(hashes))
    scope = request.scope
    # A node's `Name` says what it computes. pyoperon 0.6 has the types Fmin and Fmax swapped.
    names = {
        kind: Node(each).Name
        for kind, each in NodeType.__members__.items()
        if kind not in _NOT_FUNCTIONS
    }
    functions = {
        kind: scope.function("^" if name == "pow" else name) for kind, name in names.items()
    }

    # Operon stores a node's operands last first, so backwards its nodes are in prefix order.
    prefix = [
        each for node in model.model_.Nodes[::-1] for each in _read(node, functions, hashes, scope)
    ]
    request.trees = [build_from_prefix(prefix, scope.labels)]
    _check_predictions(model, request)
    allowed = {"add", "mul", *model.allowed_symbols.replace(" ", "").lower().split(",")}
    [result] = call.run(request, [s for name, s in functions.items() if name.lower() in allowed])

    # The last population can be neither copied nor pickled, and only a warm start needs it.
    population = getattr(model, "individuals_", [])
    pruned = copy.deepcopy(model, {id(population): population if model.warm_start else []})
    pruned.model_ = _written(result._trees().after, functions, hashes)
    sizes = {"model_length": pruned.model_.Length, "model_complexity": pruned.model_.AdjustedLength}
    pruned.stats_ = model.stats_ | sizes
    check_copy(result, partial(_outputs, model), partial(_outputs, pruned), FLOAT32_ADVICE)
    note_rounding(result, partial(_outputs, pruned))
    return pruned, result


def _outputs(model: Any, X: Floats) -> Floats:
    return np.asarray(model.evaluate_model(model.model_, X), dtype=np.float64)


def _check_predictions(model: Any, request: JudgedRequest) -> None:
    """Operon computes in float32, so a few rows may differ where a formula magnifies rounding."""
    scope, table = request.scope, request.validation
    ours = our_outputs(scope, request.trees[0], table)
    finite = np.isfinite(table.X).all(axis=1)
    if finite.any():
        agree = agreeing(ours[finite], _outputs(model, table.X[finite]), scope.dialect.tolerance)
        if agree.mean() < LEAST_AGREEMENT:
            raise ModelError(
                f"Our predictions differ from the model's on {1 - agree.mean():.0%} of the rows. "
                f"That happens if the model rests on rounding. {FLOAT32_ADVICE}"
            )


def _read(
    node: Any, functions: dict[str, Symbol], hashes: list[int], scope: Scope
) -> list[tuple[Symbol, int]]:
    """Any node but a constant has a weight, which multiplies it."""
    value, kind = float(str(np.float32(node.Value))), node.Type.name
    constant = constant_symbol(None, value), 0
    if node.IsConstant:
        return [constant]
    if node.IsVariable:
        column = hashes.index(node.HashValue)
        own = [(variable_symbol(scope.column_name(column), column), 0)]
    elif kind not in functions:
        raise ModelError("The model has a function of its own, which cannot be read.")
    elif node.Arity == 1 and kind in _OF_ONE_OPERAND:
        own = [(function_symbol(_OF_ONE_OPERAND[kind], meaning_of(_OF_ONE_OPERAND[kind])), 1)]
    else:  # further operands are folded in from the left
        symbol = functions[kind]
        own = [(symbol, symbol.operator.arity)] * (node.Arity + 1 - symbol.operator.arity)
    return own if value == 1 else [(functions["Mul"], 2), constant, *own]


def _written(tree: Tree, functions: dict[str, Symbol], hashes: list[int]) -> Any:
    from pyoperon import Node, NodeType
    from pyoperon import Tree as OperonTree

    kinds = {symbol.operator.name: kind for kind, symbol in functions.items()}
    kinds |= {name: kind for kind, name in _OF_ONE_OPERAND.items()}
    nodes: list[Any] = []
    backwards = tree.nodes.take(prefix_order(tree.nodes))[::-1]
    for op, column, value in backwards[["op", "column", "value"]].tolist():
        if op == CONSTANT:
            node = Node.Constant(value)
        elif op == VARIABLE:
            node = Node.Variable(1.0)
            node.HashValue = node.CalculatedHashValue = hashes[column]
        elif TABLE[op].name == "mul" and _is_weighted_variable(*nodes[-2:]):
            weight, node = sorted((nodes.pop(), nodes.pop()), key=lambda each: each.IsVariable)
            node.Value = weight.Value
        else:
            node = Node(NodeType[kinds[TABLE[op].name]])
            node.Arity = FUNCTIONS[TABLE[op].name].arity
        nodes.append(node)
    return OperonTree(nodes).UpdateNodes()


def _is_weighted_variable(*operands: Any) -> bool:
    """Operon holds a constant times a variable in one node."""
    has_variable = any(each.IsVariable and each.Value == 1 for each in operands)
    return has_variable and any(each.IsConstant for each in operands)
