"""The warnings that go with a result."""

from typing import Literal

import numpy as np

from permprune_core.engine import ROWS_FOR_ANY_EDITS, ROWS_FOR_TESTED_EDITS, Pruned
from permprune_core.options import Loss, Options
from permprune_core.permutation import least_q_values
from permprune_core.table import Table

WarningCode = Literal[
    "few_rows", "low_power", "no_better_than_constant", "non_finite", "name_position_mismatch"
]
Caution = dict[str, str]

_ROUNDING = 1e-12


def caution(code: WarningCode, message: str) -> Caution:
    return {"code": code, "message": message}


class Cautions:
    def __init__(self, table: Table, options: Options) -> None:
        self._rows, self._options = len(table), options
        self._constant_loss = _best_constant_loss(table, options.loss)

    def about(self, pruned: Pruned) -> list[Caution]:
        found = []
        if self._rows < ROWS_FOR_TESTED_EDITS:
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


def _best_constant_loss(table: Table, loss: Loss) -> float:
    assert table.y is not None
    y, weight = table.y, table.unit_weights()
    with np.errstate(all="ignore"):
        mean = float(np.average(y, weights=weight))
        if loss == "squared":
            return float(np.average(np.square(y - mean), weights=weight))
        if loss == "absolute":
            median = np.quantile(y, 0.5, weights=weight, method="inverted_cdf")
            return float(np.average(np.abs(y - median), weights=weight))
    if loss == "zero-one":
        return min(mean, 1 - mean)
    return float(-sum(share * np.log(share) for share in (mean, 1 - mean) if share > 0))
