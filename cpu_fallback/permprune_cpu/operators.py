"""Applies the operator table's NumPy functions to nodes."""

from functools import reduce

import numpy as np

from permprune_core.arrays import Floats, Ints
from permprune_core.operators import OWN, TABLE, Operator
from permprune_core.tree import Batch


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
        guarded = np.abs(operands[-1]) <= nodes["threshold"][which, None]
        return np.where(guarded, nodes["value"][which, None], values)
    return values
