"""Each tree's residuals and derivatives, from one pass up and one pass down."""

from dataclasses import dataclass, field

import numpy as np

from permprune_core.backend.steps import LEADING_VECTORS, Outputs, Problem, Rows, Targets
from permprune_core.trees.arrays import Floats, Ints, even_tiles, runs
from permprune_core.trees.tree import Batch
from permprune_core.trees.work import Work
from permprune_cpu.derivatives import partial_of
from permprune_cpu.formulas import node_values
from permprune_cpu.operators import by_operator, operands_of
from permprune_cpu.sums import quietly, sums

_CELLS_AT_A_TIME = 2**20


@dataclass
class Linearisation:
    """The arrays have a vector for each node, and hold what the last call of `gram` found."""

    targets: Targets
    problem: Problem
    values: Floats = field(init=False)
    slopes: Floats = field(init=False)
    vectors: Floats = field(init=False)


def load_targets(rows: Rows, values: Floats, weights: Floats, floors: Floats) -> object:
    return values, np.sqrt(weights), floors[:, None]


def prepare(targets: Targets, problem: Problem, keeps_nodes: bool) -> Linearisation:
    return Linearisation(targets, problem)


def gram(rows: Rows, prepared: Linearisation, chosen: Ints, constants: Floats) -> Work[Floats]:
    problem = prepared.problem.take(chosen)
    batch, firsts = problem.holding(constants), problem.first_vectors
    prepared.values = yield from node_values(rows.stored.columns, batch)
    losses, residuals, scales = _weighed(prepared.targets, batch.ids, prepared.values[batch.roots])
    prepared.slopes = yield from _slopes(batch, prepared.values, scales)

    own = prepared.vectors = np.empty((firsts[-1], rows.count))
    own[firsts[:-1]], own[firsts[:-1] + 1] = losses, residuals
    owners, places = batch.tree[problem.free], problem.places[problem.free]
    own[firsts[owners] + LEADING_VECTORS + places] = prepared.slopes[problem.free]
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


def stand_ins(
    rows: Rows, prepared: Linearisation, pairs: Ints, bank: Outputs, columns: int
) -> Work[Floats]:
    products, firsts = np.zeros((pairs.shape[1], columns)), prepared.problem.first_vectors
    everything = np.vstack([prepared.values, bank.matrix[::-1]])  # -1 is the bank's first
    for part in even_tiles(len(products), _CELLS_AT_A_TIME // rows.count):
        trees, nodes, sources = pairs[:, part]
        slopes, own = prepared.slopes[nodes], products[part]
        effect = _effect(slopes, everything[sources])
        for column, other in enumerate([effect, slopes, _effect(slopes, everything[nodes])]):
            own[:, column] = _products(effect, other)
        for place in range(1, columns - 2):
            has = place < np.diff(firsts)[trees]
            own[has, 2 + place] = _products(
                effect[has], prepared.vectors[firsts[trees[has]] + place]
            )
        yield 0
    return products


@quietly
def _products(first: Floats, second: Floats) -> Floats:
    return sums(first * second)


@quietly
def _effect(slopes: Floats, values: Floats) -> Floats:
    return np.where(slopes != 0, slopes * values, 0.0)


def _finite_or_zero(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


def _softplus(a: Floats) -> Floats:
    return np.maximum(a, 0.0) + np.log1p(np.exp(-np.abs(a)))


@quietly
def _weighed(targets: Targets, ids: Ints, outputs: Floats) -> tuple[Floats, Floats, Floats]:
    """The roots of the losses, the residuals, and the weights of the derivatives."""
    y, weight, floor = (each[ids] for each in targets.stored)
    loss = gap = y - outputs
    scale = np.ones_like(gap)
    if targets.loss == "absolute":
        scale = 1.0 / np.sqrt(np.fmax(np.abs(gap), floor))
        loss, gap = np.sqrt(np.abs(gap)), gap * scale
    elif targets.loss == "log":
        p = 1.0 / (1.0 + np.exp(-outputs))
        loss = np.sqrt(y * _softplus(-outputs) + (1.0 - y) * _softplus(outputs))
        scale = np.sqrt(np.fmax(p * (1.0 - p), floor))
        gap = (y - p) / scale
    loss, gap = (np.where(weight > 0, weight * each, 0.0) for each in (loss, gap))
    return loss, gap, _finite_or_zero(weight * scale)


def _slopes(batch: Batch, values: Floats, at_roots: Floats) -> Work[Floats]:
    """The derivative of its tree's weighted output by each node, or 0 where there is none."""
    slopes = np.empty_like(values)
    slopes[batch.roots] = at_roots
    inner = np.flatnonzero(batch.nodes["arity"])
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
        yield 0
    return slopes
