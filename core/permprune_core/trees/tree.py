"""The flat tree type: nodes in postfix order, so that a subtree is a slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from permprune_core.trees.arrays import (
    Bools,
    Floats,
    Ints,
    Records,
    costed_tiles,
    joined_ranges,
    offsets_of,
    stable_order,
)
from permprune_core.trees.definition import OwnFunctions
from permprune_core.trees.errors import Notice
from permprune_core.trees.operators import CONSTANT, VARIABLE

# Values of a node's `type`. Higher ones are a typed GP's other types, which get no constants.
NUMBER, BOOLEAN = 0, 1
LABEL = 2**15 - 1  # of a category or a time, and of the column that is held against it
ABSENT = -1  # the origin and the label of a node that was not submitted

# The kernels' structs are generated from these two.
NODE = np.dtype(
    [
        ("op", np.int16),
        ("type", np.int16),
        ("arity", np.int32),
        ("size", np.int32),  # nodes in the subtree, which ends at this node
        ("origin", np.int32),  # the node's number in the submitted tree
        ("label", np.int32),  # where `Labels` has its owner's spelling of it
        ("column", np.int32),  # of a variable; for `own`, the function's number
        ("value", np.float64),  # a constant, or a protected operator's fallback
        ("threshold", np.float64),  # of a protected operator; 1 in a constant that is pinned
    ]
)
DECISION_NODE = np.dtype(
    [
        ("op", np.int32),
        ("arity", np.int32),
        ("size", np.int32),
        ("origin", np.int32),
        ("column", np.int32),
        ("missing", np.int32),  # the branch for a missing value or an unknown category
        ("value", np.float64),  # what the node predicts, as a leaf or once it is made one
        ("branch", np.float64),  # the parent's cut or category that leads here
        ("gain", np.float64),  # summed training loss that the split saves; NaN if unknown
    ]
)


class Labels:
    """The spellings in one request's trees, which all those trees share.

    A constant's spelling is kept with the value that it spells, and holds for no other value.
    """

    def __init__(self) -> None:
        self.texts: list[str | int] = []  # dialect `json` may name a column by its index
        self._values: list[float] = []
        self._numbers: dict[tuple[str | int, str], int] = {}

    def number(self, label: str | int | None, value: float = 0.0) -> int:
        if label is None:
            return ABSENT
        if (key := (label, float(value).hex())) not in self._numbers:
            self._numbers[key] = self.extend([label], [value])
        return self._numbers[key]

    def extend(self, labels: Sequence[str | int], values: Sequence[float]) -> int:
        """Adds spellings, and returns the number of the first."""
        self.texts += labels
        self._values += values
        return len(self.texts) - len(labels)

    def numbers_of(self, nodes: Records) -> Ints:
        """Returns each node's spelling, or ABSENT if it is new or is a changed constant."""
        numbers = nodes["label"].astype(np.int64)
        constants = np.flatnonzero((nodes["op"] == CONSTANT) & (numbers != ABSENT))
        spelt = np.array([self._values[number] for number in numbers[constants].tolist()], float)
        has_changed = spelt.view(np.int64) != nodes["value"][constants].view(np.int64)
        numbers[constants[has_changed]] = ABSENT
        return numbers


@dataclass(frozen=True, eq=False)
class Tree:
    nodes: Records
    labels: Labels | None = None
    notices: Sequence[Notice] = ()

    def __post_init__(self) -> None:
        self.nodes.flags.writeable = False

    def __len__(self) -> int:
        return len(self.nodes)

    def spellings(self) -> list[str | int | None]:
        """Returns each node as its owner spelt it, or None for a node that is new."""
        if not (self.labels and self.labels.texts):
            return [None] * len(self)
        texts, numbers = self.labels.texts, self.labels.numbers_of(self.nodes).tolist()
        return [None if number == ABSENT else texts[number] for number in numbers]


def depths(sizes: Ints) -> Ints:
    """Counts each node's ancestors, which are the subtrees that have begun and not yet ended."""
    starts = np.arange(1, len(sizes) + 1) - sizes
    return (np.bincount(starts, minlength=len(sizes)) - 1).cumsum()


def prefix_positions(sizes: Ints) -> Ints:
    """Returns each node's place in prefix order, after its ancestors and what ends before it."""
    return np.arange(1, len(sizes) + 1) - sizes + depths(sizes)


def prefix_order(nodes: Records) -> Ints:
    """Returns the nodes of one tree, or of several in turn, from the root down."""
    order = np.empty(len(nodes), dtype=np.int64)
    order[prefix_positions(nodes["size"].astype(np.int64))] = np.arange(len(nodes))
    return order


def are_constants(nodes: Records) -> Bools:
    """Returns whether each node is a constant as a result lists them, and so is no label."""
    return np.asarray((nodes["op"] == CONSTANT) & (nodes["type"] != LABEL))


def are_pinned(nodes: Records) -> Bools:
    """Returns whether each node is a constant that no fit may move, as in `year - 1980`."""
    return np.asarray((nodes["op"] == CONSTANT) & (nodes["threshold"] != 0))


def columns_read(nodes: Records) -> list[int]:
    return sorted(set(nodes["column"][nodes["op"] == VARIABLE].tolist()))


