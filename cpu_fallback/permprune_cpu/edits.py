"""Proposes edits of formulas, and recomputes only the path from each edit to its root."""

import numpy as np

from permprune_core.backend.steps import (
    HOIST_LEVELS,
    LANES,
    Baseline,
    Edited,
    Evaluation,
    Outputs,
    Proposals,
    Variants,
)
from permprune_core.pruning.formulas.judge import constants_from
from permprune_core.trees.arrays import Bools, Floats, Ints, even_tiles, run_starts
from permprune_core.trees.edits import NO_SOURCE, Edits
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch
from permprune_cpu.baseline import matching, quietly, sums, weighted_means
from permprune_cpu.formulas import by_operator, compute


def means(evaluation: Evaluation) -> Floats:
    values = evaluation.stored[:, : evaluation.rows.count]
    steady = (values == values[:, :1]).all(axis=1)
    checkpoint()
    return np.where(steady, values[:, 0], weighted_means(values, evaluation.rows.stored.weight))


def propose(evaluation: Evaluation, baseline: Baseline) -> Proposals:
    batch, children = evaluation.batch, evaluation.batch.links.children
    constants = constants_from(batch, means(evaluation))
    constants = constants[batch.size[constants.node] > 1]
    children = children[_same_type(batch, children, batch.links.parent[children])]
    ancestors, descendants = _closest_descendants(evaluation)
    edits = Edits(
        np.concatenate([batch.links.parent[children], ancestors, constants.node]),
        np.concatenate([children, descendants, constants.source]),
        np.concatenate([np.zeros(len(children) + len(ancestors)), constants.value]),
    )
    edits = edits[_different(batch, edits)]

    variants = Edited(evaluation, edits, batch.ids_of(edits.node))
    identical = np.ones(len(edits), dtype=np.bool_)
    for first_rows in (LANES, None):  # most edits differ at once
        left = np.flatnonzero(identical)
        for tile in even_tiles(len(left), len(batch.nodes)):  # no larger than the values
            some = left[tile]
            identical[some] = identical_on(evaluation, baseline, variants[some], first_rows)
    return Proposals(edits, identical)


def _same_type(batch: Batch, one: Ints, other: Ints) -> Ints:
    return np.flatnonzero(batch.nodes["type"][one] == batch.nodes["type"][other])


def _closest_descendants(evaluation: Evaluation) -> tuple[Ints, Ints]:
    """Pairs nodes with their closest descendants. Ties go to the smaller, and then the earlier."""
    batch, values = evaluation.batch, evaluation.stored[:, : evaluation.rows.count]
    parent, source = batch.links.parent, batch.links.children
    node, pairs = parent[source], []
    for _ in range(HOIST_LEVELS - 1):
        has_parent = parent[node] >= 0
        node, source = parent[node[has_parent]], source[has_parent]
        fit = _same_type(batch, node, source)
        pairs.append((node[fit], source[fit], _distances(values[node[fit]], values[source[fit]])))
        checkpoint()
        if not len(node):
            break
    node, source, distance = map(np.concatenate, zip(*pairs, strict=True))
    order = np.lexsort((source, batch.size[source], distance, node))
    best = order[run_starts(node[order]) & np.isfinite(distance[order])]
    return node[best], source[best]


@quietly
def _distances(a: Floats, b: Floats) -> Floats:
    return sums(np.where(matching(a, b), 0.0, np.square(a - b)))


def _different(batch: Batch, edits: Edits) -> Ints:
    """Keeps, of the edits that put equal subtrees in one place, the first hoist, by node."""
    numbers: dict[tuple[float, ...], int] = {}  # one for each different subtree
    content: list[int] = []
    stack: list[int] = []
    for arity, *own in batch.nodes[["arity", "op", "column", "value", "threshold"]].tolist():
        operands = [stack.pop() for _ in range(arity)]
        content.append(numbers.setdefault((*own, *operands), len(numbers)))
        stack.append(content[-1])

    first: dict[tuple[int, int | None], int] = {}
    order = np.lexsort((edits.source, ~edits.hoists, edits.node))
    columns = (order, edits.node[order], edits.source[order], edits.value[order])
    for number, node, source, value in zip(*(each.tolist() for each in columns), strict=True):
        new = numbers.get((CONSTANT, 0, value, 0)) if source == NO_SOURCE else content[source]
        first.setdefault((node, new), number)
    return np.array(list(first.values()), dtype=np.int64)


def outputs_of(variants: Variants, cells: slice) -> Floats:
    """Returns the variants' outputs on some of the rows and probes."""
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
                for operand in batch.operands(parents)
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
                [value] = compute(batch, which, [values[k] for k in batch.operands(which)])
        outputs[turn] = values[batch.roots[batch.tree[at]]]
        checkpoint()
    return Outputs(outputs, np.arange(len(edits)), batch.ids_of(edits.node))


def _same_bits(a: Floats, b: Floats) -> Bools:
    """Returns whether values have the same bits, in which case nothing above them changes."""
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
