"""What every tree of one request is refined with."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from permprune_core.algebra.expressions import Expression, Head
from permprune_core.backend.steps import Backend, Rows
from permprune_core.fitting.descent import exponents
from permprune_core.fitting.goals import sample_of, shuffled
from permprune_core.pruning.formulas.probes import WIDENING, make_probes, steps_past
from permprune_core.pruning.group import ROWS_FOR_TESTED_EDITS
from permprune_core.refining.settings import FITTED_ROWS, ROWS_TO_FIT_AND_TEST, Settings
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.losses import CLASS_LOSSES, Metric
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.options import Options
from permprune_core.trees.scaling import SCALING_NODES
from permprune_core.trees.table import Ranges, Table, best_constant_loss, ranges_of
from permprune_core.trees.tree import Batch

_STEPPED_ROWS = 128
_GAPS_BEYOND = 4  # mean gaps between rows
# Leaving a row out of a fit does not undo that the submitted tree's form was picked to suit it.
_TRAINING_WEIGHT = 0.5


@dataclass(frozen=True)
class Task:
    backend: Backend
    validation: Table
    training: Table | None
    options: Options
    settings: Settings
    offered: Sequence[Head]  # the operators that the user's tool has, whatever the tree
    is_repeated: Bools  # whether each validation row is also a training row
    is_one_table: bool = False  # whether the training rows are the validation rows
    # What has been built up from these rows, by columns and operators.
    built: dict[Hashable, list[Expression]] = field(default_factory=dict)

    def narrowed(self, columns: Ints) -> "Task":
        training = self.training and self.training.narrowed(columns)
        return replace(self, validation=self.validation.narrowed(columns), training=training)

    @cached_property
    def unseen(self) -> Table:
        """The validation rows, less any that are also training rows."""
        return self.validation.select(~self.is_repeated)

    @cached_property
    def pooled(self) -> Table:
        """Every row once: the unseen ones, and then the training rows."""
        if self.training is None or not len(self.unseen):
            return self.training or self.validation
        weights = self.unseen.unit_weights(), _TRAINING_WEIGHT * self.training.unit_weights()
        # The weights no longer follow from the error bars.
        return replace(
            Table.joined(self.unseen, self.training), weight=np.append(*weights), sigma=None
        )

    @property
    def has_few_rows(self) -> bool:
        """Too few to fit a formula to them, and then to test it on them."""
        return self.pooled.group_count < ROWS_TO_FIT_AND_TEST

    @property
    def has_rows_beside_the_fit(self) -> bool:
        """Whether the test has any rows that the search and the fit have not seen."""
        return self.training is not None and len(self.unseen) > 0

    @property
    def is_testable(self) -> bool:
        return self.tested.group_count >= ROWS_FOR_TESTED_EDITS

    @property
    def scaling_nodes(self) -> int:
        """How many of each formula's nodes are its linear scaling, and no part of the result."""
        return SCALING_NODES * self.options.linear_scaling

    def are_typed(self, batch: Batch, submitted: Batch) -> Bools:
        """Nobody typed the straight line of a table alone."""
        return are_typed(batch, submitted) & (not self.settings.is_from_table)

    @property
    def tables(self) -> dict[str, Table]:
        if self.training is None or self.is_one_table:
            return {"validation": self.validation}
        return {"validation": self.validation, "training": self.training}

    @cached_property
    def ranges(self) -> Ranges:
        return ranges_of(self.pooled)

    @property
    def tested(self) -> Table:
        """The rows of the test."""
        return self.validation if self.settings.strict else self.pooled

    @cached_property
    def probes(self) -> Table:
        return make_probes(self.pooled, self.options.seed)

    @cached_property
    def stepped_rows(self) -> tuple[Floats, Bools]:
        """Rows whose whole-number columns often go a step past their range, and those columns."""
        return self._rows_with([steps_past(own[np.isfinite(own)]) for own in self.pooled.X.T])

    def rows_at_zero(self, reach: float) -> tuple[Floats, Bools]:
        """Returns rows with 0 in columns that end within that share of their range from it."""
        lows, highs = self.pooled.limits
        with np.errstate(all="ignore"):
            distances = np.fmax(lows, -highs)
            is_near = (distances > 0) & (distances <= reach * (highs - lows))
        return self._rows_with([np.zeros(int(near)) for near in is_near])

    @property
    def reach(self) -> float:
        """How far past a column's range the next row may well lie, as a share of that range."""
        return min(WIDENING, _GAPS_BEYOND / len(self.pooled))

    def _rows_with(self, values: list[Floats]) -> tuple[Floats, Bools]:
        """Returns some rows, half of which take a column's `values`, and the columns with any."""
        X, seed = self.pooled.X, self.options.seed
        rows = X[np.linspace(0, len(X) - 1, _STEPPED_ROWS).astype(np.int64)]
        for column, number in enumerate(self.pooled.column_numbers.tolist()):
            if len(values[column]):
                moved = shuffled(_STEPPED_ROWS, seed, number)[: _STEPPED_ROWS // 2]
                rows[moved, column] = np.resize(values[column], len(moved))
        return rows, np.array(list(map(len, values))) > 0

    @cached_property
    def _sample(self) -> tuple[Table, Ints]:
        return sample_of(self.training or self.validation, FITTED_ROWS, self.options.seed)

    @property
    def labelled(self) -> Table:
        """The rows that constants are fitted to, if to any."""
        return self._sample[0]

    @property
    def labelled_places(self) -> Ints:
        """Where `pooled` has those rows."""
        return self._sample[1] + (len(self.unseen) if self.training else 0)

    @cached_property
    def target_limits(self) -> Floats | None:
        """The least and the greatest. A classifier's logits have no natural range."""
        y = (self.labelled if self.settings.strict else self.pooled).y
        assert y is not None
        return None if self.options.loss in CLASS_LOSSES else np.array([y.min(), y.max()])

    @cached_property
    def constant_loss(self) -> float:
        return best_constant_loss(self.labelled, self.options.loss)

    @cached_property
    def positive_columns(self) -> set[int]:
        return set(np.flatnonzero(self.pooled.limits[0] > 0).tolist())

    def outputs(self, batch: Batch, X: Floats) -> Floats:
        rows, found = self.backend.tests.load(Table(X)), []
        for tile in batch.tiles(self.backend.vectors_per_tile(len(X))):
            outputs = self.backend.formulas.outputs(rows, tile)
            found.append(self.backend.tests.predictions(rows, outputs))
        return np.concatenate(found)

    def losses(self, batch: Batch, table: Table) -> Floats:
        return losses_on(self.backend, self.backend.tests.load(table), batch, self.options.loss)


def losses_on(backend: Backend, rows: Rows, batch: Batch, loss: Metric) -> Floats:
    """Infinite where a loss is not finite."""
    found = []
    for tile in batch.tiles(backend.vectors_per_tile(rows.count)):
        outputs = backend.formulas.outputs(rows, tile)
        found.append(backend.tests.mean_losses(rows, outputs, loss))
    return np.nan_to_num(np.concatenate(found), nan=np.inf, posinf=np.inf)


def are_typed(batch: Batch, submitted: Batch) -> Bools:
    """A number that has become more frequent than it was typed may be a rounded one, and is not."""
    (nodes, keys), typed = _whole_numbers(batch), Counter(_whole_numbers(submitted)[1])
    trees = batch.tree[nodes].tolist()
    found = Counter(zip(trees, keys, strict=True))
    is_typed = np.zeros(len(batch.nodes), dtype=np.bool_)
    is_typed[nodes] = [
        found[tree, key] <= typed[key] for tree, key in zip(trees, keys, strict=True)
    ]
    return is_typed


def _whole_numbers(batch: Batch) -> tuple[Ints, list[tuple[int, float]]]:
    """Their nodes, and for each its tree's id and its magnitude."""
    values = np.abs(batch.nodes["value"])
    is_whole = (batch.nodes["op"] == CONSTANT) & (values == np.rint(values)) & (values > 0)
    nodes = np.flatnonzero(is_whole & ~exponents(batch))
    return nodes, list(zip(batch.ids_of(nodes).tolist(), values[nodes].tolist(), strict=True))
