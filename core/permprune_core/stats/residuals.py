"""How far residuals depend on each other, and the runs of rows that a test then takes as one."""

from collections.abc import Iterator

import numpy as np

from permprune_core.backend.steps import Backend, Outputs, Rows
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.losses import NUMERIC_LOSSES, Metric
from permprune_core.trees.table import Table

# A correlation needs both a size that matters and so many standard deviations.
_STRONG_CORRELATION, _DEVIATIONS = 0.3, 3.5
_FEWEST_ROWS = 30  # that can show one
_BLOCK = 3  # in design effects
FEWEST_BLOCKS = 12  # so that a test can still reach a p of 0.0003


def may_be_a_series(table: Table, loss: Metric) -> bool:
    """Returns whether the rows could be tested in blocks, if their residuals called for that."""
    return loss in NUMERIC_LOSSES and table.groups is None and len(table) >= _FEWEST_ROWS


def block_rows(backend: Backend, rows: Rows, outputs: Outputs, loss: Metric) -> Ints:
    """Returns for each tree how many neighbouring rows count as one, by its residuals."""
    sums = backend.tests.residual_sums(rows, outputs, loss)
    is_noise = sums[:, 1] > rows.count * rows.table.least_loss(loss)
    return np.where(is_noise, _block_rows(sums, rows.count), 1)


@np.errstate(all="ignore")
def block_rows_of(values: Floats) -> Ints:
    """Returns the same for each vector of values."""
    sums = [own.sum(axis=1) for own in (values, np.square(values), np.square(np.diff(values)))]
    return _block_rows(np.transpose(sums), values.shape[1])


@np.errstate(all="ignore")
def _block_rows(sums: Floats, rows: int) -> Ints:
    """Goes by Durbin and Watson's correlation. It gives powers of 2, so that trees share them."""
    total, squares, steps = sums.T
    spread = squares - total * total / rows
    correlations = 1 - steps / spread / 2
    is_series = correlations > max(_STRONG_CORRELATION, _DEVIATIONS / np.sqrt(rows))
    wanted = 2 ** np.rint(np.log2(_BLOCK * (1 + correlations) / (1 - correlations)))
    sizes = np.fmin(wanted, max(rows // FEWEST_BLOCKS, 1))
    return np.where(is_series & (spread > 1e-9 * squares), sizes, 1).astype(np.int64)


def by_blocks(table: Table, sizes: Ints) -> Iterator[tuple[Table, Ints]]:
    """Yields the table in blocks of each size, with the positions that have that size."""
    for size in np.unique(sizes).tolist():
        yield table.in_blocks(size), np.flatnonzero(sizes == size)


@np.errstate(all="ignore")
def design_effects(residuals: Floats, table: Table) -> Floats:
    """Returns how many rows say as much as one independent row would, for each vector."""
    members, offsets = table.members
    sums = np.add.reduceat(residuals[:, members], offsets[:-1], axis=1)
    effects = np.square(sums).sum(axis=1) / np.square(residuals).sum(axis=1)
    return np.clip(np.nan_to_num(effects), 1, len(table) / table.group_count)
