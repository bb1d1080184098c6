"""Evaluate every node, with one NumPy call per level and operator however many trees there are."""

import numpy as np

from permprune_core.arrays import Floats, Ints, runs, stable_order
from permprune_core.backend import Cache, Rows
from permprune_core.operators import CONSTANT, OWN, TABLE, VARIABLE
from permprune_core.tree import Batch
from permprune_cpu.operators import compute


def forward(rows: Rows, batch: Batch) -> Cache:
    kinds = _kinds(batch)
    values = _node_values(rows, batch, kinds)
    return Cache(rows, batch, values, values[batch.roots], kinds)


def outputs(rows: Rows, batch: Batch) -> Floats:
    return forward(rows, batch).outputs


def _node_values(rows: Rows, batch: Batch, kinds: Ints) -> Floats:
    nodes, links = batch.nodes, batch.links
    values = np.empty((len(nodes), rows.count))
    constants = np.flatnonzero(nodes["op"] == CONSTANT)
    values[constants] = nodes["value"][constants, None]
    variables = np.flatnonzero(nodes["op"] == VARIABLE)
    values[variables] = rows.columns[nodes["column"][variables]]

    inner = np.flatnonzero(nodes["arity"])
    steps = (batch.depth.max() - batch.depth[inner]) * (kinds.max() + 1) + kinds[inner]
    order = stable_order(steps)
    inner = inner[order]
    for run in runs(steps[order]):
        group = inner[run]
        first = links.first_child[group]
        slots = range(nodes["arity"][group[0]])
        operands = [values.take(links.children[first + slot], axis=0) for slot in slots]
        values[group] = compute(batch, group, operands)
    return values


def _kinds(batch: Batch) -> Ints:
    """A number that nodes share when one call can compute them all."""
    nodes = batch.nodes
    function = np.where(nodes["op"] == OWN, len(TABLE) + nodes["column"], nodes["op"])
    return nodes["arity"].astype(np.int64) * (len(TABLE) + len(batch.own_functions)) + function
