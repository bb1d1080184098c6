"""Whole numbers that the user typed, such as the 1 in `1 - exp(-k * t)`, are part of the form."""

from collections import Counter

import numpy as np

from permprune_core.fitting.descent import exponents
from permprune_core.trees.arrays import Bools, Ints
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.tree import Batch


def are_typed(batch: Batch, submitted: Batch) -> Bools:
    """A number that has become more frequent than it was typed may be a rounded one, and is not."""
    (nodes, keys), typed = _whole_numbers(batch), Counter(_whole_numbers(submitted)[1])
    trees = batch.tree[nodes].tolist()
    found = Counter(zip(trees, keys, strict=True))
    is_typed = np.zeros(len(batch.nodes), dtype=np.bool_)
    is_typed[nodes] = [
        found[tree, key] <= typed[key] for tree, key in zip(trees, keys, strict=True)
    ]
    return is_typed


def _whole_numbers(batch: Batch) -> tuple[Ints, list[tuple[int, float]]]:
    """Their nodes, and for each its tree's id and its magnitude."""
    values = np.abs(batch.nodes["value"])
    is_whole = (batch.nodes["op"] == CONSTANT) & (values == np.rint(values)) & (values > 0)
    nodes = np.flatnonzero(is_whole & ~exponents(batch))
    return nodes, list(zip(batch.ids_of(nodes).tolist(), values[nodes].tolist(), strict=True))
