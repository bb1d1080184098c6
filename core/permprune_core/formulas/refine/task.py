"""What every tree of one request is refined with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from permprune_core.arrays import Floats
from permprune_core.backend import Backend
from permprune_core.formulas.probes import WIDENING, make_probes
from permprune_core.formulas.refine.expressions import Head
from permprune_core.formulas.refine.goals import sample_of
from permprune_core.formulas.refine.settings import FITTED_ROWS, Settings
from permprune_core.options import Options
from permprune_core.table import Table
from permprune_core.tree import Batch
from permprune_core.work import Work

_GAPS_BEYOND = 4  # of the mean gap between rows


@dataclass(frozen=True)
class Task:
    backend: Backend
    validation: Table
    training: Table | None
    options: Options
    settings: Settings
    offered: Sequence[Head]  # the operators that the user's tool has, whatever the tree

    @cached_property
    def probes(self) -> Table:
        return make_probes(self.validation, self.options.seed)

    @cached_property
    def near_probes(self) -> Table:
        """They reach only as far beyond the rows as a few new rows would.

        A formula that is fitted to data need not follow the submitted tree where that goes wild.
        """
        rows = len(self.validation) + len(self.training or ())
        return make_probes(self.validation, self.options.seed, min(WIDENING, _GAPS_BEYOND / rows))

    @cached_property
    def labelled(self) -> Table:
        """The rows that constants are fitted to, if to any."""
        return sample_of(self.training or self.validation, FITTED_ROWS, self.options.seed)[0]

    @cached_property
    def limits(self) -> Floats:
        """The least and the greatest value of each column."""
        tables = filter(None, (self.validation, self.training))
        X = np.vstack([table.X for table in tables])
        finite = np.where(np.isfinite(X), X, np.nan)
        return np.array([np.fmin.reduce(finite), np.fmax.reduce(finite)])

    @cached_property
    def positive_columns(self) -> set[int]:
        return set(np.flatnonzero(self.limits[0] > 0).tolist())

    def outputs(self, batch: Batch, X: Floats) -> Work[Floats]:
        rows, found = self.backend.tests.load(Table(X)), []
        for tile in batch.tiles(self.backend.vectors_per_tile(len(X))):
            outputs = yield from self.backend.formulas.outputs(rows, tile)
            found.append(self.backend.tests.predictions(rows, outputs))
        return np.concatenate(found)

    def losses(self, batch: Batch, table: Table) -> Work[Floats]:
        """Infinite where a loss is not finite."""
        rows, found = self.backend.tests.load(table), []
        for tile in batch.tiles(self.backend.vectors_per_tile(len(table))):
            outputs = yield from self.backend.formulas.outputs(rows, tile)
            found.append(
                (yield from self.backend.tests.mean_losses(rows, outputs, self.options.loss))
            )
        return np.nan_to_num(np.concatenate(found), nan=np.inf, posinf=np.inf)
