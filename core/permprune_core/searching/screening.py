"""Picks the columns that a search could use, and of many the most telling ones."""

import numpy as np

from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.table import Table


def screened(table: Table, most: int) -> Ints:
    """Each in turn explains most of what is left of the targets' ranks, or of their magnitudes'.

    The magnitudes show a factor that takes both signs, which has no effect on the mean.
    """
    assert table.y is not None
    usable = np.flatnonzero(np.isfinite(table.X).all(axis=0) & ~table.is_constant)
    if len(usable) <= most:
        return usable
    ranks = _ranks(table.X[:, usable]).T
    curves = np.linalg.qr(np.stack([ranks**power for power in range(4)], axis=2))[0]
    left = _ranks(np.column_stack([table.y, np.abs(table.y - np.median(table.y))]))
    chosen: list[int] = []
    for _ in range(most):
        explained = np.square(left.T @ curves).sum(axis=2) / (np.square(left).sum(axis=0) + 1e-9)
        shares = explained.max(axis=1).astype(np.float32)
        shares[chosen] = -1
        chosen.append(int(shares.argmax()))
        basis = np.linalg.qr(np.hstack([curves[chosen[0]], *curves[chosen[1:], :, 1:]]))[0]
        left = left - basis @ (basis.T @ left)
    return np.sort(usable[chosen])


def _ranks(columns: Floats) -> Floats:
    """From -1 to 1. Equal values share one."""
    pairs = zip(np.sort(columns.T), columns.T, strict=True)
    ranks = [order.searchsorted(own) + order.searchsorted(own, "right") for order, own in pairs]
    return np.transpose(ranks) / len(columns) - 1
