"""How much a formula's loss rises when one of its columns is shuffled."""

import math

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.goals import sample_of, shuffled
from permprune_core.refining.context import losses_on
from permprune_core.refining.options import FITTED_ROWS
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, columns_read, with_columns

_LEAST_ROWS = 2000  # fewer are shuffled several times


def importances(
    backend: Backend, table: Table, options: Options, batch: Batch
) -> list[dict[int, float]]:
    """Returns for each tree the rise in its loss, by the column that is shuffled."""
    batch, columns = batch.narrowed()
    table = sample_of(table, FITTED_ROWS, options.seed)[0].narrowed(columns)
    count, places = len(table) * math.ceil(_LEAST_ROWS / len(table)), np.arange(len(columns))
    same, mixed = (
        table.take(rows % len(table))
        for rows in (np.arange(count), shuffled(count, options.seed, 1))
    )
    # The shuffled columns stand beside the others, and a variant reads one of them.
    rows, found = backend.tests.load(Table(np.hstack([same.X, mixed.X]), same.y, same.weight)), []
    for position in range(len(batch)):
        read = columns_read(tree := batch.tree_at(position).nodes)
        variants = [with_columns(tree, places + len(places) * (places == own)) for own in read]
        before, *after = losses_on(
            backend, rows, batch.holding([tree, *variants]), options.loss
        ).tolist()
        found.append(
            {int(columns[own]): loss - before for own, loss in zip(read, after, strict=True)}
        )
    return found
