"""Dividing rows by a seed."""

import numpy as np

from permprune_core.trees.arrays import Ints


def set_aside(
    count: int, share: float, seed: int, classes: Ints | None = None
) -> tuple[Ints, Ints]:
    """The rows that are kept, and a random share of them. Every class keeps a row."""
    order = np.random.default_rng(seed).permutation(count)
    starts = np.zeros(count, dtype=np.bool_)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
        starts[1:] = classes[order][1:] != classes[order][:-1]
    starts[0] = True
    # Evenly spaced picks take the same share of each class.
    taken = (np.diff(np.floor(np.arange(count + 1) * share + 1e-9)) > 0) & ~starts
    return np.sort(order[~taken]), np.sort(order[taken])
