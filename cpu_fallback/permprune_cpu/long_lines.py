"""`forward` and `vary` for many rows, one node at a time.

A call on one long line is worth its overhead, and spares gathering operands into a batch.
"""

from typing import Any

import numpy as np

from permprune_core.arrays import Floats
from permprune_core.backend import Cache, Rows
from permprune_core.operators import CONSTANT
from permprune_core.pruning.edits import NO_SOURCE, Edits
from permprune_core.tree import Batch
from permprune_cpu.operators import EXACT_PAIRS, compute_line

LONG = 1500  # rows


def node_values(rows: Rows, batch: Batch) -> Floats:
    values = np.empty((len(batch.nodes), rows.count))
    stack: list[Floats] = []
    for node, line in zip(batch.nodes.tolist(), values, strict=True):
        op, arity, _, _, column, _, value, _ = node
        if arity:
            compute_line(batch, node, stack[-arity:], line)
            del stack[-arity:]
        else:
            line[:] = value if op == CONSTANT else rows.columns[column]
        stack.append(line)
    return values


def outputs(rows: Rows, batch: Batch) -> Floats:
    """Reuses a few lines, which stay in the processor's cache."""
    results = np.empty((len(batch), rows.count))
    columns = list(rows.columns)
    spare: list[Floats] = []
    for result, nodes in zip(results, batch.unpack(), strict=True):
        stack: list[Any] = []  # lines, and constants as plain numbers
        owned: list[Floats | None] = []
        for node in nodes.tolist():
            op, arity, _, _, column, _, value, _ = node
            if not arity:
                stack.append(value if op == CONSTANT else columns[column])
                owned.append(None)
                continue
            line, operands = spare.pop() if spare else np.empty(rows.count), stack[-arity:]
            if arity == 2 and op in EXACT_PAIRS:
                EXACT_PAIRS[op](*operands, line)
            else:
                operands = [np.full_like(line, x) if type(x) is float else x for x in operands]
                compute_line(batch, node, operands, line)
            spare += [each for each in owned[-arity:] if each is not None]
            stack[-arity:] = owned[-arity:] = [line]
        result[:] = stack[0]
    return results


def vary(cache: Cache, edits: Edits) -> Floats:
    batch, values = cache.batch, cache.values
    first, last = (edits.node.min(), edits.node.max())
    span = slice(batch.offsets[batch.tree[first]], batch.offsets[batch.tree[last] + 1])
    nodes = dict(enumerate(batch.nodes[span].tolist(), span.start))
    links = batch.links

    results, spare = np.empty((len(edits), cache.rows.count)), np.empty((2, cache.rows.count))
    changes = zip(edits.node.tolist(), edits.source.tolist(), edits.value.tolist(), strict=True)
    for result, (at, source, constant) in zip(results, changes, strict=True):
        line = np.full_like(result, constant) if source == NO_SOURCE else values[source]
        for step in range(batch.depth[at]):
            # A value with the very bits that it replaces changes nothing above it.
            if line[0] == values[at, 0] and line.tobytes() == values[at].tobytes():
                line = cache.outputs[batch.tree[at]]
                break
            parent = links.parent[at]
            children = links.children[links.first_child[parent] :][: nodes[parent][1]].tolist()
            operands = [line if child == at else values[child] for child in children]
            at, line = parent, spare[step % 2]
            compute_line(batch, nodes[parent], operands, line)
        result[:] = line
    return results
