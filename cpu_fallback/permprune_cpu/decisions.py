"""Decision trees. A row reaches a node exactly when its leaf lies in that node's slice."""

import numpy as np

from permprune_core.arrays import Floats, Ints
from permprune_core.backend import Cache, Rows
from permprune_core.operators import CODES
from permprune_core.options import Metric
from permprune_core.pruning.edits import Edits
from permprune_core.tree import Batch
from permprune_cpu.losses import loss_between


def _outputs(batch: Batch, nodes: Ints, target: Floats) -> Floats:
    """What these nodes give as leaves."""
    values: Floats = batch.nodes["value"][nodes]
    if batch.shares is not None:
        values = batch.shares[values.astype(np.int64), target.astype(np.int64)]
    return values


def route(rows: Rows, batch: Batch) -> Cache:
    nodes, links = batch.nodes, batch.links
    leaves = np.repeat(batch.roots, rows.count)
    moving = np.arange(len(leaves))
    while len(moving := moving[nodes["arity"][leaves[moving]] > 0]):
        at = leaves[moving]
        op, arity, first = nodes["op"][at], nodes["arity"][at], links.first_child[at]
        x = rows.columns[nodes["column"][at], moving % rows.count]
        x = np.where(op == CODES["split_float32"], x.astype(np.float32), x)
        branch = nodes["missing"][at]
        for slot in range(arity.max() - 1, -1, -1):  # backwards, so that the first match stays
            condition = nodes["branch"][links.children[first + np.minimum(slot, arity - 1)]]
            matches = np.where(op == CODES["split_category"], x == condition, x <= condition)
            branch[matches & (slot < arity)] = slot
        leaves[moving] = links.children[first + branch]
    reached = leaves.reshape(len(batch), rows.count)
    return Cache(rows, batch, reached, _outputs(batch, reached, rows.target), None)


def collapse(cache: Cache, edits: Edits, wanted: Ints, cumulative: bool) -> Floats:
    batch, node = cache.batch, edits.node[wanted, None]
    leaves = cache.values[batch.tree[edits.node[wanted]]]
    if cumulative:
        coverer = edits.coverers(batch)[leaves]
        ends = np.where(coverer <= wanted[:, None], edits.node.take(coverer, mode="clip"), leaves)
    else:
        ends = np.where((batch.start[node] <= leaves) & (leaves <= node), node, leaves)
    return _outputs(batch, ends, cache.rows.target)


def leaf_losses(cache: Cache, loss: Metric) -> Floats:
    batch, rows = cache.batch, cache.rows
    totals = np.zeros(len(batch.nodes))
    at = cache.values.ravel().copy()
    depth = batch.depth[at]
    for level in range(depth.max(), -1, -1):  # a node's rows all pass it at once, in order
        here = np.flatnonzero(depth >= level)
        target, weight = rows.target[here % rows.count], rows.weight[here % rows.count]
        losses = weight * loss_between(_outputs(batch, at[here], target), target, loss)
        np.add.at(totals, at[here], losses)
        at[here] = batch.links.parent[at[here]]
    return totals


def class_counts(cache: Cache, classes: int) -> Floats:
    rows, nodes = cache.rows, len(cache.batch.nodes)
    cells = cache.values * classes + rows.target.astype(np.int64)
    weights = np.broadcast_to(rows.weight, cells.shape)
    totals = np.bincount(cells.ravel(), weights.ravel(), nodes * classes)
    return np.asarray(totals, dtype=np.float64).reshape(nodes, classes)
