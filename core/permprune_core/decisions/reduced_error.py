"""What is particular to pruning decision trees: merging leaves, and reduced-error pruning."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from permprune_core.arrays import Bools, Floats, Ints, offsets_of, runs, stable_order
from permprune_core.backend import Backend, Cache
from permprune_core.formulas.proposals import leaf_proposals
from permprune_core.options import Metric, Options
from permprune_core.pruning.edits import Edits, apply_edits
from permprune_core.pruning.ledger import Decision, Ledger, Verdicts
from permprune_core.table import Table
from permprune_core.tree import Batch

ROWS_PER_LEAF = 4  # with fewer validation rows, the training counts must help to judge
_TRAINING_WEIGHT = 0.25  # a training gain is biased upwards, so it counts for less
_ROUNDING = 1e-12


def leaf_counts(batch: Batch) -> Ints:
    return np.bincount(batch.tree[batch.nodes["arity"] == 0], minlength=len(batch))


def count_classes(backend: Backend, cache: Cache, table: Table, classes: int) -> list[Floats]:
    """For each tree, a line per leaf of the rows of each class, at the weights as given."""
    if table.weight is not None:
        cache = replace(cache, rows=replace(cache.rows, weight=backend.upload(table.weight)))
    # One more class takes the labels that the trees do not know.
    counts = backend.class_counts(cache, classes + 1)[cache.batch.nodes["arity"] == 0, :classes]
    return [counts[a:b] for a, b in pairwise(offsets_of(leaf_counts(cache.batch)).tolist())]


def needs_training_counts(batch: Batch, rows: int) -> Bools:
    """Few rows leave branches unvisited, and only the training counts can then defend them."""
    return np.isnan(batch.nodes["gain"][batch.roots]) & (rows < ROWS_PER_LEAF * leaf_counts(batch))


def merges_equal_leaves(batch: Batch) -> Bools:
    """Whether every leaf below each node predicts what the node itself would."""
    value = batch.nodes["value"]
    is_leaf = batch.nodes["arity"] == 0
    least, greatest = np.where(is_leaf, value, np.inf), np.where(is_leaf, value, -np.inf)
    for children, parents in _levels(batch):
        np.minimum.at(least, parents, least[children])
        np.maximum.at(greatest, parents, greatest[children])
    with np.errstate(over="ignore"):
        # A regressor's stored mean of equal leaves may be off in its last bits.
        return np.maximum(greatest - value, value - least) <= _ROUNDING * np.abs(value)


def vetoed(batch: Batch, price: Floats) -> Bools:
    """Whether collapsing a node would add more than `price` of training loss per split removed."""
    is_split = batch.nodes["arity"] > 0
    excess = np.where(is_split, batch.nodes["gain"] - price[batch.tree], 0.0)
    for children, parents in _levels(batch):
        np.add.at(excess, parents, excess[children])
    return excess > 0


def split_prices(backend: Backend, cache: Cache, options: Options) -> Floats:
    """The training loss that a split of each tree must save to count as more than noise.

    Few validation rows cannot rescue a real split that was priced out, so they get a low price.
    """
    factor = float(np.clip(np.log2(cache.rows.count / 10), 1, 2.5))
    if options.loss in ("mismatch", "surprise"):
        return np.full(len(cache.batch), factor)
    errors = backend.losses(cache.rows, cache.outputs, "squared")
    return factor * backend.averages(cache.rows, errors)


def reduce_error(
    backend: Backend, cache: Cache, allowed: Bools, price: Floats, options: Options, ledger: Ledger
) -> Batch:
    """From the leaves up, collapse each split that does not pay its way.

    What it saves on the validation rows is added to what it saves on the training rows beyond its
    price, so a branch that no validation row visits is judged by the training rows alone.
    """
    batch = cache.batch
    is_split = batch.nodes["arity"] > 0
    as_leaf = backend.leaf_losses(cache, options.loss)
    # For each subtree as pruned so far: its validation loss, and its training gain over the price.
    loss = np.where(is_split, 0.0, as_leaf)
    excess = np.where(is_split, batch.nodes["gain"] - price[batch.tree], 0.0)
    units = _loss_per_training_loss(backend, cache, options)
    collapses = np.zeros(len(batch.nodes), dtype=np.bool_)
    for children, parents in _levels(batch):
        np.add.at(loss, parents, loss[children])
        np.add.at(excess, parents, excess[children])
        with np.errstate(all="ignore"):
            credit = _TRAINING_WEIGHT * np.nan_to_num(excess[parents] * units[batch.tree[parents]])
            harmless = as_leaf[parents] + credit <= loss[parents] * (1 + _ROUNDING)
        falling = parents[harmless & allowed[batch.tree[parents]]]
        collapses[falling], loss[falling], excess[falling] = True, as_leaf[falling], 0.0

    edits = leaf_proposals(batch)
    applied = _topmost(batch, edits, collapses[edits.node])
    decision = np.where(collapses[edits.node], Decision.OVERLAPPED, Decision.REJECTED)
    decision[~allowed[batch.tree[edits.node]]] = Decision.NOT_TESTED
    decision[applied] = Decision.APPLIED
    untested, identical = np.full(len(edits), np.nan), merges_equal_leaves(batch)[edits.node]
    ledger.add_round(
        batch, Verdicts(edits, untested, untested, decision.astype(np.int8), applied, identical)
    )
    return apply_edits(batch, edits[applied])


def _loss_per_training_loss(backend: Backend, cache: Cache, options: Options) -> Floats:
    """Training gains are in errors or squared errors, whatever loss was asked for."""
    if options.loss in ("squared", "mismatch", "surprise"):
        return np.ones(len(cache.batch))
    losses: tuple[Metric, ...] = (options.loss, "squared")
    asked, squared = (
        backend.averages(cache.rows, backend.losses(cache.rows, cache.outputs, loss))
        for loss in losses
    )
    with np.errstate(all="ignore"):
        return np.where(squared > 0, asked / squared, 1.0)


def _topmost(batch: Batch, edits: Edits, accepted: Bools) -> Ints:
    nodes, cells = edits.node[accepted], len(batch.nodes)
    opened = np.bincount(batch.start[nodes], minlength=cells) - np.bincount(nodes, minlength=cells)
    return np.flatnonzero(accepted & (offsets_of(opened)[1:][edits.node] == 0))


def _levels(batch: Batch) -> Iterator[tuple[Ints, Ints]]:
    """The nodes of each level with their parents, from the deepest up."""
    below_roots = stable_order(batch.depth)[len(batch) :]
    for level in reversed(list(runs(batch.depth[below_roots]))):
        yield below_roots[level], batch.links.parent[below_roots[level]]
