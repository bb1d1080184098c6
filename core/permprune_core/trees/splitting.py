"""Dividing rows by a seed."""

import numpy as np

from permprune_core.trees.arrays import Ints


def set_aside(
    count: int, share: float, seed: int, classes: Ints | None = None, groups: Ints | None = None
) -> tuple[Ints, Ints]:
    """Returns the rows that are kept, and a random share of them. Every class keeps a row.

    With `groups`, it is a share of the groups, and each counts for the rarest class in it.
    """
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        rarest = None if classes is None else _rarest_classes(classes, groups)
        is_taken = np.isin(groups, set_aside(groups.max() + 1, share, seed, rarest)[1])
        return np.flatnonzero(~is_taken), np.flatnonzero(is_taken)
    order = np.random.default_rng(seed).permutation(count)
    starts = np.zeros(count, dtype=np.bool_)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
        starts[1:] = classes[order][1:] != classes[order][:-1]
    starts[0] = True
    # Evenly spaced picks take the same share of each class.
    taken = (np.diff(np.floor(np.arange(count + 1) * share + 1e-9)) > 0) & ~starts
    return np.sort(order[~taken]), np.sort(order[taken])


def _rarest_classes(classes: Ints, groups: Ints) -> Ints:
    order = np.lexsort((np.bincount(classes)[classes], groups))
    return classes[order[np.unique(groups[order], return_index=True)[1]]]
