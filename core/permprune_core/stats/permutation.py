"""Turns counts of sign flips into p-values, and controls false discoveries among them."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.flips import Outcome, TestPlan
from permprune_core.backend.steps import VECTORS_PER_TEST, Backend, Baseline, Variants
from permprune_core.trees.arrays import Floats, Ints, even_tiles, runs
from permprune_core.trees.options import Options


@dataclass(frozen=True)
class Tested:
    p: Floats
    outcome: Ints  # `p` is 1 unless this is COUNTED


def p_values(
    backend: Backend,
    baseline: Baseline,
    variants: Variants,
    plan: TestPlan,
    ceilings: Floats | float = 1.0,
) -> Tested:
    """Tests the null hypothesis that a variant's differences in loss, `d`, are symmetric about 0.

    With `T = sum(d)` and `T*` the same sum under `B` random sign flips, `p = (1 + #{T* <= T}) / (B
    + 1)` (Phipson and Smyth, 2010), or the plain share when every flip is enumerated. A small p
    says that `d` lies below 0.

    A p-value above its ceiling is not counted in full, and may come back as 1.
    """
    draws = plan.flips + plan.observed
    counts, outcome, limits = np.empty((3, len(variants.ids)), dtype=np.int64)
    limits[:] = np.ceil(ceilings * draws)
    width = max(plan.width, baseline.rows.count)
    for tile in even_tiles(len(counts), backend.vectors_per_tile(VECTORS_PER_TEST * width)):
        counts[tile], outcome[tile] = backend.tests.count(
            baseline, variants[tile], plan, limits[tile]
        )
    is_known = (outcome == Outcome.COUNTED.value) & (counts <= limits)
    return Tested(np.where(is_known, (counts + plan.observed) / draws, 1.0), outcome)


def q_values(p: Floats, family: Ints, sizes: Ints, options: Options) -> Floats:
    """Applies Benjamini-Hochberg or -Yekutieli within each family. Absent members count as 1."""
    if options.correction == "none":
        return p.copy()
    order = np.lexsort((p, family))
    family = family[order]
    rank = np.arange(1, len(p) + 1) - np.searchsorted(family, family)
    scaled = p[order] * (sizes[family] / rank) * _dependence_factors(sizes, options)[family]
    for members in runs(family):
        # A q-value is the least scaled p-value at its own rank or a later one.
        from_the_last = scaled[members][::-1]
        np.minimum.accumulate(from_the_last, out=from_the_last)
    q = np.empty_like(p)
    q[order] = np.minimum(scaled, 1.0)
    return q


def q_values_in_order(p: Floats, share: float) -> Floats:
    """Corrects tests that stop at the first failure in a fixed order, and share alpha."""
    return np.minimum(np.maximum.accumulate(p) / share, 1.0)


def least_q_values(sizes: Ints, draws: int, options: Options) -> Floats:
    """Returns the best q-value that a lone good proposal could get in families of these sizes."""
    if options.correction == "none":
        return np.full(len(sizes), 1 / draws)
    return sizes * _dependence_factors(sizes, options) / draws


def _dependence_factors(sizes: Ints, options: Options) -> Floats:
    if options.correction != "by":
        return np.ones(len(sizes))
    return harmonic_numbers(sizes.max(initial=0) + 1)[sizes - 1]


def harmonic_numbers(count: int) -> Floats:
    """Returns Benjamini-Yekutieli's factors, for families of 1 to `count` tests."""
    return np.cumsum(1 / np.arange(1, count + 1))
