"""The output of edited trees, recomputing only each edit's path to the root.

Every variant is a climber that holds one line of values. All climb together, a level at a time,
and those that meet the same operator from the same side share a NumPy call.
"""

import numpy as np

from permprune_core.arrays import Floats, Ints, offsets_of, runs, stable_order
from permprune_core.backend import Cache
from permprune_core.pruning.edits import Edits
from permprune_cpu.operators import compute


def vary(cache: Cache, edits: Edits, cumulative: bool) -> Floats:
    outputs = cache.values.take(edits.source, axis=0)
    outputs[~edits.hoists] = edits.value[~edits.hoists, None]
    if cumulative:
        _CumulativeClimb(cache, edits).run(np.arange(len(edits)), outputs)
        return outputs
    # A replacement with the very bits that it replaces changes nothing above it.
    replaced = cache.values.take(edits.node, axis=0)
    idle = (outputs.view(np.int64) == replaced.view(np.int64)).all(axis=1)
    outputs[idle] = cache.outputs[cache.batch.tree[edits.node[idle]]]
    if not idle.all():
        _Climb(cache, edits.node).run(np.flatnonzero(~idle), outputs)
    return outputs


class _Climb:
    def __init__(self, cache: Cache, starts: Ints) -> None:
        self.cache, self.starts = cache, starts
        self.edit = self.at = np.empty(0, dtype=np.int64)  # each climber's edit and node
        self.values = self.spare = np.empty((0, 0))

    def run(self, climbers: Ints, lines: Floats) -> None:
        """Replace the lines of these edits, which hold what they put in, by the roots' outputs."""
        depth = self.cache.batch.depth[self.starts[climbers]]
        climbers = climbers[stable_order(depth)]
        levels = offsets_of(np.bincount(depth)).tolist()
        self.values, self.spare = np.empty((2, len(climbers), lines.shape[1]))
        for level in range(len(levels) - 2, -1, -1):
            if levels[level] < levels[level + 1]:
                self.join(climbers[levels[level] : levels[level + 1]], lines)
            if level:
                self.step()
        lines[self.edit] = self.values

    def join(self, newcomers: Ints, lines: Floats) -> None:
        self.values[len(self.edit) : len(self.edit) + len(newcomers)] = lines[newcomers]
        self.edit = np.concatenate([self.edit, newcomers])
        self.at = np.concatenate([self.at, self.starts[newcomers]])

    def step(self) -> None:
        nodes, links = self.cache.batch.nodes, self.cache.batch.links
        parents, slots = links.parent[self.at], links.slot[self.at]
        groups = self.groups(self.cache.layout[parents] * (slots.max() + 1) + slots)
        order = stable_order(groups)
        parents = parents[order]
        for run in runs(groups[order]):
            members, which = order[run], parents[run]
            own = self.values.take(members, axis=0)
            if groups[members[0]] == 0:
                self.spare[run] = own
                continue
            first, own_slot = links.first_child[which], slots[members[0]]
            operands = [
                own if slot == own_slot else self.read(links.children[first + slot], members)
                for slot in range(nodes["arity"][which[0]])
            ]
            self.spare[run] = compute(self.cache.batch, which, operands)
        self.edit, self.at = self.edit[order], parents
        self.values, self.spare = self.spare, self.values

    def groups(self, by_operator: Ints) -> Ints:
        """The call that each climber joins in this step. Group 0 carries its values up as is."""
        return by_operator

    def read(self, nodes: Ints, members: Ints) -> Floats:
        """The values of these nodes, as those climbers see them."""
        values: Floats = self.cache.values.take(nodes, axis=0)
        return values


class _CumulativeClimb(_Climb):
    """Each climber sees the edits before its own.

    A node's value is then that of the latest earlier climber to stand on it, and a hoist that is
    in force carries values from its source to its node untouched.
    """

    def __init__(self, cache: Cache, edits: Edits) -> None:
        super().__init__(cache, np.where(edits.hoists, edits.source, edits.node))
        self.edits, self.takers = edits, edits.takers(cache.batch)
        self.carried_to = np.full(len(edits), -1)
        self.keys = self.by_key = np.empty(0, dtype=np.int64)

    def join(self, newcomers: Ints, lines: Floats) -> None:
        hoisting = len(self.edit) + np.flatnonzero(self.edits.hoists[newcomers])
        super().join(newcomers, lines)
        self.index_climbers()
        self.values[hoisting] = self.read(self.at[hoisting], hoisting)

    def groups(self, by_operator: Ints) -> Ints:
        self.index_climbers()
        taker = self.takers[self.at]
        taken = taker <= self.edit
        self.carried_to[self.edit[taken]] = self.edits.node[taker[taken]]
        # In postfix order, an ancestor comes later.
        return np.where(self.carried_to[self.edit] > self.at, 0, by_operator)

    def index_climbers(self) -> None:
        keys = self.at * len(self.edits) + self.edit
        self.by_key = np.argsort(keys)
        self.keys = keys[self.by_key]

    def read(self, nodes: Ints, members: Ints) -> Floats:
        values = super().read(nodes, members)
        before = np.searchsorted(self.keys, nodes * len(self.edits) + self.edit[members]) - 1
        latest = self.by_key[before]
        edited = (before >= 0) & (self.at[latest] == nodes)
        values[edited] = self.values[latest[edited]]
        return values
