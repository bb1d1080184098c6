"""The paths from nodes to their roots, along which an edit's effect must be carried."""

import numpy as np

from permprune_core.trees.arrays import Bools, covered
from permprune_core.trees.operators import PARAMETERS, TABLE
from permprune_core.trees.tree import Batch

_ARITY = np.array([operator.arity for operator in TABLE])
_IS_AFFINE = np.array([[name in operator.affine_in for name in PARAMETERS] for operator in TABLE])


def on_affine_paths(batch: Batch) -> Bools:
    """Whether each node's value is only scaled and shifted on its way to the root."""
    children = batch.links.children
    parents = batch.nodes[batch.links.parent[children]]
    slots = np.minimum(batch.links.slot[children], len(PARAMETERS) - 1)
    passes = _IS_AFFINE[parents["op"], slots] & (parents["arity"] == _ARITY[parents["op"]])
    bent = children[~passes]
    return ~covered(batch.start[bent], bent + 1, len(batch.nodes))


def path_steps(batch: Batch, skips_affine_paths: bool) -> int:
    """The operands that are read in walking from every node to its root."""
    # Each walk through a node reads all its operands, and so does one from each node below it.
    arity = batch.nodes["arity"].astype(np.int64)
    if not skips_affine_paths:
        return int(arity @ (batch.size - 1))
    walkers = np.cumsum(np.append(0, ~on_affine_paths(batch)))
    return int(arity @ (walkers[:-1] - walkers[batch.start]))
