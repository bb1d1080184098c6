"""Fits several formulas under the one noise that the best of them shows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.fit import smooth_targets
from permprune_core.fitting.form import Form
from permprune_core.fitting.noise import Noise, Pilot
from permprune_core.fitting.polishing import Lineariser
from permprune_core.fitting.solving import Solution, solve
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


def _pilot(backend: Backend, table: Table, solution: Solution) -> Pilot | None:
    """Returns the solution on all the rows, unless its residuals can say nothing of the noise."""
    form, values = solution.form, solution.values
    if solution.loss == np.inf or len(table) < len(form) + _FEWEST_SPARE_ROWS:
        return None
    targets = smooth_targets(backend, table, "squared")
    point = Lineariser.of(backend, targets, form.problem, solution.singular).at(values)
    if point.loss == np.inf:
        return None
    _, columns = form.problem.batch.narrowed()
    return Pilot(table.narrowed(columns), point, ~solution.is_at_a_bound)
