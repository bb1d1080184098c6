"""Evaluates every node, with one NumPy call per level and operator however many trees there are."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from permprune_core.backend.steps import Evaluation, Outputs, Rows
from permprune_core.trees.arrays import Floats, Ints, runs
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import CONSTANT, OWN, POWER, PRODUCT, TABLE, VARIABLE, Operator
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch
from permprune_cpu.baseline import quietly


def node_values(columns: Floats, batch: Batch) -> Floats:
    """Returns every node's values, each rounded to the type of `columns`."""
    nodes = batch.nodes
    values = np.empty((len(nodes), columns.shape[1]), columns.dtype)
    constants, variables = nodes["op"] == CONSTANT, nodes["op"] == VARIABLE
    values[constants] = nodes["value"][constants, None]
    values[variables] = columns[nodes["column"][variables]]
    if (is_product := nodes["op"] == PRODUCT).any():
        values[is_product] = _product_values(columns, batch)

    inner = np.flatnonzero((nodes["arity"] > 0) & ~is_product)
    deepest_first = inner[np.argsort(-batch.depth[inner])]
    for run in runs(batch.depth[deepest_first]):
        level = deepest_first[run]
        for alike in by_operator(batch, level):
            operands = [values[operand] for operand in batch.operands(level[alike])]
            values[level[alike]] = compute(batch, level[alike], operands)
        checkpoint()
    return values


def outputs_in_float32(batch: Batch, X: Floats) -> Floats:
    """Returns the outputs as a tool that computes in float32 gets them."""
    with np.errstate(all="ignore"):
        values = node_values(X.T.astype(np.float32), batch)
    checkpoint()
    return values[batch.roots].astype(np.float64)


def evaluate(rows: Rows, batch: Batch, spent: Evaluation | None) -> Evaluation:
    values = node_values(rows.stored.columns, batch)
    return Evaluation(rows, batch, _roots(batch, values), values)


def outputs(rows: Rows, batch: Batch, probes: bool = False) -> Outputs:
    columns = rows.stored.columns if probes else rows.stored.columns[:, : rows.count]
    return _roots(batch, node_values(columns, batch))


def _roots(batch: Batch, values: Floats) -> Outputs:
    return Outputs(values[batch.roots], np.arange(len(batch)), batch.ids)


def values_at(evaluation: Evaluation, nodes: Ints) -> Floats:
    checkpoint()
    return evaluation.stored[nodes, : evaluation.rows.count]


@quietly
def apply(operator: Operator, operands: list[Floats]) -> Floats:
    """Applies an operator without the guard of a protected one, as that belongs to the node."""
    assert operator.numpy is not None
    folds = len(operands) > operator.arity and operator.name != "piecewise"
    result = reduce(operator.numpy, operands) if folds else operator.numpy(*operands)
    return np.asarray(result, dtype=np.float64)


def compute(batch: Batch, which: Ints, operands: list[Floats]) -> Floats:
    """Returns the values of nodes that share one operator, given a vector each in each operand."""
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


@quietly
def _product_values(columns: Floats, batch: Batch) -> Floats:
    return batch.nodes["value"][batch.nodes["op"] == PRODUCT, None] * _powers(columns, batch)


@quietly
def pass_down_products(columns: Floats, batch: Batch, slopes: Floats) -> None:
    """Turns each product's slope into those of its factor and its exponents."""
    nodes = batch.nodes
    products, powers = np.flatnonzero(nodes["op"] == PRODUCT), np.flatnonzero(nodes["op"] == POWER)
    owners = batch.links.parent[powers]
    by_factor = slopes[products] * _powers(columns, batch)
    slopes[products] = np.where(np.isfinite(by_factor), by_factor, 0.0)
    logs = columns[nodes["column"][powers] + nodes["column"][owners]]
    slopes[powers] = slopes[owners] * nodes["value"][owners, None] * logs


def _powers(columns: Floats, batch: Batch) -> Floats:
    """Multiplies each product's powers. Its `column` leads from a column to its logarithm.

    A negative value gives its sign to the product if its exponent is nearest an odd number.
    """
    nodes = batch.nodes
    products = np.flatnonzero(nodes["op"] == PRODUCT)
    arity, to_logs = nodes["arity"][products], nodes["column"][products]
    sums = np.zeros((len(products), columns.shape[1]))
    is_flipped, is_negative = np.zeros(sums.shape, dtype=np.bool_), columns < 0
    for slot in range(arity.max()):
        has = slice(None) if slot < arity.min() else arity > slot  # a slice copies nothing
        powers = nodes[(products - arity + slot)[has]]
        sums[has] += powers["value"][:, None] * columns[powers["column"] + to_logs[has]]
        is_odd = np.rint(powers["value"]) % 2 == 1
        is_flipped[has] ^= is_odd[:, None] & is_negative[powers["column"]]
    sizes = np.exp(sums, out=sums)
    return np.negative(sizes, out=sizes, where=is_flipped)
