"""What every tree of one request is refined with: the rows in their roles, and the options."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from permprune_core.algebra.expressions import Head
from permprune_core.backend.steps import Backend, Rows
from permprune_core.fitting.goals import sample_of
from permprune_core.fitting.refit import refit
from permprune_core.pruning.cohort import ROWS_FOR_TESTED_EDITS
from permprune_core.refining.options import FITTED_ROWS, ROWS_TO_FIT_AND_TEST, RefineOptions
from permprune_core.searching.building import Built
from permprune_core.stats.residuals import FEWEST_BLOCKS
from permprune_core.trees.arrays import Bools, Floats, Ints, Records
from permprune_core.trees.losses import CLASS_LOSSES, Metric
from permprune_core.trees.scaling import SCALING_NODES, inside_scaling
from permprune_core.trees.table import Ranges, Table, best_constant_loss, ranges_of
from permprune_core.trees.tree import Batch

# Leaving a row out of a fit does not undo that the submitted tree's form was picked to suit it.
_TRAINING_WEIGHT = 0.5


@dataclass(frozen=True)
class Context:
    backend: Backend
    validation: Table
    training: Table | None
    options: RefineOptions
    offered: Sequence[Head]  # the operators that the user's tool has, whatever the tree
    is_repeated: Bools  # whether each validation row is also a training row
    is_one_table: bool = False  # whether the training rows are the validation rows
    block_rows: int = 1  # in a series, the tests take so many neighbours as one
    # What has been built up from these rows, by columns and operators.
    built: dict[Hashable, Built] = field(default_factory=dict)

    def narrowed(self, columns: Ints) -> "Context":
        training = self.training and self.training.narrowed(columns)
        return replace(self, validation=self.validation.narrowed(columns), training=training)

    @property
    def tables(self) -> dict[str, Table]:
        """Returns the tables that the user gave, by the names that warnings use."""
        if self.training is None or self.is_one_table:
            return {"validation": self.validation}
        return {"validation": self.validation, "training": self.training}

    @cached_property
    def unseen(self) -> Table:
        """Returns the validation rows, less any that are also training rows."""
        return self.validation.select(~self.is_repeated)

    @cached_property
    def pooled(self) -> Table:
        """Returns every row once: the unseen ones, and then the training rows."""
        if self.training is None or not len(self.unseen):
            return self.training or self.validation
        weight = np.append(
            self.unseen.unit_weights(), _TRAINING_WEIGHT * self.training.unit_weights()
        )
        # The weights no longer follow from the error bars.
        return replace(Table.joined(self.unseen, self.training), weight=weight, sigma=None)

    @cached_property
    def fit_rows(self) -> Table:
        """Returns the rows that constants are fitted to, if they are fitted to any."""
        return sample_of(self.training or self.validation, FITTED_ROWS, self.options.seed)[0]

    @property
    def test_rows(self) -> Table:
        return self.validation if self.options.strict else self.pooled

    @property
    def visible_rows(self) -> Table:
        """Returns the rows whose targets may be seen before the test."""
        return self.fit_rows if self.options.strict else self.pooled

    def in_blocks(self, table: Table) -> Table:
        return table.in_blocks(min(self.block_rows, len(table) // FEWEST_BLOCKS))

    @property
    def has_few_rows(self) -> bool:
        """Returns whether the rows are too few both to fit a formula and to test it."""
        return self.pooled.group_count < ROWS_TO_FIT_AND_TEST

    @property
    def has_rows_beside_the_fit(self) -> bool:
        return self.training is not None and len(self.unseen) > 0

    @property
    def is_testable(self) -> bool:
        return self.test_rows.group_count >= ROWS_FOR_TESTED_EDITS

    @cached_property
    def target_limits(self) -> Floats | None:
        """Returns the least target and the greatest. A classifier's logits have no such range."""
        y = np.asarray(self.visible_rows.y)
        return None if self.options.loss in CLASS_LOSSES else np.array([y.min(), y.max()])

    @cached_property
    def constant_loss(self) -> float:
        return best_constant_loss(self.fit_rows, self.options.loss)

    @cached_property
    def least_loss(self) -> float:
        """Returns the loss below which losses differ only by rounding."""
        return self.fit_rows.least_loss(self.options.loss)

    @cached_property
    def ranges(self) -> Ranges:
        return ranges_of(self.pooled)

    @cached_property
    def positive_columns(self) -> set[int]:
        return set(np.flatnonzero(self.pooled.limits[0] > 0).tolist())

    @property
    def scaling_nodes(self) -> int:
        """Returns how many of a formula's nodes are its scaling, and no part of the result."""
        return SCALING_NODES if self.options.linear_scaling else 0

    def with_scaling(self, batch: Batch) -> Batch:
        """Returns the trees inside fitted scalings, if the request asks for those."""
        if not self.options.linear_scaling:
            return batch
        return refit(self.backend, self.fit_rows, self.options.loss, batch, 0, scaled=True)

    def without_scaling(self, nodes: Records) -> Records:
        return inside_scaling(nodes) if self.options.linear_scaling else nodes

    def outputs(self, batch: Batch, X: Floats) -> Floats:
        return outputs_on(self.backend, batch, X)

    def losses(self, batch: Batch, table: Table) -> Floats:
        """Returns each tree's mean loss, which is infinite if it is not finite."""
        return losses_on(self.backend, self.backend.tests.load(table), batch, self.options.loss)


def outputs_on(backend: Backend, batch: Batch, X: Floats) -> Floats:
    rows, tiles = backend.tests.load(Table(X)), batch.tiles(backend.vectors_per_tile(len(X)))
    outputs = (backend.formulas.outputs(rows, tile) for tile in tiles)
    return np.concatenate([backend.tests.predictions(rows, each) for each in outputs])


def losses_on(backend: Backend, rows: Rows, batch: Batch, loss: Metric) -> Floats:
    tiles = batch.tiles(backend.vectors_per_tile(rows.count))
    outputs = (backend.formulas.outputs(rows, tile) for tile in tiles)
    found = np.concatenate([backend.tests.mean_losses(rows, each, loss) for each in outputs])
    return np.nan_to_num(found, nan=np.inf, posinf=np.inf)
