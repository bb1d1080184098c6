"""Each row's loss. The kernels compute the same."""

import numpy as np

from permprune_core.backend.steps import LEAST_SHARE
from permprune_core.trees.arrays import Floats
from permprune_core.trees.options import Metric


@np.errstate(all="ignore")
def log_ratio(a: Floats, b: Floats) -> Floats:
    """Infinite if their signs differ."""
    return np.where(a == b, 0.0, np.log(np.maximum(a / b, 0.0)))


@np.errstate(all="ignore")
def loss_between(outputs: Floats, target: Floats, loss: Metric) -> Floats:
    match loss:
        case "squared":
            return np.square(outputs - target)
        case "absolute":
            return np.abs(outputs - target)
        case "relative":
            return np.square(log_ratio(outputs, target))
        case "mismatch":
            return np.not_equal(outputs, target).astype(np.float64)
        case "log-of-share":
            return -np.log(np.maximum(outputs, LEAST_SHARE))
        case "zero-one":
            return np.where(np.isnan(outputs), np.nan, (outputs > 0) != (target > 0))
        case "log":
            wrongness = np.where(target > 0, -outputs, outputs)
            return np.maximum(wrongness, 0.0) + np.log1p(np.exp(-np.abs(wrongness)))
        case "given":
            return outputs
