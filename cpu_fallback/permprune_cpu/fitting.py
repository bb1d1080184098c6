"""Each tree's residuals and derivatives, from one pass up and one pass down."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from permprune_core.backend.steps import (
    LEADING_VECTORS,
    LEAST_NEW,
    Outputs,
    Problem,
    Regressions,
    Rows,
    Targets,
)
from permprune_core.text.forms.named_nodes import NamedNode, partials
from permprune_core.trees.arrays import Floats, Ints, runs
from permprune_core.trees.definition import Definition
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.operators import (
    FUNCTIONS,
    OWN,
    PARAMETERS,
    PRODUCT,
    TABLE,
    VARIABLE,
    Operator,
)
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch
from permprune_cpu.baseline import predictions, quietly, sums
from permprune_cpu.formulas import (
    apply,
    by_operator,
    compute,
    in_a_body,
    node_values,
    pass_down_products,
)

_DIFFERENCE_STEP = 1e-6


@dataclass
class Linearisation:
    targets: Targets
    problem: Problem


def load_targets(rows: Rows, values: Floats, weights: Floats, floors: Floats) -> object:
    return values, np.sqrt(weights), floors[:, None]


def prepare(targets: Targets, problem: Problem) -> Linearisation:
    return Linearisation(targets, problem)


def vectors(rows: Rows, prepared: Linearisation, constants: Floats) -> Floats:
    problem = prepared.problem
    batch, firsts = problem.holding(constants), problem.first_vectors
    values = node_values(rows.stored.columns, batch)
    losses, residuals, scales = _weighed(prepared.targets, batch.ids, values[batch.roots])
    slopes = _slopes(batch, values, scales)
    if PRODUCT in batch.nodes["op"]:
        pass_down_products(rows.stored.columns, batch, slopes)

    own = np.empty((firsts[-1], rows.count))
    own[firsts[:-1]], own[firsts[:-1] + 1] = losses, residuals
    owners, places = batch.tree[problem.free], problem.places[problem.free]
    targets, recurs = firsts[owners] + LEADING_VECTORS + places, problem.recurs[problem.free]
    own[targets[~recurs]] = slopes[problem.free[~recurs]]
    with np.errstate(all="ignore"):  # from the last node back, as the kernels add them
        np.add.at(own, targets[recurs][::-1], slopes[problem.free[recurs][::-1]])
    return own


def gram(rows: Rows, prepared: Linearisation, chosen: Ints, constants: Floats) -> Floats:
    problem = prepared.problem.take(chosen)
    own = vectors(rows, Linearisation(prepared.targets, problem), constants)
    firsts, order = problem.first_vectors, constants.shape[1] + LEADING_VECTORS
    matrices = np.zeros((len(chosen), order, order))
    matrices[:, 0, 0] = _products(own[firsts[:-1]], own[firsts[:-1]])
    for count in np.unique(counts := np.diff(firsts)).tolist():
        trees = np.flatnonzero(counts == count)
        block = own[firsts[trees, None] + np.arange(count)]
        for column in range(1, count):
            found = _products(block[:, column, None], block[:, column:])
            matrices[trees, column, column:count] = matrices[trees, column:count, column] = found
    return matrices


def regress(rows: Rows, sets: Sequence[Regressions]) -> list[Floats]:
    return [_falls(rows, *each) for each in sets]


@quietly
def _falls(rows: Rows, outputs: Outputs, firsts: Ints, vectors: Floats) -> Floats:
    own, starts = predictions(rows, outputs).T, firsts[:-1]
    whole, squares = vectors[starts] @ np.square(own), np.square(vectors @ own)
    along = squares[starts + 1]
    squares[starts] = squares[starts + 1] = 0
    left = whole - np.add.reduceat(squares, starts)
    return _finite_or_zero(np.where(left > LEAST_NEW * whole, along / left, 0.0))


@quietly
def _products(first: Floats, second: Floats) -> Floats:
    cells = first * second
    return sums(cells.reshape(-1, cells.shape[-1])).reshape(cells.shape[:-1])


def _finite_or_zero(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


@quietly
def _weighed(targets: Targets, ids: Ints, outputs: Floats) -> tuple[Floats, Floats, Floats]:
    """Returns the roots of the losses, the residuals, and the weights of the derivatives."""
    y, weight, floor = (each[ids] for each in targets.stored)
    working = LOSSES[targets.loss].working
    assert working
    root, residual, scale = working.numpy(outputs, y, floor)
    root, residual = (np.where(weight > 0, weight * each, 0.0) for each in (root, residual))
    return root, residual, _finite_or_zero(weight * scale)


def _slopes(batch: Batch, values: Floats, at_roots: Floats) -> Floats:
    """Returns the derivative of its tree's weighted output by each node, or 0 if there is none."""
    slopes = np.empty_like(values)
    slopes[batch.roots] = at_roots
    inner = np.flatnonzero((batch.nodes["arity"] > 0) & (batch.nodes["op"] != PRODUCT))
    highest_first = inner[np.argsort(batch.depth[inner])]
    for run in runs(batch.depth[highest_first]):
        level = highest_first[run]
        for parents in (level[alike] for alike in by_operator(batch, level)):
            children = batch.operands(parents)
            operands = [values[child] for child in children]
            for slot, child in enumerate(children):
                with np.errstate(all="ignore"):
                    partial = partial_of(batch, parents, values[parents], operands, slot)
                    slopes[child] = _finite_or_zero(slopes[parents] * partial)
        checkpoint()
    return slopes


