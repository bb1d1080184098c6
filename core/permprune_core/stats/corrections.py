"""False-discovery control within families of tests: Benjamini-Hochberg and Benjamini-Yekutieli."""

import numpy as np

from permprune_core.trees.arrays import Floats, Ints, runs
from permprune_core.trees.options import Options


def q_values(p: Floats, family: Ints, sizes: Ints, options: Options) -> Floats:
    """`family` says whose each p-value is. Members that are left out count as `p = 1`."""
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
    """For tests in a fixed order that stop at the first failure, and have this share of alpha."""
    return np.minimum(np.maximum.accumulate(p) / share, 1.0)


def least_q_values(sizes: Ints, draws: int, options: Options) -> Floats:
    """The best q-value that a lone good proposal could get, in families of these sizes."""
    if options.correction == "none":
        return np.full(len(sizes), 1 / draws)
    return sizes * _dependence_factors(sizes, options) / draws


def _dependence_factors(sizes: Ints, options: Options) -> Floats:
    if options.correction != "by":
        return np.ones(len(sizes))
    return harmonic_numbers(sizes.max(initial=0) + 1)[sizes - 1]


def harmonic_numbers(count: int) -> Floats:
    """Benjamini-Yekutieli's factors, for families of 1 to `count` tests."""
    return np.cumsum(1 / np.arange(1, count + 1))
