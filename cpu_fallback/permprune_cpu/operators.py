"""Applies the operator table's NumPy functions to nodes."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from permprune_core.arrays import Floats, Ints, runs
from permprune_core.operators import OWN, TABLE, Operator
from permprune_core.tree import Batch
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
        # One node at a time: the function may treat its argument as a whole column.
        function = batch.own_functions[nodes["column"][which[0]]]
        return np.array([function(*columns) for columns in zip(*operands, strict=True)])
    values = apply(TABLE[op], operands)
    if TABLE[op].protection:
        guarded = TABLE[op].is_guarded(operands[-1], nodes["threshold"][which, None])
        return np.where(guarded, nodes["value"][which, None], values)
    return values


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
