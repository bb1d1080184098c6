"""The least loss that a model without inputs could have."""

import numpy as np

from permprune_core.trees.options import SQUARED_LOSSES, Metric
from permprune_core.trees.table import Table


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
