"""Applies the operator table's NumPy functions to nodes."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from permprune_core.trees.arrays import Floats, Ints, runs
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import OWN, TABLE, VARIABLE, Operator
from permprune_core.trees.tree import Batch
from permprune_cpu.sums import quietly


@quietly
def apply(operator: Operator, operands: list[Floats]) -> Floats:
    """Without the guard of a protected operator, which belongs to the node."""
    assert operator.numpy is not None
    folds = len(operands) > operator.arity and operator.name != "piecewise"
    result = reduce(operator.numpy, operands) if folds else operator.numpy(*operands)
    return np.asarray(result, dtype=np.float64)


def compute(batch: Batch, which: Ints, operands: list[Floats]) -> Floats:
    """The values of nodes that share one operator. Each operand has a vector for each node."""
    nodes = batch.nodes
    op = nodes["op"][which[0]]
    if op == OWN:
        function = batch.own_functions[nodes["column"][which[0]]]
        if isinstance(function, Definition):
            return call(function, operands)
        # One node at a time: the function may treat its argument as a whole column.
        return np.array([function(*columns) for columns in zip(*operands, strict=True)])
    return guarded(
        TABLE[op], operands, nodes["threshold"][which, None], nodes["value"][which, None]
    )


def guarded(operator: Operator, operands: list[Floats], threshold: Any, fallback: Any) -> Floats:
    values = apply(operator, operands)
    if operator.protection:
        return np.where(operator.is_guarded(operands[-1], threshold), fallback, values)
    return values


def call(definition: Definition, operands: list[Floats]) -> Floats:
    stack: list[Floats] = []
    for node in definition.body:
        first = len(stack) - node["arity"]
        stack[first:] = [in_a_body(node, stack[first:], operands)]
    return stack[0]


def in_a_body(node: np.void, own_operands: list[Floats], parameters: list[Floats]) -> Floats:
    if node["arity"]:
        return guarded(TABLE[node["op"]], own_operands, node["threshold"], node["value"])
    is_parameter = node["op"] == VARIABLE
    return (
        parameters[node["column"]] if is_parameter else np.full_like(parameters[0], node["value"])
    )


def by_operator(batch: Batch, which: Ints) -> Iterator[Ints]:
    """Positions in `which`, in sets that one call of `compute` can take."""
    op, column, arity = (batch.nodes[field][which] for field in ("op", "column", "arity"))
    function = np.where(op == OWN, len(TABLE) + column, op)
    kinds = arity.astype(np.int64) * (len(TABLE) + len(batch.own_functions)) + function
    order = np.argsort(kinds)
    return (order[run] for run in runs(kinds[order]))


def operands_of(batch: Batch, which: Ints) -> list[Ints]:
    """For nodes of one arity: their first operands, their second, and so on."""
    first = batch.links.first_child[which]
    return [batch.links.children[first + slot] for slot in range(batch.nodes["arity"][which[0]])]
