"""The loop: archive some formulas, pick parents, race their moves, and take the finalists."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, permutations
from typing import NamedTuple, Protocol

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of, nodes_of, number
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import Goal
from permprune_core.searching.race import Parent, Ranking, race
from permprune_core.searching.score import are_simple, costs, is_straight, misfits
from permprune_core.searching.tuning import LAST_FIT, LEAST_GAIN, SAME_MISFIT, WORTH_A_PLACE, Tuning
from permprune_core.trees.arrays import Bools, Records
from permprune_core.trees.operators import CODES
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch

_MOST_VARIABLES = _MOST_FUNCTIONS = 6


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
        self.algebra = Simplifier(self.vocabulary, self.positive)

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


def bank_of(vocabulary: Vocabulary, tree: Expression) -> list[Expression]:
    """Over the tree's own variables and functions. It starts with 1 and then the variables."""
    by_use = sorted(vocabulary.variables, key=lambda each: -tree.code.count(each.code))
    variables, one = by_use[:_MOST_VARIABLES], number(1.0)
    own = set(nodes_of(tree)["op"].tolist()) - {CODES["neg"]}
    functions = [head for head in vocabulary.unary if head.op in own]
    bank = [Expression(head, x) for head in functions[:_MOST_FUNCTIONS] for x in variables]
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


class Moves(Protocol):
    """Either those that trim a tree or those that grow a formula."""

    def parent(self, search: Search, nodes: Records, sample: Goal) -> Parent:
        """That formula with its moves."""

    def offspring(
        self, search: Search, parent: Parent, ranking: Ranking, finalists: list[int]
    ) -> list[Expression]:
        """The formulas that those of its moves lead to."""

    def plain(self, search: Search, goal: Goal) -> list[Expression]:
        """The search's newcomers, in the user's operators."""


@dataclass(frozen=True)
class Loop:
    """Runs searches in step, so that the kernels get whole batches."""

    goal: Goal
    moves: Moves
    tuning: Tuning
    are_safe: Callable[[Batch], Bools]  # from new poles
    like: Batch
    seed: int

    def run(self, searches: list[Search]) -> None:
        goal, tuning = self.goal, self.tuning
        samples = [goal.sample(rows, self.seed) for rows, _ in tuning.heats]
        while True:
            self.archive(searches)
            owners, parents = [], []
            for search in searches:
                for nodes in search.parents(tuning, goal.node_price):
                    parent = self.moves.parent(search, nodes, samples[0])
                    if parent.moves:
                        owners.append(search)
                        parents.append(parent)
            if not parents:
                return
            rankings = race(samples, parents, self.like, tuning)
            for search, parent, ranking in zip(owners, parents, rankings, strict=True):
                finalists = list(self._finalists(parent, ranking))
                search.newcomers += self.moves.offspring(search, parent, ranking, finalists)
                checkpoint()
            searches = list(dict.fromkeys(owners))

    def _finalists(self, parent: Parent, ranking: Ranking) -> Iterator[int]:
        misfit, price = ranking.misfits.copy(), self.goal.node_price
        sizes = ranking.fitted.lengths[ranking.first : ranking.first + len(misfit)]
        for share in self.tuning.finalist_sizes:
            is_small = sizes <= share * parent.tree.size
            scores = np.where(is_small, misfit + price * ranking.costs, math.inf)
            if scores[best := int(scores.argmin())] < math.inf:
                misfit[np.abs(misfit - misfit[best]) < SAME_MISFIT] = math.inf
                yield best

    def archive(self, searches: list[Search]) -> None:
        """Fits their newcomers on all the rows, and scores them."""
        goal, owners, trees = self.goal, list[Search](), list[Expression]()
        for search in searches:
            distinct = {tree.code: tree for tree in self.moves.plain(search, goal)}
            owners += [search] * len(distinct)
            trees += distinct.values()
            search.newcomers = []
        if not trees:
            return
        batch = batch_of(trees, [search.id for search in owners], self.like)
        problem = problem_of(batch, self.tuning.holds_simple_constants and are_simple(batch))
        fitted = goal.fit(problem, LAST_FIT.steps, LAST_FIT.gain)
        cost, counts = costs(fitted.batch)
        losses, slack = fitted.loss, goal.slack[batch.ids]
        misfit = misfits(losses + slack, goal.constant_losses[batch.ids] + slack, counts, goal.rows)
        is_safe = self.are_safe(fitted.batch)
        for at in np.flatnonzero(np.isfinite(misfit)).tolist():
            nodes = fitted.batch.tree_at(at).nodes
            new = Candidate(nodes, float(misfit[at]), float(cost[at]), is_safe[at])
            owners[at].admit(new, goal.node_price)
