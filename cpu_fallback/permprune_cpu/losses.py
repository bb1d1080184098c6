"""Losses, and the differences that the permutation test takes."""

import numpy as np

from permprune_core.arrays import Floats, Ints
from permprune_core.backend import ALLOWANCE_CAP, LEAST_SHARE, Rows
from permprune_core.options import Metric
from permprune_cpu.reductions import finite_medians


def loss_between(outputs: Floats, target: Floats, loss: Metric) -> Floats:
    if loss == "squared":
        errors = outputs - target
        return np.square(errors, out=errors)
    if loss == "absolute":
        return np.abs(outputs - target)
    if loss == "mismatch":
        return np.not_equal(outputs, target).astype(np.float64)
    if loss == "surprise":
        return -np.log(np.maximum(outputs, LEAST_SHARE))
    if loss == "zero-one":
        return np.where(np.isnan(outputs), np.nan, (outputs > 0) != (target > 0))
    wrongness = np.where(target > 0, -outputs, outputs)
    softplus: Floats = np.maximum(wrongness, 0.0) + np.log1p(np.exp(-np.abs(wrongness)))
    return softplus


def losses(rows: Rows, outputs: Floats, loss: Metric) -> Floats:
    return loss_between(outputs, rows.target, loss)


def allowances(losses: Floats, margin: float, capped: bool) -> Floats:
    if margin == 0:
        return np.zeros_like(losses)
    if capped:
        losses = np.minimum(losses, ALLOWANCE_CAP * finite_medians(losses)[:, None])
    return margin * np.abs(losses)


def differences(
    weight: Floats, before: Floats, allowance: Floats, after: Floats, ids: Ints
) -> Floats:
    result = before.take(ids, axis=0)
    if np.isfinite(before).all():
        np.subtract(after, result, out=result)
    else:
        matching = (after == result) | (np.isnan(after) & np.isnan(result))
        result = np.where(matching, 0.0, after - result)
    result -= allowance.take(ids, axis=0)
    result *= weight
    return result


def pooled(weight: Floats, before: Floats, after: Floats, ids: Ints) -> Floats:
    return np.hstack([weight * before[ids], -weight * after])
