"""Backward elimination that refits as it removes, and keeps the best formula of each size."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from permprune_core.algebra.expressions import (
    Expression,
    number,
    replaced,
    subtrees,
)
from permprune_core.algebra.simplifying import Algebra
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.fitting.goals import Goal
from permprune_core.refining.bank import bank_of
from permprune_core.refining.replacements import Form, Replacements
from permprune_core.refining.starts import starts
from permprune_core.trees.arrays import Floats, Ints, Records

_WIDTH = 4  # replacements that are really refitted in a step, beside the bolder ones
_POLISHES, _POLISHES_ON_DATA = 3, 6  # at first; each that pays earns one more, up to twice these
_STEP_COST = 0.02  # in the log of the loss; it makes one long step better than two short ones
_SHORT_PRICE = 8  # times the usual price of a node
_TOO_BOLD = 3.0  # times the hopeless loss
_HOPELESS = 3.0  # times the first loss; past that, the search hurries


@dataclass(frozen=True, eq=False)
class Candidate:
    nodes: Records
    loss: float  # with the slack, so never 0
    is_safe: bool  # from new poles

    @property
    def size(self) -> int:
        return len(self.nodes)


class Search:
    """One tree's. It first goes down to one node, and then looks around its best formulas."""

    def __init__(
        self,
        id_: int,
        tree: Expression,
        vocabulary: Vocabulary,
        positive: Collection[int],
        goal: Goal,
        effort: float,
    ) -> None:
        self.id, self.vocabulary, self.bank = id_, vocabulary, bank_of(vocabulary, tree)
        self.bank_sizes = np.array([each.size for each in self.bank])
        self._positive, self._price, self._first_size = positive, goal.node_price, tree.size
        self._width, self._grows = math.ceil(_WIDTH * effort), goal.is_data
        self._polishes = math.ceil(effort * (_POLISHES_ON_DATA if goal.is_data else _POLISHES))
        self._most_polishes = 2 * self._polishes
        self.to_fit = list(starts(tree, vocabulary, positive, goal, id_))
        self.best: dict[int, Candidate] = {}
        self.current: Candidate | None = None
        self.is_polishing = False
        self._hopeless_loss = math.inf
        self._polished: set[bytes] = set()
        self._tried: set[bytes] = set()

    def front(self) -> list[Candidate]:
        """By rising size, each with a lower loss than any before it."""
        front: list[Candidate] = []
        for size in sorted(self.best):
            if not front or self.best[size].loss < front[-1].loss:
                front.append(self.best[size])
        return front

    def move_on(self, fitted: list[Candidate]) -> None:
        """Takes in what `to_fit` has become, and picks the next current tree, or None to stop."""
        record = min(map(self._length, self.best.values()), default=math.inf)
        for each in fitted:
            if each.is_safe and (
                each.size not in self.best or each.loss < self.best[each.size].loss
            ):
                self.best[each.size] = each
        if (
            self.is_polishing
            and min(map(self._length, fitted), default=math.inf) < record - self._price
        ):
            self._polishes += 1
        if not self.is_polishing:
            self.current = self._cheapest(fitted) if self.current else self._first(fitted)
            self.is_polishing = self.current is None or self.current.size <= 3
        if self.is_polishing:
            self.current = self._to_polish()

    def _length(self, candidate: Candidate) -> float:
        """Of its description, in the log of the loss."""
        return math.log(candidate.loss) + self._price * candidate.size

    def _first(self, fitted: list[Candidate]) -> Candidate | None:
        whole = [each for each in fitted if 2 * each.size > self._first_size]
        if whole:
            self._hopeless_loss = _HOPELESS * whole[0].loss
        return min(whole, key=self._length, default=None)

    def _cheapest(self, fitted: list[Candidate]) -> Candidate | None:
        current = self.current
        assert current is not None
        smaller = [each for each in fitted if each.size < current.size]
        losses, sizes = np.array([(each.loss, each.size) for each in smaller]).reshape(-1, 2).T
        is_risky = np.array([current.is_safe and not each.is_safe for each in smaller], dtype=bool)
        order = np.lexsort((self._costs(losses, current.size - sizes), is_risky))
        return smaller[order[0]] if smaller else None

    def _costs(self, losses: Floats, saved: Floats | Ints) -> Floats:
        """The rise in loss for each node saved."""
        assert self.current is not None
        rise = np.log(losses / self.current.loss) + _STEP_COST
        if self.current.loss > self._hopeless_loss:
            rise += 1
        return np.where(rise > 0, rise / saved, rise * saved)

    def _to_polish(self) -> Candidate | None:
        """Every other turn goes to a short formula, from which a law may be a few nodes away."""
        if len(self._polished) >= min(self._polishes, self._most_polishes):
            return None
        price = self._price * (_SHORT_PRICE if self._grows and len(self._polished) % 2 else 1)
        for each in sorted(self.front(), key=lambda each: math.log(each.loss) + price * each.size):
            if (form := _form_of(each.nodes.tobytes())) not in self._polished:
                self._polished.add(form)
                return each
        return None

    def propose(self, found: Replacements) -> None:
        """Sets `to_fit`."""
        assert self.current is not None
        parts = subtrees(self.current.nodes)
        algebra = Algebra(self.vocabulary, self._positive)
        self.to_fit = []
        for chosen in self._choices(found, parts):
            tree = parts[-1]
            for at in sorted(
                chosen, key=lambda at: -found.node[at]
            ):  # earlier nodes keep their places
                tree = replaced(tree, int(found.node[at]), self._stand_in(found, at, parts))
            tree = algebra.simplified(tree)
            if (form := _form_of(tree.code)) not in self._tried:
                self._tried.add(form)
                self.to_fit.append(tree)

    def _choices(self, found: Replacements, parts: list[Expression]) -> Iterator[list[int]]:
        """Each is one replacement, or several of separate subtrees."""
        if self.is_polishing:
            order = (np.log(found.loss) - self._price * found.saved).argsort(kind="stable")
            yield from ([at] for at in islice(_spread(order, found.node, 2), 2 * self._width))
            return
        order = self._costs(found.loss, found.saved).argsort(kind="stable")
        assert self.current is not None
        hurries = self.current.loss > self._hopeless_loss
        width = 2 if hurries else self._width
        best = list(islice(_spread(order, found.node, 1), 4 * width))
        yield from ([at] for at in best[:width])
        for share in (0.25, 0.5, 0.75):
            bold = order[found.saved[order] >= share * len(parts)]
            if (
                len(bold)
                and bold[0] not in best[:width]
                and (hurries or found.loss[bold[0]] < _TOO_BOLD * self._hopeless_loss)
            ):
                yield [bold[0]]
        separate: list[int] = []
        for at in best:
            if all(_are_apart(parts, found.node[at], found.node[other]) for other in separate):
                separate.append(at)
        yield from (
            separate[:count] for count in (2, 4, 8) if count <= min(len(separate), len(parts) // 10)
        )

    def _stand_in(self, found: Replacements, at: int, parts: list[Expression]) -> Expression:
        source, form, vocabulary = found.source[at], found.form[at], self.vocabulary
        if source == -1:
            return number(float(found.a[at]))
        new = parts[source] if source >= 0 else self.bank[-1 - source]
        if form in (Form.SCALED, Form.BOTH, Form.ADDED):
            new = vocabulary.scaled(float(found.a[at]), new)
        if form in (Form.SHIFTED, Form.BOTH):
            new = vocabulary.shifted(new, float(found.b[at]))
        return vocabulary.call("add", parts[found.node[at]], new) if form == Form.ADDED else new


def _form_of(code: bytes) -> bytes:
    """The same for formulas that differ only in their constants, but for the halves and wholes."""
    words = np.frombuffer(code, dtype=np.float64).reshape(-1, 5).copy()
    values = words[:, 3]
    values[values != np.rint(values)] = 0.25
    return words.tobytes()


def _spread(order: Ints, nodes: Ints, each: int) -> Iterator[int]:
    """In order, but only so many for one node."""
    seen: list[int] = []
    for at, node in zip(order.tolist(), nodes[order].tolist(), strict=True):
        if seen.count(node) < each:
            seen.append(node)
            yield at


def _are_apart(parts: list[Expression], one: int, other: int) -> bool:
    return bool(abs(one - other) >= parts[max(one, other)].size)
