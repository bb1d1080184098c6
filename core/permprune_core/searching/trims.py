"""Moves that trim a tree: a node gives way to its mean, an operand, or a smaller look-alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from permprune_core.algebra.expressions import (
    Expression,
    batch_of,
    nodes_of,
    number,
    replaced,
    subtrees,
)
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.fitting.goals import Goal
from permprune_core.searching import tuning
from permprune_core.searching.loop import Search
from permprune_core.searching.race import Move, Parent, Ranking
from permprune_core.trees.arrays import Bools, Floats, Ints, Records
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.tree import NUMBER, Batch

_MOVES_OF_A_NODE = 6  # about
_SCALED, _SCALED_AND_SHIFTED = 2, 4  # the nodes that this adds to a look-alike


@dataclass(frozen=True)
class Trims:
    like: Batch
    node_price: float

    def parent(self, search: Search, nodes: Records, sample: Goal) -> Parent:
        own, steps = subtrees(nodes), sample.backend.formulas
        batch = batch_of([own[-1], *search.bank], [0] * (1 + len(search.bank)), self.like)
        evaluation = steps.evaluate(sample.targets.rows, batch, None)
        values = steps.node_values(evaluation, np.r_[: len(own), batch.roots[1:]])
        parts = _Parts(own + search.bank, len(own), values, search.vocabulary)
        with np.errstate(all="ignore"):
            moves = list(parts.moves(sample.values[search.id], sample.is_data))
        return Parent(search.id, own[-1], moves)

    def offspring(
        self, search: Search, parent: Parent, ranking: Ranking, finalists: list[int]
    ) -> list[Expression]:
        """A large tree also gets several of its best moves at once."""
        order = (ranking.misfits + self.node_price * ranking.costs).argsort(kind="stable")
        trees = [replaced(parent.tree, *parent.moves[at][:2]) for at in finalists]
        trees += _combined(parent.tree, [parent.moves[at] for at in order[: tuning.MOST_COMBINED]])
        return list(map(search.algebra.simplified, trees))

    def plain(self, search: Search, goal: Goal) -> list[Expression]:
        return search.newcomers


@dataclass(frozen=True)
class _Parts:
    """A tree's `size` subtrees and then the bank, with their values on a few rows."""

    all: list[Expression]
    size: int
    values: Floats
    vocabulary: Vocabulary

    def moves(self, targets: Floats, is_data: bool) -> Iterator[Move]:
        operators = self.vocabulary.operators.keys()
        yield from self._means_and_operands()
        can_shift = "mul" in operators and bool(operators & {"add", "sub"})
        if can_shift and is_data and self.size <= tuning.LARGEST_LOOSENED:
            yield from self._loosenings()
        if can_shift:
            yield from self._parts_for_the_whole(targets)
        yield from self._look_alikes(0)
        if "mul" in operators:
            yield from self._look_alikes(_SCALED)
        if can_shift:
            yield from self._look_alikes(_SCALED_AND_SHIFTED)

    @cached_property
    def _sizes(self) -> Ints:
        return np.array([part.size for part in self.all])

    @cached_property
    def _varies(self) -> Bools:
        return np.array(list(map(_varies, self.all)))

    @cached_property
    def _means(self) -> Floats:
        return np.asarray(self.values.mean(axis=1))

    @cached_property
    def _nodes(self) -> Ints:
        """Those that get moves. A large tree can afford only some of its larger subtrees."""
        nodes = np.flatnonzero(self._varies[: self.size])
        most = max(8, tuning.MOST_NODES_IN_TRIMS // (_MOVES_OF_A_NODE * self.size))
        if len(nodes) <= most:
            return nodes
        by_size = nodes[np.argsort(-self._sizes[nodes], kind="stable")]
        return by_size[np.arange(most) * min(len(nodes), 4 * most) // most]

    def _means_and_operands(self) -> Iterator[Move]:
        means = np.nan_to_num(self._means[self._nodes])
        for node, mean in zip(self._nodes.tolist(), means.tolist(), strict=True):
            yield Move(node, number(mean))
            yield from (Move(node, each) for each in self.all[node].operands if _varies(each))

    def _loosenings(self) -> Iterator[Move]:
        """A new constant or term may let a later move drop far more."""
        vocabulary, parts, size = self.vocabulary, self.all, self.size
        for node in np.flatnonzero(self._varies[:size]).tolist():
            yield Move(node, vocabulary.scaled(1 + tuning.NUDGE, parts[node]))
            yield Move(node, vocabulary.shifted(parts[node], tuning.NUDGE))
        if "add" not in vocabulary.operators:
            return
        largest = np.argsort(-(self._sizes * self._varies)[:size], kind="stable")
        for node in largest[: tuning.NODES_GIVEN_A_TERM].tolist():
            for term in parts[size + 1 : size + 1 + tuning.NEW_TERMS]:
                small = vocabulary.scaled(tuning.NUDGE, term)
                yield Move(node, vocabulary.call("add", parts[node], small))

    def _parts_for_the_whole(self, targets: Floats) -> Iterator[Move]:
        """Those that go best with the targets, each with its straight line."""
        centred = self.values - self._means[:, None]
        squares, products = np.square(centred).sum(axis=1), centred @ targets
        is_smaller = self._varies & (self._sizes + _SCALED_AND_SHIFTED < self.size)
        gains = np.where(is_smaller, np.nan_to_num(np.square(products) / squares), 0)
        best = np.argsort(-gains.astype(np.float32), kind="stable")
        for part in best[: min(tuning.PARTS_FOR_THE_WHOLE, np.count_nonzero(gains))].tolist():
            slope = float(products[part] / squares[part])
            yield Move(self.size - 1, self._line(part, slope, float(targets.mean())))

    def _look_alikes(self, added: int) -> Iterator[Move]:
        """For each node, the part that is the best trade between its likeness and its size."""
        nodes, sizes, values = self._nodes, self._sizes, self.values
        own = values - self._means[:, None] if added == _SCALED_AND_SHIFTED else values
        squares, products = np.square(own).sum(axis=1), own[nodes] @ own.T
        slopes = products / squares if added else np.ones_like(products)
        errors = squares[nodes, None] + slopes * (slopes * squares - 2 * products)
        errors = np.abs(errors) / (values[nodes].var(axis=1)[:, None] * values.shape[1])
        ranks = np.log(errors + tuning.CLOSE_LIKENESS) + tuning.LOOK_ALIKE_NODE_PRICE * sizes
        is_possible = self._varies & (sizes + max(added, 1) <= sizes[nodes, None]) & (errors < 1)
        best = np.where(is_possible, ranks.astype(np.float32), np.inf).argmin(axis=1)
        for at in np.flatnonzero(is_possible.any(axis=1)).tolist():
            node, new, slope = int(nodes[at]), self.all[best[at]], float(slopes[at, best[at]])
            if added == _SCALED:
                new = self.vocabulary.scaled(slope, new)
            elif added == _SCALED_AND_SHIFTED:
                new = self._line(best[at], slope, self._means[node])
            if new not in self.all[node].operands:
                yield Move(node, new)

    def _line(self, part: int, slope: float, mean: float) -> Expression:
        scaled = self.vocabulary.scaled(slope, self.all[part])
        return self.vocabulary.shifted(scaled, float(mean - slope * self._means[part]))


def _varies(part: Expression) -> bool:
    return part.head.type == NUMBER and part.head.op != CONSTANT


def _combined(tree: Expression, moves: list[Move]) -> Iterator[Expression]:
    """With the first 2, 4, 8 and 16 of those moves that leave each other alone."""
    sizes = nodes_of(tree)["size"].tolist()
    apart: list[Move] = []
    for move in moves:
        if all(abs(move.node - other.node) >= sizes[max(move.node, other.node)] for other in apart):
            apart.append(move)
    for count in (2, 4, 8, 16):
        if count <= min(len(apart), tree.size // 8):
            combined = tree
            for node, new, _ in sorted(apart[:count], key=lambda move: -move.node):
                combined = replaced(combined, node, new)
            yield combined
