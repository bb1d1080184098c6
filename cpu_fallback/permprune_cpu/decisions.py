"""Decision trees. A row reaches a node exactly when its leaf lies in that node's slice."""

import numpy as np

from permprune_core.backend.steps import BLOCK_ROWS, LANES, Evaluation, Outputs, Rows
from permprune_core.pruning.decisions.reduced_error import swallowed_by
from permprune_core.trees.arrays import Floats, Ints, even_tiles
from permprune_core.trees.edits import Edits
from permprune_core.trees.losses import Metric, loss_between
from permprune_core.trees.operators import CODES
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch
from permprune_cpu.baseline import halved, quietly


def _as_leaves(batch: Batch, nodes: Ints, target: Floats) -> Floats:
    values: Floats = batch.nodes["value"][nodes]
    if batch.shares is not None:
        values = batch.shares[values.astype(np.int64), target.astype(np.int64)]
    return values


def route(rows: Rows, batch: Batch) -> Evaluation:
    at = np.repeat(batch.roots, rows.count)  # for each tree and row
    moving = np.arange(len(at))
    while len(moving := moving[batch.nodes["arity"][at[moving]] > 0]):
        x = rows.stored.columns[batch.nodes["column"][at[moving]], moving % rows.count]
        at[moving] = _next_nodes(batch, at[moving], x)
        checkpoint()
    leaves = at.reshape(len(batch), rows.count)
    matrix = _as_leaves(batch, leaves, rows.stored.target)
    return Evaluation(rows, batch, Outputs(matrix, np.arange(len(batch)), batch.ids), leaves)


@quietly
def _next_nodes(batch: Batch, at: Ints, x: Floats) -> Ints:
    nodes, links = batch.nodes, batch.links
    op, arity, first = nodes["op"][at], nodes["arity"][at], links.first_child[at]
    x = np.where(op == CODES["split_float32"], x.astype(np.float32), x)
    branch = nodes["missing"][at]
    for slot in range(arity.max() - 1, -1, -1):  # backwards, so that the first match stays
        condition = nodes["branch"][links.children[first + np.minimum(slot, arity - 1)]]
        matches = np.where(op == CODES["split_category"], x == condition, x <= condition)
        branch[matches & (slot < arity)] = slot
    return links.children[first + branch]


def collapse(routed: Evaluation, edits: Edits, wanted: Ints, in_turn: bool) -> Outputs:
    batch, node = routed.batch, edits.node[wanted]
    leaves = routed.stored[batch.tree[node]]
    if in_turn:
        edit = swallowed_by(batch, edits)[leaves]
        ends = np.where(edit <= wanted[:, None], edits.node.take(edit, mode="clip"), leaves)
    else:
        below = (batch.start[node, None] <= leaves) & (leaves <= node[:, None])
        ends = np.where(below, node[:, None], leaves)
    checkpoint()
    matrix = _as_leaves(batch, ends, routed.rows.stored.target)
    return Outputs(matrix, np.arange(len(node)), batch.ids_of(node))


def leaf_losses(evaluation: Evaluation, loss: Metric) -> Floats:
    totals = np.zeros(len(evaluation.batch.nodes))
    for block in even_tiles(evaluation.rows.count, BLOCK_ROWS):
        _add_leaf_losses(evaluation, loss, block, totals)
        checkpoint()
    return totals


@quietly
def _add_leaf_losses(evaluation: Evaluation, loss: Metric, block: slice, totals: Floats) -> None:
    batch, data = evaluation.batch, evaluation.rows.stored
    lanes = np.zeros((len(totals), LANES))
    at, rows = evaluation.stored[:, block].flatten(), np.tile(np.r_[block], len(batch))
    depth = batch.depth[at]
    for level in range(depth.max(), -1, -1):  # a node's rows all pass it at once, in order
        here = np.flatnonzero(depth >= level)
        target, weight = data.target[rows[here]], data.weight[rows[here]]
        losses = weight * loss_between(_as_leaves(batch, at[here], target), target, loss)
        np.add.at(lanes, (at[here], rows[here] % LANES), losses)
        at[here] = batch.links.parent[at[here]]
    totals += halved(lanes)


def class_counts(evaluation: Evaluation, classes: int, weight: Floats) -> Floats:
    nodes = len(evaluation.batch.nodes)
    cells = evaluation.stored * classes + evaluation.rows.stored.target.astype(np.int64)
    totals = np.bincount(
        cells.ravel(), np.broadcast_to(weight, cells.shape).ravel(), nodes * classes
    )
    checkpoint()
    return np.asarray(totals, dtype=np.float64).reshape(nodes, classes)
