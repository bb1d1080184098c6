"""Yardsticks for a loss: that of the best constant, and that of mere rounding."""

import numpy as np

from permprune_core.trees.arrays import Floats
from permprune_core.trees.options import SQUARED_LOSSES, Metric
from permprune_core.trees.table import Table

_EXACT = 1e-13  # of the targets' size; an error below that is rounding


def best_constant_loss(table: Table, loss: Metric) -> float:
    assert table.y is not None
    weight = table.unit_weights()
    with np.errstate(all="ignore"):
        y = np.log(np.abs(table.y)) if loss == "relative" else table.y
        mean = float(np.average(y, weights=weight))
        if loss in SQUARED_LOSSES:
            return float(np.average(np.square(y - mean), weights=weight))
        if loss == "absolute":
            median = np.quantile(y, 0.5, weights=weight, method="inverted_cdf")
            return float(np.average(np.abs(y - median), weights=weight))
    shares = np.bincount(y.astype(np.int64), weight) / len(y)
    if loss in ("zero-one", "mismatch"):
        return float(1 - shares.max())
    return float(-sum(share * np.log(share) for share in shares if share > 0))


@np.errstate(all="ignore")
def least_loss(y: Floats, loss: Metric) -> float:
    """Below this, losses differ only by rounding."""
    error = _EXACT * (1 if loss == "relative" else float(np.abs(y).mean()))
    return max(error * error if loss in SQUARED_LOSSES else error, 1e-300)
