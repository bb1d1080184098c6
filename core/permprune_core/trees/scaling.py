"""A tree inside its linear scaling, which in postfix order is `offset factor tree * +`."""

import numpy as np

from permprune_core.trees.arrays import Bools, Floats, Records
from permprune_core.trees.operators import CODES, CONSTANT
from permprune_core.trees.tree import ABSENT, NODE, Batch

SCALING_NODES = 4


def with_scaling(batch: Batch, offset: Floats | float = 0.0, factor: Floats | float = 1.0) -> Batch:
    """Returns each tree inside its scaling."""
    offsets = batch.offsets + SCALING_NODES * np.arange(len(batch) + 1)
    firsts, roots = offsets[:-1], offsets[1:] - 1
    nodes = np.zeros(offsets[-1], NODE)
    nodes["origin"] = nodes["label"] = ABSENT
    for places, op, arity, size, value in (
        (firsts, CONSTANT, 0, 1, offset),
        (firsts + 1, CONSTANT, 0, 1, factor),
        (roots - 1, CODES["mul"], 2, batch.lengths + 2, 0),
        (roots, CODES["add"], 2, batch.lengths + 4, 0),
    ):
        nodes["op"][places], nodes["arity"][places], nodes["size"][places] = op, arity, size
        nodes["value"][places] = value
    scaled = batch.with_trees(nodes, offsets, batch.ids)
    nodes[~is_scaling(scaled)] = batch.nodes
    return scaled


def is_scaling(scaled: Batch) -> Bools:
    """Returns whether each node belongs to a scaling, and not to the tree inside it."""
    found, firsts = np.zeros(len(scaled.nodes), dtype=np.bool_), scaled.offsets[:-1]
    found[firsts] = found[firsts + 1] = found[scaled.roots - 1] = found[scaled.roots] = True
    return found


def without_scaling(scaled: Batch) -> Batch:
    """Returns the trees inside the scalings."""
    offsets = scaled.offsets - SCALING_NODES * np.arange(len(scaled) + 1)
    return scaled.with_trees(scaled.nodes[~is_scaling(scaled)], offsets, scaled.ids)


def inside_scaling(nodes: Records) -> Records:
    """Returns the nodes of the one tree inside a scaling."""
    return nodes[2:-2]


def scalings_of(scaled: Batch) -> list[dict[str, float]]:
    """Returns each tree's offset and factor."""
    values, firsts = scaled.nodes["value"], scaled.offsets[:-1]
    pairs = zip(values[firsts].tolist(), values[firsts + 1].tolist(), strict=True)
    return [{"offset": offset, "factor": factor} for offset, factor in pairs]
