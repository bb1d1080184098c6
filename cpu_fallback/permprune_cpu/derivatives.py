"""The derivative of a node by one of its operands."""

from typing import Any

import numpy as np

from permprune_core.text.forms.named_nodes import NamedNode, partials
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import FUNCTIONS, OWN, PARAMETERS, TABLE, VARIABLE, Operator
from permprune_core.trees.tree import Batch
from permprune_cpu.operators import apply, compute, in_a_body

_DIFFERENCE_STEP = 1e-6


def partial_of(batch: Batch, nodes: Ints, own: Floats, operands: list[Floats], slot: int) -> Floats:
    """For nodes that share one operator, and have the values `own`."""
    op, column = batch.nodes[["op", "column"]][nodes[0]].item()
    if op != OWN and len(operands) > TABLE[op].arity:  # it selects one of them
        return np.equal(operands[slot], own).astype(np.float64)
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


def _from_the_table(
    operator: Operator, operands: list[Floats], slot: int, threshold: Any
) -> Floats:
    partial = _evaluated(partials(operator.name)[slot], operands)
    if operator.protection:
        return np.where(operator.is_guarded(operands[-1], threshold), 0.0, partial)
    return partial


def _through_the_body(definition: Definition, parameters: list[Floats], by: int) -> Floats:
    """Each node's slope goes up beside its value."""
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
