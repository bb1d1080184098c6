"""From counts of sign flips to p-values, for every back end."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.flips import Outcome, TestPlan
from permprune_core.backend.steps import VECTORS_PER_TEST, Backend, Baseline, Variants
from permprune_core.trees.arrays import Floats, Ints, even_tiles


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
    """Test the null hypothesis that a variant's differences in loss, `d`, are symmetric about 0.

    With `T = sum(d)` and `T*` the same sum under `B` random sign flips,
    `p = (1 + #{T* <= T}) / (B + 1)` (Phipson and Smyth, 2010), or the plain share when every flip
    is enumerated. A small p says that `d` lies below 0.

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