def with_columns(nodes: Records, new_numbers: Ints) -> Records:
    """Makes each variable read the column that `new_numbers` has for its own."""
    nodes, is_variable = nodes.copy(), nodes["op"] == VARIABLE
    nodes["column"][is_variable] = new_numbers[nodes["column"][is_variable]]
    return nodes


def join_records(parts: Sequence[Records], dtype: np.dtype[Any] = NODE) -> Records:
    """Joins records by their bytes, which skips NumPy's slow promotion of structured types."""
    content = b"".join([part.tobytes() for part in parts])
    return np.frombuffer(content, dtype=parts[0].dtype if parts else dtype)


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
    labels: Labels | None = None
    own_functions: OwnFunctions = ()
    # If set, a decision node's value indexes this, and its output the true class's share.
    shares: Floats | None = None

    @classmethod
    def pack(cls, trees: Sequence[Records], labels: Labels | None = None) -> Self:
        lengths = np.array([len(tree) for tree in trees], dtype=np.int64)
        return cls(join_records(trees), offsets_of(lengths), np.arange(len(trees)), labels)

    @classmethod
    def of_one(cls, tree: Tree, own_functions: OwnFunctions) -> Self:
        return cls(tree.nodes, np.array([0, len(tree)]), np.arange(1), tree.labels, own_functions)

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Joins batches that share their labels, functions and shares. The trees keep their ids."""
        if len(parts) == 1:
            return parts[0]
        return parts[0].with_trees(
            join_records([part.nodes for part in parts]),
            offsets_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.ids for part in parts]),
        )

    def with_trees(self, nodes: Records, offsets: Ints, ids: Ints) -> Self:
        """Returns other trees, whose nodes refer to the same labels, functions and shares."""
        return type(self)(nodes, offsets, ids, self.labels, self.own_functions, self.shares)

    def holding(self, trees: Sequence[Records], ids: Ints | None = None) -> Self:
        other = self.pack(trees)
        return self.with_trees(other.nodes, other.offsets, other.ids if ids is None else ids)

    def narrowed(self) -> tuple[Self, Ints]:
        """Returns the formulas as they read a table of only some columns, and those columns."""
        is_read = np.bincount(self.nodes["column"][self.nodes["op"] == VARIABLE], minlength=1) > 0
        is_read[0] = True  # a table has at least one column
        nodes = self.nodes if is_read.all() else with_columns(self.nodes, is_read.cumsum() - 1)
        return self.with_nodes(nodes), np.flatnonzero(is_read)

    def with_nodes(self, nodes: Records) -> Self:
        return self.with_trees(nodes, self.offsets, self.ids)

    def with_ids(self, ids: Ints) -> Self:
        return self.with_trees(self.nodes, self.offsets, ids)

    def renumbered(self) -> Self:
        return self.with_ids(np.arange(len(self)))

    def tree_at(self, position: int) -> Tree:
        return Tree(self.nodes[self.offsets[position] : self.offsets[position + 1]], self.labels)

    def distinct(self) -> tuple["Batch", Ints]:
        """Returns each different tree once, and the position there of each tree of this batch."""
        if len(self) == 1:
            return self, np.zeros(1, dtype=np.int64)
        content, width = self.nodes.tobytes(), self.nodes.itemsize
        positions: dict[bytes, int] = {}
        spans = pairwise((self.offsets * width).tolist())
        copies = [positions.setdefault(content[a:b], len(positions)) for a, b in spans]
        position = np.array(copies, dtype=np.int64)
        if len(positions) == len(self):
            return self, position
        is_first = np.diff(np.maximum.accumulate(position), prepend=-1) > 0
        return self.select(is_first), position

    def tile(self, trees: slice) -> "Batch":
        """Returns consecutive trees as a batch of their own, numbered from 0."""
        offsets = self.offsets[trees.start : trees.stop + 1]
        nodes = self.nodes[offsets[0] : offsets[-1]]
        return self.with_trees(nodes, offsets - offsets[0], np.arange(len(offsets) - 1))

    def tiles(self, nodes: int) -> list["Batch"]:
        """Cuts the batch into tiles that have at most so many nodes, or else a single tree."""
        if 0 < len(self.nodes) <= nodes:
            return [self.renumbered()]
        return list(map(self.tile, costed_tiles(self.lengths, nodes)))

    def select(self, wanted: Bools) -> Self:
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def take(self, positions: Ints) -> Self:
        lengths = self.lengths[positions]
        nodes = self.nodes.take(joined_ranges(self.offsets[positions], lengths))
        return self.with_trees(nodes, offsets_of(lengths), self.ids[positions])

    def operands(self, nodes: Ints) -> list[Ints]:
        """Returns the first operands of nodes that share one arity, their second, and so on."""
        first, arity = self.links.first_child[nodes], self.nodes["arity"][nodes[0]]
        return [self.links.children[first + slot] for slot in range(arity)]

    def ids_of(self, nodes: Ints) -> Ints:
        return self.ids[self.tree[nodes]]

    @cached_property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def deepest(self) -> int:
        return int(self.depth.max())

    @cached_property
    def roots(self) -> Ints:
        return self.offsets[1:] - 1

    @cached_property
    def tree(self) -> Ints:
        """Returns the position in this batch of each node's tree."""
        return np.arange(len(self)).repeat(self.lengths)

    @cached_property
    def size(self) -> Ints:
        return self.nodes["size"].astype(np.int64)

    @cached_property
    def start(self) -> Ints:
        """Returns the first node of each node's subtree."""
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
