"""Whether residuals are as independent as the test assumes."""

import numpy as np

from permprune_core.backend.steps import Backend, Outputs, Rows
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import NUMERIC_LOSSES, least_loss
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table

_FEWEST_ROWS = 30  # that can show a correlation


def serial_correlations(backend: Backend, rows: Rows, outputs: Outputs, options: Options) -> Floats:
    """Returns Durbin and Watson's correlation of neighbouring residuals, or 0 if of no concern."""
    is_tested = options.loss in NUMERIC_LOSSES and options.rule != "identical"
    if not is_tested or rows.table.groups is not None or rows.count < _FEWEST_ROWS:
        return np.zeros(len(outputs.ids))
    total, squares, steps = backend.tests.residual_sums(rows, outputs, options.loss).T
    assert rows.table.y is not None
    is_noise = squares > rows.count * least_loss(rows.table.y, options.loss)
    with np.errstate(all="ignore"):
        spread = squares - total * total / rows.count
        found = 1 - steps / spread / 2
    return np.where(is_noise & (spread > 1e-9 * squares) & np.isfinite(found), found, 0.0)


@np.errstate(all="ignore")
def design_effects(residuals: Floats, table: Table) -> Floats:
    """Returns how many rows say as much as one independent row would, for each vector."""
    members, offsets = table.members
    sums = np.add.reduceat(residuals[:, members], offsets[:-1], axis=1)
    effects = np.square(sums).sum(axis=1) / np.square(residuals).sum(axis=1)
    return np.clip(np.nan_to_num(effects), 1, len(table) / table.group_count)
