"""Moves that trim a tree: a node gives way to its mean, an operand, or a smaller look-alike."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import combinations, permutations

import numpy as np

from permprune_core.algebra.expressions import (
    Expression,
    batch_of,
    nodes_of,
    number,
    replaced,
    subtrees,
)
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import UnwritableError, Vocabulary
from permprune_core.algebra.writing import ONE
from permprune_core.fitting.goals import Goal
from permprune_core.searching import tuning
from permprune_core.searching.loop import Move, Parent, Ranking, Search
from permprune_core.trees.arrays import Floats, Records
from permprune_core.trees.operators import CODES, CONSTANT
from permprune_core.trees.tree import NUMBER

_MOST_IN_THE_BANK = 6  # variables, and functions
_MOVES_OF_A_NODE = 6  # about
_SCALED, _SCALED_AND_SHIFTED = 2, 4  # the nodes that this adds to a look-alike


class Trimming(Search):
    """A search that goes down in size from the formulas that it starts with."""

    def __post_init__(self) -> None:
        super().__post_init__()
        largest = max(self.newcomers, key=lambda each: each.size, default=number(0.0))
        self._bank = _bank_of(self.vocabulary, largest)

    def parent(self, nodes: Records, sample: Goal) -> Parent:
        own, steps = subtrees(nodes), sample.backend.formulas
        batch = batch_of([own[-1], *self._bank], [0] * (1 + len(self._bank)), self.loop.like)
        evaluation = steps.evaluate(sample.targets.rows, batch, None)
        values = steps.node_values(evaluation, np.r_[: len(own), batch.roots[1:]])
        with np.errstate(all="ignore"):
            parts = _Parts(own + self._bank, len(own), values, self.vocabulary)
            return Parent(self, own[-1], list(parts.moves(sample.values[self.id], sample.is_data)))

    def offspring(self, parent: Parent, ranking: Ranking) -> list[Expression]:
        tree, moves = parent.tree, parent.moves
        trees = [replaced(tree, *moves[at][:2]) for at in self.finalists(parent, ranking)]
        order = (ranking.misfits + self.loop.goal.node_price * ranking.costs).argsort(kind="stable")
        trees += _combined(tree, [moves[at] for at in order[: tuning.MOST_COMBINED]])
        return list(map(self.simplifier.simplified, trees))


def trimming_starts(
    tree: Expression, vocabulary: Vocabulary, positive: Collection[int], goal: Goal, id_: int
) -> Iterator[Expression]:
    """Yields the tree, a constant, and its forms with an offset and a free factor on each term."""
    mean = float(np.average(goal.values[id_], weights=goal.weights[id_] + 1e-300))
    yield from (Simplifier(vocabulary, positive).simplified(tree), tree, number(mean))
    for expands in (False, True):
        simplifier = Simplifier(vocabulary, positive, expands)
        terms = enumerate(simplifier.terms_of(tree).items(), 1)
        loose = {term: own * (1 + tuning.NUDGE * place) for place, (term, own) in terms}
        with suppress(UnwritableError):
            form = simplifier.writer.written({ONE: tuning.NUDGE * (abs(mean) or 1)} | loose)
            if form.size <= 1.5 * tree.size + 10:
                yield form


def _bank_of(vocabulary: Vocabulary, tree: Expression) -> list[Expression]:
    """Returns 1, the tree's variables, and small formulas of those that may stand in for a part."""
    by_use = sorted(vocabulary.variables, key=lambda each: -tree.code.count(each.code))
    variables, one = by_use[:_MOST_IN_THE_BANK], number(1.0)
    own = set(nodes_of(tree)["op"].tolist()) - {CODES["neg"]}
    functions = [head for head in vocabulary.unary if head.op in own]
    bank = [Expression(head, x) for head in functions[:_MOST_IN_THE_BANK] for x in variables]
    pairs, twins = list(combinations(variables, 2)), [(x, x) for x in variables]
    for name, operands in {
        "mul": pairs + twins,
        "div": [*permutations(variables, 2), *((one, x) for x in variables)],
        "aq": twins + [(one, x) for x in variables],
        "add": pairs,
        "sub": pairs,
    }.items():
        bank += [vocabulary.call(name, *each) for each in operands if name in vocabulary.operators]
    return [one, *variables, *bank]


class _Parts:
    """A tree's `size` subtrees and then the bank, with their values on a few rows."""

    def __init__(self, parts: list[Expression], size: int, values: Floats, vocabulary: Vocabulary):
        self.all, self.size, self.values, self.vocabulary = parts, size, values, vocabulary
        self._sizes, self._means = np.array([part.size for part in parts]), values.mean(axis=1)
        self._varies = np.array(list(map(_varies, parts)))
        self._nodes = np.flatnonzero(self._varies[:size])  # those that get moves
        most = max(8, tuning.MOST_NODES_IN_TRIMS // (_MOVES_OF_A_NODE * size))
        if len(self._nodes) > most:  # a large tree can afford only some of its larger subtrees
            by_size = self._nodes[np.argsort(-self._sizes[self._nodes], kind="stable")]
            self._nodes = by_size[np.arange(most) * min(len(by_size), 4 * most) // most]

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

    def _means_and_operands(self) -> Iterator[Move]:
        means = np.nan_to_num(self._means[self._nodes])
        for node, mean in zip(self._nodes.tolist(), means.tolist(), strict=True):
            yield Move(node, number(mean))
            yield from (Move(node, each) for each in self.all[node].operands if _varies(each))

    def _loosenings(self) -> Iterator[Move]:
        """Yields moves that add a constant or a term, which may let a later move drop far more."""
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
        """Yields moves that put a line in one well-correlated part in place of the whole tree."""
        centred = self.values - self._means[:, None]
        squares, products = np.square(centred).sum(axis=1), centred @ targets
        is_smaller = self._varies & (self._sizes + _SCALED_AND_SHIFTED < self.size)
        gains = np.where(is_smaller, np.nan_to_num(np.square(products) / squares), 0)
        best = np.argsort(-gains.astype(np.float32), kind="stable")
        for part in best[: min(tuning.PARTS_FOR_THE_WHOLE, np.count_nonzero(gains))].tolist():
            slope = float(products[part] / squares[part])
            yield Move(self.size - 1, self._line(part, slope, float(targets.mean())))

    def _look_alikes(self, added: int) -> Iterator[Move]:
        """Yields for each node the part that is the best trade between likeness and size."""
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
    """Yields a large tree with the first 2, 4, 8 and 16 moves that leave each other alone."""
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