def partial_of(batch: Batch, nodes: Ints, own: Floats, operands: list[Floats], slot: int) -> Floats:
    """Returns the derivative by one operand, of like nodes that have the values `own`."""
    op, column = batch.nodes[["op", "column"]][nodes[0]].item()
    if TABLE[op].name == "piecewise":  # the first case that holds takes it all
        conditions = [each != 0 for each in operands[1::2]]
        return np.asarray(np.select(conditions, range(0, len(operands), 2), -1) == slot, np.float64)
    if op != OWN and len(operands) > TABLE[op].arity:
        return _of_many(TABLE[op].name, own, operands, slot)
    if op != OWN:
        return _from_the_table(TABLE[op], operands, slot, batch.nodes["threshold"][nodes, None])
    if isinstance(function := batch.own_functions[column], Definition):
        return _through_the_body(function, operands, slot)
    step = _DIFFERENCE_STEP * np.where(operands[slot] != 0, np.abs(operands[slot]), 1.0)
    above, below = (
        compute(batch, nodes, [*operands[:slot], operands[slot] + by, *operands[slot + 1 :]])
        for by in (step, -step)
    )
    return (above - below) / (2 * step)


def _of_many(name: str, own: Floats, operands: list[Floats], slot: int) -> Floats:
    """Returns the derivative by one of three or more operands, which are folded from the left."""
    if name in ("add", "sub"):
        return np.full_like(own, -1.0 if name == "sub" and slot else 1.0)
    if name == "div" and slot:
        return -own / operands[slot]
    if name in ("mul", "div"):
        others = reduce(np.multiply, [*operands[:slot], *operands[slot + 1 :]])
        return others if name == "mul" else 1.0 / others
    return np.equal(operands[slot], own).astype(np.float64)  # it selects one of them


def _from_the_table(
    operator: Operator, operands: list[Floats], slot: int, threshold: Any
) -> Floats:
    partial = _evaluated(partials(operator.name)[slot], operands)
    if operator.protection:
        return np.where(operator.is_guarded(operands[-1], threshold), 0.0, partial)
    return partial


def _through_the_body(definition: Definition, parameters: list[Floats], by: int) -> Floats:
    """Returns a definition's derivative, by carrying each node's slope up beside its value."""
    values: list[Floats] = []
    slopes: list[Floats] = []
    for node in definition.body:
        first = len(values) - node["arity"]
        slope = np.full_like(parameters[0], node["op"] == VARIABLE and node["column"] == by)
        for slot, inner in enumerate(slopes[first:]):
            partial = _from_the_table(TABLE[node["op"]], values[first:], slot, node["threshold"])
            slope += np.where((inner != 0) & (partial != 0), inner * partial, 0.0)
        values[first:], slopes[first:] = [in_a_body(node, values[first:], parameters)], [slope]
    return slopes[0]


def _evaluated(formula: tuple[NamedNode, ...], operands: list[Floats]) -> Floats:
    stack: list[Floats] = []
    for term in formula:
        if term.arity:
            stack[-term.arity :] = [apply(FUNCTIONS[term.op], stack[-term.arity :])]
        elif term.op == "variable":
            stack.append(operands[PARAMETERS.index(term.name)])
        else:
            stack.append(np.full_like(operands[0], term.value))
    return stack[0]
