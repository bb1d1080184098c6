"""The flat tree type: nodes in postfix order, so that a subtree is a slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from permprune_core.arrays import Bools, Ints, Records, offsets_of, stable_order

# The CUDA kernels' `struct Node` is generated from this.
NODE = np.dtype(
    [
        ("value", np.float64),  # a constant, or a protected operator's fallback
        ("threshold", np.float64),
        ("op", np.int32),
        ("arity", np.int32),
        ("column", np.int32),
        ("boolean", np.int32),  # 1 if the subtree's type is true-or-false
        ("size", np.int32),  # nodes in the subtree, which ends at this node
        ("origin", np.int32),  # prefix position in the submitted tree
    ]
)


@dataclass(frozen=True, eq=False)
class Tree:
    nodes: Records
    labels: Sequence[str | int]  # each submitted node as its owner spelt it, indexed by origin
    new_constants: frozenset[int] = frozenset()  # origins whose label pruning has outdated

    def __post_init__(self) -> None:
        self.nodes.flags.writeable = False

    def __len__(self) -> int:
        return len(self.nodes)


def depths(sizes: Ints) -> Ints:
    """Each node's number of ancestors: the subtrees that have begun and not yet ended."""
    starts = np.arange(1, len(sizes) + 1) - sizes
    return np.cumsum(np.bincount(starts, minlength=len(sizes)) - 1)


@dataclass(frozen=True)
class Links:
    """Node `i`'s operand number `k` is `children[first_child[i] + k]`."""

    children: Ints
    first_child: Ints
    parent: Ints  # -1 at a root
    slot: Ints  # which of its parent's operands a node is


@dataclass(frozen=True, eq=False)
class Batch:
    """Trees joined end to end. Node indices count through the whole batch."""

    nodes: Records
    offsets: Ints
    ids: Ints  # each tree's number when the batch was packed; survives `select`

    @classmethod
    def pack(cls, trees: Sequence[Records]) -> Self:
        # Joining the bytes skips NumPy's slow type promotion of structured arrays.
        nodes = np.frombuffer(b"".join([tree.tobytes() for tree in trees]), dtype=NODE)
        lengths = np.array([len(tree) for tree in trees], dtype=np.int64)
        return cls(nodes, offsets_of(lengths), np.arange(len(trees)))

    def __len__(self) -> int:
        return len(self.ids)

    def unpack(self) -> list[Records]:
        return np.split(self.nodes, self.offsets[1:-1]) if len(self) else []

    def tile(self, trees: slice) -> "Batch":
        """Consecutive trees as a batch of their own, numbered from 0."""
        offsets = self.offsets[trees.start : trees.stop + 1]
        nodes = self.nodes[offsets[0] : offsets[-1]]
        return Batch(nodes, offsets - offsets[0], np.arange(len(offsets) - 1))

    def select(self, wanted: Bools) -> "Batch":
        nodes = self.nodes.compress(wanted[self.tree])
        return Batch(nodes, offsets_of(self.lengths[wanted]), self.ids[wanted])

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def roots(self) -> Ints:
        return self.offsets[1:] - 1

    @cached_property
    def tree(self) -> Ints:
        """The position in this batch of each node's tree."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def size(self) -> Ints:
        return self.nodes["size"].astype(np.int64)

    @cached_property
    def start(self) -> Ints:
        """The first node of each node's subtree."""
        return np.arange(1, len(self.nodes) + 1) - self.size

    @cached_property
    def depth(self) -> Ints:
        return depths(self.size)

    @cached_property
    def links(self) -> Links:
        # In breadth-first order the roots come first, and then every node's children in turn.
        order = stable_order(self.depth)
        children = order[len(self) :]
        arity = self.nodes["arity"][order]
        first_child = np.empty_like(order)
        first_child[order] = offsets_of(arity)[:-1]
        parent = np.full_like(order, -1)
        parent[children] = np.repeat(order, arity)
        slot = np.zeros_like(order)
        slot[children] = np.arange(len(children)) - first_child[parent[children]]
        return Links(children, first_child, parent, slot)
