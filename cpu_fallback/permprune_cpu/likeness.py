"""How far a variant's output is from a tree's: the identity check, and the guard's drift."""

import numpy as np

from permprune_core.arrays import Bools, Floats, Ints
from permprune_core.backend import RELATIVE_TOLERANCE, SPREAD_TOLERANCE, Cache, Reference
from permprune_core.options import CLASS_LOSSES, Metric
from permprune_cpu.losses import loss_between
from permprune_cpu.reductions import finite_medians, sums


def spreads(outputs: Floats) -> Floats:
    return finite_medians(np.abs(outputs - finite_medians(outputs)[:, None]))


def _within_tolerance(a: Floats, b: Floats, reference: Reference, ids: Ints) -> Bools:
    magnitude = np.where(np.isfinite(reference.outputs), np.abs(reference.outputs), 0.0)
    tolerance = SPREAD_TOLERANCE * reference.spread[:, None] + RELATIVE_TOLERANCE * magnitude
    close: Bools = np.abs(a - b) <= tolerance.take(ids, axis=0)
    if not np.isfinite(b).all():
        close |= (a == b) | (np.isnan(a) & np.isnan(b))
    return close


def same(cache: Cache, reference: Reference, variants: Floats, trees: Ints) -> Bools:
    current = cache.outputs.take(trees, axis=0)
    close = _within_tolerance(variants, current, reference, cache.batch.ids[trees])
    return np.asarray(close.all(axis=1))


def snap(reference: Reference, variants: Floats, ids: Ints) -> Floats:
    original = reference.outputs.take(ids, axis=0)
    return np.where(_within_tolerance(variants, original, reference, ids), original, variants)


def drifts(reference: Reference, variants: Floats, ids: Ints, loss: Metric) -> Floats:
    original = reference.outputs.take(ids, axis=0)
    counted = np.isfinite(original)
    gaps = loss_between(variants, original, "zero-one" if loss in CLASS_LOSSES else loss)
    gaps[~np.isfinite(variants)] = np.inf
    gaps *= reference.rows.weight
    gaps[~counted] = 0.0
    result: Floats = sums(gaps) / np.maximum(counted.sum(axis=1), 1)
    return result
