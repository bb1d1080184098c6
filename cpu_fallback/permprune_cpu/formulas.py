"""Evaluates every node, with one NumPy call per level and operator however many trees there are."""

import numpy as np

from permprune_core.backend.steps import Evaluation, Outputs, Rows
from permprune_core.trees.arrays import Floats, Ints, runs
from permprune_core.trees.operators import CONSTANT, PRODUCT, VARIABLE
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch
from permprune_cpu import products
from permprune_cpu.operators import by_operator, compute, operands_of


def node_values(columns: Floats, batch: Batch) -> Floats:
    """Each is rounded to the type of `columns`."""
    nodes = batch.nodes
    values = np.empty((len(nodes), columns.shape[1]), columns.dtype)
    constants, variables = nodes["op"] == CONSTANT, nodes["op"] == VARIABLE
    values[constants] = nodes["value"][constants, None]
    values[variables] = columns[nodes["column"][variables]]
    if (is_product := nodes["op"] == PRODUCT).any():
        values[is_product] = products.values(columns, batch)

    inner = np.flatnonzero((nodes["arity"] > 0) & ~is_product)
    deepest_first = inner[np.argsort(-batch.depth[inner])]
    for run in runs(batch.depth[deepest_first]):
        level = deepest_first[run]
        for alike in by_operator(batch, level):
            operands = [values[operand] for operand in operands_of(batch, level[alike])]
            values[level[alike]] = compute(batch, level[alike], operands)
        checkpoint()
    return values


def outputs_in_float32(batch: Batch, X: Floats) -> Floats:
    """As a tool that computes in float32 gets them."""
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
