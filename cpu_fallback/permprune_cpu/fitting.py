"""Each tree's residuals and derivatives, from one pass up and one pass down."""

from dataclasses import dataclass, field

import numpy as np

from permprune_core.backend.steps import LEADING_VECTORS, Problem, Rows, Targets
from permprune_core.trees.arrays import Floats, Ints, runs
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.operators import PRODUCT
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch
from permprune_cpu import products
from permprune_cpu.derivatives import partial_of
from permprune_cpu.formulas import node_values
from permprune_cpu.operators import by_operator, operands_of
from permprune_cpu.sums import quietly, sums


@dataclass
class Linearisation:
    targets: Targets
    problem: Problem
    vectors: Floats = field(init=False)  # from the last call of `gram`


def load_targets(rows: Rows, values: Floats, weights: Floats, floors: Floats) -> object:
    return values, np.sqrt(weights), floors[:, None]


def prepare(targets: Targets, problem: Problem) -> Linearisation:
    return Linearisation(targets, problem)


def gram(rows: Rows, prepared: Linearisation, chosen: Ints, constants: Floats) -> Floats:
    problem = prepared.problem.take(chosen)
    batch, firsts = problem.holding(constants), problem.first_vectors
    values = node_values(rows.stored.columns, batch)
    losses, residuals, scales = _weighed(prepared.targets, batch.ids, values[batch.roots])
    slopes = _slopes(batch, values, scales)
    if PRODUCT in batch.nodes["op"]:
        products.pass_down(rows.stored.columns, batch, slopes)

    own = prepared.vectors = np.empty((firsts[-1], rows.count))
    own[firsts[:-1]], own[firsts[:-1] + 1] = losses, residuals
    owners, places = batch.tree[problem.free], problem.places[problem.free]
    targets, recurs = firsts[owners] + LEADING_VECTORS + places, problem.recurs[problem.free]
    own[targets[~recurs]] = slopes[problem.free[~recurs]]
    with np.errstate(all="ignore"):  # from the last node back, as the kernels add them
        np.add.at(own, targets[recurs][::-1], slopes[problem.free[recurs][::-1]])
    order = constants.shape[1] + LEADING_VECTORS
    matrices = np.zeros((len(chosen), order, order))
    matrices[:, 0, 0] = _products(losses, losses)
    for column in range(1, order):
        tree, row = np.nonzero(np.arange(column, order) < np.diff(firsts)[:, None])
        found = _products(own[firsts[tree] + column], own[firsts[tree] + column + row])
        matrices[tree, column, column + row] = matrices[tree, column + row, column] = found
    return matrices


def vectors(rows: Rows, prepared: Linearisation) -> Floats:
    return prepared.vectors


@quietly
def _products(first: Floats, second: Floats) -> Floats:
    return sums(first * second)


def _finite_or_zero(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


@quietly
def _weighed(targets: Targets, ids: Ints, outputs: Floats) -> tuple[Floats, Floats, Floats]:
    """The roots of the losses, the residuals, and the weights of the derivatives."""
    y, weight, floor = (each[ids] for each in targets.stored)
    working = LOSSES[targets.loss].working
    assert working
    root, residual, scale = working.numpy(outputs, y, floor)
    root, residual = (np.where(weight > 0, weight * each, 0.0) for each in (root, residual))
    return root, residual, _finite_or_zero(weight * scale)


def _slopes(batch: Batch, values: Floats, at_roots: Floats) -> Floats:
    """The derivative of its tree's weighted output by each node, or 0 where there is none."""
    slopes = np.empty_like(values)
    slopes[batch.roots] = at_roots
    inner = np.flatnonzero((batch.nodes["arity"] > 0) & (batch.nodes["op"] != PRODUCT))
    highest_first = inner[np.argsort(batch.depth[inner])]
    for run in runs(batch.depth[highest_first]):
        level = highest_first[run]
        for parents in (level[alike] for alike in by_operator(batch, level)):
            children = operands_of(batch, parents)
            operands = [values[child] for child in children]
            for slot, child in enumerate(children):
                with np.errstate(all="ignore"):
                    partial = partial_of(batch, parents, values[parents], operands, slot)
                    slopes[child] = _finite_or_zero(slopes[parents] * partial)
        checkpoint()
    return slopes
