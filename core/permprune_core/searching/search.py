"""One search's archive of formulas, and which of them are the next parents."""

import math
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import Expression, number
from permprune_core.algebra.simplifying import Algebra
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.searching.bank import bank_of
from permprune_core.searching.score import is_straight
from permprune_core.searching.tuning import LEAST_GAIN, WORTH_A_PLACE, Tuning
from permprune_core.trees.arrays import Records


class Candidate(NamedTuple):
    nodes: Records
    misfit: float
    cost: float
    is_safe: bool  # from new poles

    def score(self, node_price: float) -> float:
        return self.misfit / node_price + self.cost


@dataclass(eq=False)
class Search:
    id: int
    vocabulary: Vocabulary
    positive: Collection[int]  # the columns that are
    newcomers: list[Expression]
    archive: dict[Hashable, Candidate] = field(default_factory=dict)
    past_parents: set[Hashable] = field(default_factory=set)
    records: list[list[float]] = field(default_factory=list)  # each round's least scores

    def __post_init__(self) -> None:
        tree = max(self.newcomers, key=lambda each: each.size, default=number(0.0))
        self.most_nodes, self.bank = tree.size, bank_of(self.vocabulary, tree)
        self.algebra = Algebra(self.vocabulary, self.positive)

    def admit(self, new: Candidate, node_price: float) -> None:
        """Of formulas that cost the same and fit alike, only the first is kept."""
        key = new.cost, new.is_safe, round(new.misfit / node_price / LEAST_GAIN)
        self.archive.setdefault(key, new)

    def parents(self, tuning: Tuning, node_price: float) -> Iterator[Records]:
        """Each has one turn. They are the best at each price, for as long as rounds gain."""
        least_size = 3 if tuning.shrinkage else 1
        safe = {
            key: each
            for key, each in self.archive.items()
            if each.is_safe and len(each.nodes) >= least_size
        }
        rankings = [
            {key: each.score(price * node_price) for key, each in safe.items()}
            for price in tuning.parent_prices
        ]
        self.records.append([min(ranking.values(), default=0) for ranking in rankings])
        if len(self.records) > tuning.most_rounds:
            return
        if self._still_gains(tuning.patience):
            for ranking in rankings:
                yield from self._best_unused(ranking)
        if tuning.shrinkage:
            yield from self._next_down(tuning.shrinkage)

    def _still_gains(self, patience: int) -> bool:
        if len(self.records) <= patience:
            return True
        return bool(np.subtract(self.records[-1 - patience], self.records[-1]).max() >= LEAST_GAIN)

    def _next_down(self, shrinkage: float) -> list[Records]:
        """One line of parents goes ever further down in size, even past poles."""
        small = {
            key: each.misfit
            for key, each in self.archive.items()
            if 3 < len(each.nodes) <= self.most_nodes
        }
        found = self._best_unused(small)
        self.most_nodes = int(len(found[0]) * shrinkage) if found else 0
        return found

    def _best_unused(self, ranking: dict[Hashable, float]) -> list[Records]:
        waiting = [key for key in ranking if key not in self.past_parents]
        if not waiting:
            return []
        self.past_parents.add(best := min(waiting, key=ranking.__getitem__))
        return [self.archive[best].nodes]

    def best_cost(self, node_price: float) -> float:
        best = min(self.archive.values(), key=lambda each: each.score(node_price), default=None)
        return best.cost if best else math.inf

    def front(self, only_straight: bool = False) -> list[Records]:
        """Each that fits better than all smaller ones, or than all that cost less."""
        kept: dict[bytes, Records] = {}
        offered = [c for c in self.archive.values() if not only_straight or is_straight(c.nodes)]
        for measure in (lambda each: len(each.nodes), lambda each: each.cost):
            least = math.inf
            for each in sorted(offered, key=lambda c: (measure(c), c.misfit)):
                if each.is_safe and each.misfit < least - WORTH_A_PLACE:
                    kept[each.nodes.tobytes()], least = each.nodes, each.misfit
        return list(kept.values())
