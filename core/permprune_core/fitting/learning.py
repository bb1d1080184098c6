"""Fits several formulas under the one noise that the best of them shows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from permprune_core.backend.steps import Backend, Problem
from permprune_core.fitting.fit import smooth_targets
from permprune_core.fitting.form import Form
from permprune_core.fitting.noise import Explanation, Noise, Pilot
from permprune_core.fitting.polishing import SINGULAR, Lineariser, Point
from permprune_core.fitting.solving import Solution, solve
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import Metric
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table

_MOST_ROUNDS = 3
_FEWEST_SPARE_ROWS = 5  # beyond a formula's parameters, for its residuals to say anything


@dataclass(frozen=True)
class Learner:
    backend: Backend
    table: Table
    forms: Mapping[int, Form]
    seed: int
    effort: float

    def learn(self, solutions: dict[int, Solution]) -> tuple[Noise, dict[int, Solution]]:
        """Takes turns to learn the noise and to solve under it, from plain least squares."""
        noise = Noise.even(len(self.table))
        pilots = chain(self._pilots(solutions.values()), self._robust_pilots(solutions))
        for _ in range(_MOST_ROUNDS):
            explanations = (pilot.likeliest() for pilot in pilots)
            best = min(explanations, key=lambda each: each.deviance, default=None)
            if best is None or best.noise.is_like(noise):
                break
            noise, weighted = best.noise, best.noise.applied_to(self.table)
            solutions = {number: self._solve(weighted, "squared", number) for number in self.forms}
            pilots = chain(self._pilots(solutions.values()))
        return noise, solutions

    def _solve(self, table: Table, loss: Metric, number: int) -> Solution:
        return solve(self.backend, table, loss, self.forms[number], self.seed, self.effort)

    def _pilots(self, solutions: Iterable[Solution]) -> Iterator[Pilot]:
        for solution in solutions:
            checkpoint()
            if pilot := _pilot(self.backend, self.table, solution):
                yield pilot

    def _robust_pilots(self, solutions: Mapping[int, Solution]) -> Iterator[Pilot]:
        """Yields a fit by the absolute loss for each formula that a wild row may have bent."""
        for number, solution in solutions.items():
            if any(pilot.may_follow_a_wild_row for pilot in self._pilots([solution])):
                yield from self._pilots([self._solve(self.table, "absolute", number)])


def likeliest_noise(
    backend: Backend, table: Table, formulas: Problem, columns: Sequence[int]
) -> Explanation | None:
    """Returns the noise that some fitted formula shows, unless the rows are too few to say.

    A row may be borne out by its neighbours along the `columns`.
    """
    explanations = []
    for at, count in enumerate(formulas.counts.tolist()):
        checkpoint()
        problem = formulas.take(np.array([at]))
        if point := _linearised(backend, table, problem, problem.constants(count)[0], SINGULAR):
            narrow = table.narrowed(np.array(columns, dtype=np.int64))
            explanations.append(Pilot(narrow, point, np.ones(count, dtype=np.bool_)).likeliest())
    return min(explanations, key=lambda each: each.deviance, default=None)


def _pilot(backend: Backend, table: Table, solution: Solution) -> Pilot | None:
    problem = solution.form.problem
    point = _linearised(backend, table, problem, solution.values, solution.singular)
    if solution.loss == np.inf or not point:
        return None
    return Pilot(table.narrowed(problem.batch.narrowed()[1]), point, ~solution.is_at_a_bound)


def _linearised(
    backend: Backend, table: Table, problem: Problem, values: Floats, singular: float
) -> Point | None:
    """Returns the formula on all the rows, unless its residuals can say nothing of the noise."""
    if len(table) < len(values) + _FEWEST_SPARE_ROWS:
        return None
    targets = smooth_targets(backend, table, "squared")
    point = Lineariser.of(backend, targets, problem, singular).at(values)
    return point if point.loss < np.inf else None
