"""pyoperon's regressor, through its nodes. Its own parser could not read every result back."""

import copy
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from permprune._adapters.common import Call, check_fitted
from permprune._adapters.copies import LEAST_AGREEMENT, check_copy, our_outputs, whole_rows
from permprune._drafts import Draft
from permprune._errors import ModelError
from permprune._requests import JudgedRequest
from permprune_core.calls.expected import agreeing
from permprune_core.refining.guard import rounding_gaps
from permprune_core.text.builder import (
    Symbol,
    build_from_prefix,
    constant_symbol,
    function_symbol,
    subtree_sizes,
    variable_symbol,
)
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats
from permprune_core.trees.operators import CONSTANT, TABLE, VARIABLE, meaning_of
from permprune_core.trees.tree import Tree, prefix_order

_OF_ONE_OPERAND = {"Sub": "neg", "Div": "inv"}
_NOT_FUNCTIONS = ("Constant", "Variable", "Dyn")
_LOSS_TOLERANCE = 0.02
_FLOAT32_ADVICE = (
    "Operon computes in float32, which keeps about 7 digits and ends near 1e38, and permprune in "
    "float64. Centre and scale the columns, as with a StandardScaler in a Pipeline, and fit again."
)


def adapt_operon(model: Any, call: Call) -> tuple[Any, Any]:
    from pyoperon import Node, NodeType

    check_fitted(model, "model_")
    hashes = list(model.variables_)  # in the order of the columns
    call = call.with_arrays(len(hashes), getattr(model, "feature_names_in_", None))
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
    nodes = model.model_.Nodes[::-1]
    prefix = [each for node in nodes for each in _read(node, functions, hashes, scope)]
    request.trees = [build_from_prefix(prefix, scope.labels)]
    _check_predictions(model, request)
    allowed = {"add", "mul", *model.allowed_symbols.replace(" ", "").lower().split(",")}
    [draft] = call.run(request, [s for name, s in functions.items() if name.lower() in allowed])

    # The last population can be neither copied nor pickled, and only a warm start needs it.
    population = getattr(model, "individuals_", [])
    pruned = copy.deepcopy(model, {id(population): population if model.warm_start else []})
    if draft.fields["status"] != "unchanged":
        pruned.model_ = _written(draft.trees.after, functions, hashes)
    sizes = {"model_length": pruned.model_.Length, "model_complexity": pruned.model_.AdjustedLength}
    pruned.stats_ = model.stats_ | sizes
    # A weighted variable is three of our nodes, and one of Operon's.
    draft.fields |= {"nodes_before": model.model_.Length, "nodes_after": pruned.model_.Length}
    for point, tree in zip(draft.fields.get("front", ()), draft.trees.front, strict=True):
        point["nodes"] = _written(tree, functions, hashes).Length
    check_copy(draft, partial(_outputs, model), partial(_outputs, pruned), _FLOAT32_ADVICE)
    _warn_of_rounding(draft, pruned)
    return pruned, draft


def _outputs(model: Any, X: Floats) -> Floats:
    return np.asarray(model.evaluate_model(model.model_, X), dtype=np.float64)


def _check_predictions(model: Any, request: JudgedRequest) -> None:
    """Holds our outputs to the model's. A few may differ, where a formula magnifies rounding."""
    scope, table = request.scope, request.tables["validation"]
    ours = our_outputs(scope, request.trees[0], table)
    finite = np.isfinite(table.X).all(axis=1)
    if finite.any():
        agree = agreeing(ours[finite], _outputs(model, table.X[finite]), scope.dialect.tolerance)
        if agree.mean() < LEAST_AGREEMENT:
            raise ModelError(
                f"Our predictions differ from the model's on {1 - agree.mean():.0%} of the rows. "
                f"That happens if the model rests on rounding. {_FLOAT32_ADVICE}"
            )


def _warn_of_rounding(draft: Draft, pruned: Any) -> None:
    """Warns if the copy's loss in float32 is not the reported one."""
    table = whole_rows(draft)
    if not len(table) or table.y is None:
        return
    ours, theirs = (
        our_outputs(draft.model.scope, draft.trees.after, table),
        _outputs(pruned, table.X),
    )
    gap, limit = rounding_gaps(ours, theirs, table.y)
    with np.errstate(all="ignore"):
        ratio = np.square(theirs - table.y).sum() / np.square(ours - table.y).sum()
    if gap > limit and not abs(ratio - 1) <= _LOSS_TOLERANCE:
        problem = f"The copy's squared error is {ratio:.3g} times the formula's."
        draft.warn("float32", f"{problem} {_FLOAT32_ADVICE}")


def _read(
    node: Any, functions: dict[str, Symbol], hashes: list[int], scope: Scope
) -> list[tuple[Symbol, int]]:
    """Returns our nodes for one of Operon's, which but for a constant has a weight as a factor."""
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
    stack: list[list[Any]] = []  # each subtree's nodes, with its root last
    backwards = tree.nodes.take(prefix_order(tree.nodes))[::-1]
    for op, column, value in backwards[["op", "column", "value"]].tolist():
        name, operands = TABLE[op].name, [stack.pop() for _ in range(TABLE[op].arity)][::-1]
        if op == CONSTANT:
            node = Node.Constant(value)
        elif op == VARIABLE:
            node = Node.Variable(1.0)
            node.HashValue = node.CalculatedHashValue = hashes[column]
        elif name == "mul" and (weighted := _as_a_weight(*operands)):
            stack.append(weighted)
            continue
        else:
            node = Node(NodeType[kinds[name]])
            node.Arity = len(operands)
        stack.append([*chain(*operands), node])
    return OperonTree(stack[0]).UpdateNodes()


def _as_a_weight(*factors: list[Any]) -> list[Any] | None:
    """Returns a product of two without its constant factor, if a variable can take that as weight.

    The variable may stand anywhere in a further product, or in a numerator.
    """
    factor, other = sorted(factors, key=lambda nodes: not nodes[-1].IsConstant)
    pending = [len(other) - 1] if factor[-1].IsConstant else []
    sizes = subtree_sizes(node.Arity for node in other)
    while pending:
        if (node := other[at := pending.pop()]).IsVariable and node.Value == 1:
            node.Value = factor[-1].Value
            return other
        if node.Arity == 2 and node.Type.name in ("Mul", "Div"):  # the first operand is at `at - 1`
            pending += [at - 1 - sizes[at - 1], at - 1] if node.Type.name == "Mul" else [at - 1]
    return None
