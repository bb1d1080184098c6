"""The loop: archive some formulas, pick parents, race their moves, and take the finalists."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import Goal
from permprune_core.searching.race import Parent, Ranking, race
from permprune_core.searching.score import are_simple, costs, misfits
from permprune_core.searching.search import Candidate, Search
from permprune_core.searching.tuning import LAST_FIT, SAME_MISFIT, Tuning
from permprune_core.trees.arrays import Bools, Records
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch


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
