"""The warnings that go with a result."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from permprune_core.decisions.model import DecisionTree
from permprune_core.decisions.reduced_error import ROWS_PER_LEAF, leaf_counts, needs_training_counts
from permprune_core.engine import ROWS_FOR_ANY_EDITS, ROWS_FOR_TESTED_EDITS, Pruned
from permprune_core.options import Metric, Options
from permprune_core.stats.permutation import least_q_values
from permprune_core.table import Table
from permprune_core.tree import Batch, Tree

WarningCode = Literal[
    "few_rows",
    "low_power",
    "no_better_than_constant",
    "non_finite",
    "name_position_mismatch",
    "needs_training_counts",
]
Caution = dict[str, str]

_ROUNDING = 1e-12


def caution(code: WarningCode, message: str) -> Caution:
    return {"code": code, "message": message}


class Cautions:
    def __init__(self, table: Table, options: Options) -> None:
        self._rows, self._options = len(table), options
        self._constant_loss = _best_constant_loss(table, options.loss)

    def about(self, submitted: Tree, pruned: Pruned) -> list[Caution]:
        found: list[Caution] = []
        if isinstance(submitted, DecisionTree):
            found += self._about_leaves(Batch.pack([submitted.nodes]))
        elif self._rows < ROWS_FOR_TESTED_EDITS:
            found.append(caution("few_rows", self._few_rows()))
        if not np.isfinite(pruned.loss_before):
            found.append(caution("non_finite", self._non_finite()))
        elif pruned.loss_before >= self._constant_loss * (1 - _ROUNDING):
            message = (
                f"The submitted tree's loss, {pruned.loss_before:.4g}, is no better than a "
                f"constant's, {self._constant_loss:.4g}. Check the target and the columns."
            )
            found.append(caution("no_better_than_constant", message))
        if self._options.rule == "noninferior" and pruned.largest_family:
            family = np.array([pruned.largest_family])
            if least_q_values(family, self._rows, self._options)[0] > self._options.alpha:
                message = (
                    f"Among {pruned.largest_family} proposals, a lone good one could not reach "
                    f"q <= {self._options.alpha:g}. More `permutations` may prune more."
                )
                found.append(caution("low_power", message))
        return found

    def _about_leaves(self, batch: Batch) -> Iterator[Caution]:
        [leaves] = leaf_counts(batch)
        if self._rows < ROWS_PER_LEAF * leaves and self._options.rule != "identical":
            message = f"{leaves} leaves have fewer than {ROWS_PER_LEAF} validation rows each"
            yield caution("few_rows", f"{message}, so pruning may harm the tree on other inputs.")
        if self._options.rule == "noninferior" and needs_training_counts(batch, self._rows)[0]:
            yield caution(
                "needs_training_counts",
                "Only identical edits were made. To prune on this few rows, send each node's "
                "training count: `weighted_n_node_samples` in dialect sklearn, or `count` (and "
                "`shares`, for classes) in dialect json.",
            )

    def _few_rows(self) -> str:
        start = f"Fewer than {ROWS_FOR_TESTED_EDITS} validation rows give little evidence"
        if self._options.rule != "noninferior":
            return f"{start}: with {self._rows}, an edit may harm the tree on other inputs."
        if self._rows >= ROWS_FOR_ANY_EDITS:
            return f"{start}: with {self._rows}, only identical edits were made."
        return (
            f"{start}: with {self._rows}, no edits were made. Send at least {ROWS_FOR_ANY_EDITS}, "
            'or use rule="identical", which will edit on any number.'
        )

    def _non_finite(self) -> str:
        start = "The submitted tree's loss is not finite, from a missing value or an overflow"
        if self._options.rule == "noninferior":
            return f"{start}, so only identical edits were considered."
        return f"{start}."


def _best_constant_loss(table: Table, loss: Metric) -> float:
    assert table.y is not None
    y, weight = table.y, table.unit_weights()
    with np.errstate(all="ignore"):
        mean = float(np.average(y, weights=weight))
        if loss == "squared":
            return float(np.average(np.square(y - mean), weights=weight))
        if loss == "absolute":
            median = np.quantile(y, 0.5, weights=weight, method="inverted_cdf")
            return float(np.average(np.abs(y - median), weights=weight))
    shares = np.bincount(y.astype(np.int64), weight) / len(y)
    if loss in ("zero-one", "mismatch"):
        return float(1 - shares.max())
    return float(-sum(share * np.log(share) for share in shares if share > 0))
