"""The outputs of edited formulas. Only the path from an edit to its root is recomputed."""

import numpy as np

from permprune_core.backend.steps import Baseline, Evaluation, Outputs, Variants
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.edits import NO_SOURCE, Edits
from permprune_core.trees.progress import checkpoint
from permprune_cpu.operators import by_operator, compute, operands_of


def outputs_of(variants: Variants, cells: slice) -> Floats:
    """On some of the rows and probes."""
    if isinstance(variants, Outputs):
        return variants.matrix[variants.places, cells]
    batch, edits = variants.evaluation.batch, variants.edits
    values = variants.evaluation.stored[:, cells]
    # Each edit carries its values up from where it stands. All climb together, level by level.
    carried = np.where(edits.hoists[:, None], values[edits.source], edits.value[:, None])
    at, depth = edits.node.copy(), batch.depth[edits.node]
    idle = _same_bits(carried, values[at])
    carried[idle], depth[idle] = values[batch.roots[batch.tree[at[idle]]]], 0
    for level in range(depth.max(initial=0), 0, -1):
        climbing = np.flatnonzero(depth >= level)
        for alike in by_operator(batch, batch.links.parent[at[climbing]]):
            some = climbing[alike]
            parents, own = batch.links.parent[at[some]], carried[some]
            operands = [
                np.where((operand == at[some])[:, None], own, values[operand])
                for operand in operands_of(batch, parents)
            ]
            carried[some], at[some] = compute(batch, parents, operands), parents
        checkpoint()
    return carried


def in_turn(evaluation: Evaluation, edits: Edits) -> Outputs:
    batch, values = evaluation.batch, evaluation.stored
    parent = batch.links.parent.tolist()
    outputs = np.empty((len(edits), values.shape[1]))
    hoisted_to: dict[int, int] = {}
    for turn, (at, source) in enumerate(
        zip(edits.node.tolist(), edits.source.tolist(), strict=True)
    ):
        if source == NO_SOURCE:
            value = np.full(values.shape[1], edits.value[turn])
        else:
            value, hoisted_to[source] = values[source], at
        while not _same_bits(value, values[at]):
            values[at] = value
            if at in hoisted_to:  # the nodes between are gone
                at = hoisted_to[at]
            elif parent[at] >= 0:
                at, which = parent[at], np.array([parent[at]])
                [value] = compute(batch, which, [values[k] for k in operands_of(batch, which)])
        outputs[turn] = values[batch.roots[batch.tree[at]]]
        checkpoint()
    return Outputs(outputs, np.arange(len(edits)), batch.ids_of(edits.node))


def _same_bits(a: Floats, b: Floats) -> Bools:
    """A value with the very bits that it replaces changes nothing above it."""
    return np.all(a.view(np.int64) == b.view(np.int64), axis=-1)


def identical(evaluation: Evaluation, baseline: Baseline, variants: Variants) -> Bools:
    return identical_on(evaluation, baseline, variants, None)


def identical_on(
    evaluation: Evaluation, baseline: Baseline, variants: Variants, first_rows: int | None
) -> Bools:
    trees: Ints = np.searchsorted(evaluation.batch.ids, variants.ids)
    outputs = outputs_of(variants, slice(first_rows))
    current = evaluation.outputs.matrix[trees, :first_rows]
    return baseline.stored.alike(outputs, current, variants.ids).all(axis=1)
