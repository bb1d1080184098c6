"""How much a formula's loss rises when one of its columns is shuffled."""

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.goals import sample_of, shuffled
from permprune_core.refining.settings import FITTED_ROWS
from permprune_core.refining.task import losses_on
from permprune_core.trees.arrays import Ints
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_LEAST_ROWS = 2000  # fewer are shuffled several times


def columns_of(batch: Batch, position: int) -> list[int]:
    nodes = batch.tree_at(position).nodes
    return sorted(set(nodes["column"][nodes["op"] == VARIABLE].tolist()))


def importances(
    backend: Backend, table: Table, options: Options, batch: Batch
) -> list[dict[int, float]]:
    """For each tree, by column."""
    columns = [columns_of(batch, position) for position in range(len(batch))]
    used = np.array(sorted(set().union(*columns)), dtype=np.int64)
    rows = backend.tests.load(_beside_its_shuffle(table, used, options.seed))
    is_variable, nodes = batch.nodes["op"] == VARIABLE, batch.nodes.copy()
    nodes["column"][is_variable] = used.searchsorted(nodes["column"][is_variable])
    narrowed, found = batch.with_trees(nodes, batch.offsets, batch.ids), []
    for position, own in enumerate(columns):
        tree = narrowed.tree_at(position).nodes
        variants = [tree]
        for place in used.searchsorted(own):
            variants.append(tree.copy())
            variants[-1]["column"][(tree["op"] == VARIABLE) & (tree["column"] == place)] += len(
                used
            )
        before, *after = losses_on(backend, rows, batch.holding(variants), options.loss).tolist()
        found.append({column: loss - before for column, loss in zip(own, after, strict=True)})
    return found


def _beside_its_shuffle(table: Table, used: Ints, seed: int) -> Table:
    table, _ = sample_of(table, FITTED_ROWS, seed)
    assert table.y is not None
    rows, repeats = len(table), -(-_LEAST_ROWS // len(table))
    order = shuffled(rows * repeats, seed, 1) % rows
    same, X = np.arange(rows * repeats) % rows, table.X[:, used]
    weight = None if table.weight is None else table.weight[same]
    return Table(np.hstack([X[same], X[order]]), table.y[same], weight)
