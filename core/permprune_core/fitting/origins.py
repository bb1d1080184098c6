"""Fits a form from an origin among the rows, where a column's own zero is far from them.

A polynomial or a sine of `t` gives the same curves as one of `t - t0`, with other parameters. In
Unix time, only the second can be fitted. Its parameters are then carried back to the first.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, nodes_of, number
from permprune_core.backend.steps import Problem
from permprune_core.fitting.form import Form, Guesser
from permprune_core.fitting.goals import Goal, load_targets
from permprune_core.fitting.polishing import Lineariser, Point
from permprune_core.trees.arrays import Bools, Floats, Ints, offsets_of
from permprune_core.trees.losses import least_loss
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import LABEL

_GUESSES = 5
_ROUNDING = 1e-7  # of a derivative
_FIRST_STEP, _GROWTH = 2.0**-16, 4  # the first is a share of the rows' span
_CORRECTIONS = 8
_ASTRAY = 1e-6  # of the outputs' variance
_MOST_DECADES = 120  # much further from 1, a parameter's variance is no longer a float


@dataclass(frozen=True)
class Origins:
    """The columns that are far from 0, and whose origin the form's parameters can make up for."""

    form: Form
    columns: Ints
    values: Floats  # each column's least
    is_moved: Bools  # whether each parameter depends on the origins

    @classmethod
    def of(cls, form: Form, goal: Goal, rng: np.random.Generator) -> Self | None:
        """Returns them, or None if there is no such column."""
        nodes = form.problem.batch.nodes
        columns = np.unique(nodes["column"][(nodes["op"] == VARIABLE) & (nodes["type"] != LABEL)])
        lows, highs = Table(goal.X[:, columns]).limits
        with np.errstate(all="ignore"):
            is_far = (np.fmax(lows, -highs) > highs - lows) & (lows < highs)
        if not (len(form) and is_far.any()):
            return None
        far = cls(form, columns[is_far], lows[is_far], np.zeros(len(form), dtype=np.bool_))
        is_free, moves = far._freedom(goal, rng)
        if not is_free.any():
            return None
        is_moved = np.asarray(moves[is_free].any(axis=0))
        return cls(form, far.columns[is_free], far.values[is_free], is_moved)

    def _freedom(self, goal: Goal, rng: np.random.Generator) -> tuple[Bools, Bools]:
        """Returns whether parameters can make up for moving each origin, and which of them do.

        They can if the derivative by the origin is a mix of theirs, at most of a few guesses.
        """
        # A column that must stay where it is, as under a logarithm, must not spoil the others.
        is_free, moves = np.zeros(len(self.columns), np.bool_), []
        for at in range(len(self.columns)):
            one = replace(self, columns=self.columns[at : at + 1], values=self.values[at : at + 1])
            linearise = one._lineariser(goal, np.zeros(len(goal.X)))
            guesser, votes = Guesser.of(one.near_form(), goal), []
            for guess in guesser.guesses(_GUESSES, rng):
                point = linearise.at(np.append(guess, one.values))
                if point.loss < np.inf and (vote := _making_up(point, one._is_fitted)) is not None:
                    votes.append(vote)
            is_free[at] = 2 * len(votes) > _GUESSES
            moves.append(np.any([*votes, self.is_moved], axis=0))
        return is_free, np.array(moves)

    @property
    def _is_fitted(self) -> Bools:
        """Returns whether each parameter, and then each origin, may move in a fit."""
        return np.append(self.form.lows < self.form.highs, np.zeros(len(self.columns), np.bool_))

    def _problem(self) -> Problem:
        """Returns the form with `x - origin` for each `x`. The origins are its last parameters."""
        tree, places = self.form.problem.batch, self.form.problem.places
        nodes = tree.nodes
        is_read = (nodes["op"] == VARIABLE) & np.isin(nodes["column"], self.columns)
        is_read &= nodes["type"] != LABEL
        firsts = offsets_of(1 + 2 * is_read)
        moved, new_places = np.repeat(nodes, np.diff(firsts)), np.full(firsts[-1], -1)
        moved["size"][firsts[:-1]] = np.where(is_read, 1, firsts[1:] - firsts[tree.start])
        new_places[firsts[:-1]] = places
        for node in np.flatnonzero(is_read).tolist():
            at, first = np.searchsorted(self.columns, nodes["column"][node]), firsts[node]
            difference = Expression(Head(CODES["sub"]), number(0.0), number(self.values[at]))
            moved[first + 1 : first + 3] = nodes_of(difference)[1:]
            new_places[first + 1] = len(self.form) + at
        return Problem(tree.holding([moved], tree.ids), new_places >= 0, new_places)

    def near_form(self) -> Form:
        """Returns the form from these origins, less the starts and bounds that no longer hold."""
        form, problem = self.form, self._problem()
        places = np.where(problem.places < len(form), problem.places, -1)
        return replace(
            form,
            problem=Problem(problem.batch, places >= 0, places),
            starts=np.where(self.is_moved, np.nan, form.starts),
            lows=np.where(self.is_moved, -np.inf, form.lows),
            highs=np.where(self.is_moved, np.inf, form.highs),
        )

    def _lineariser(self, goal: Goal, outputs: Floats) -> Lineariser:
        """Returns one whose loss is the mean squared distance from these outputs."""
        weights = np.full((1, len(outputs)), 1 / len(outputs))
        targets = load_targets(goal.backend, goal.X, "squared", outputs[None], weights, np.ones(1))
        return Lineariser.of(goal.backend, targets, self._problem())

    def carried_back(self, goal: Goal, near: Floats) -> Point | None:
        """Returns the parameters that give the same curve from 0, if floats can hold them.

        The origins go to 0 in ever longer steps. Each is predicted, and then corrected.
        """
        start = np.append(near, self.values)
        flat = self._lineariser(goal, np.zeros(len(goal.X))).at(start)
        outputs = -flat.residuals * np.sqrt(len(goal.X))
        linearise = self._lineariser(goal, outputs)
        rank = len(flat.directions(self._is_fitted).strengths)
        limit = _ASTRAY * outputs.var() + least_loss(outputs, "squared")
        shares, path = [0.0], [near]
        share = _FIRST_STEP * np.min(np.ptp(goal.X[:, self.columns], axis=0) / np.abs(self.values))
        share = share if self.is_moved[self.form.linear :].any() else 1.0
        while True:
            start = np.append(_predicted(shares, path, share), self.values * (1 - share))
            point = self._corrected(linearise, start, rank)
            values = point.values[: len(near)]
            sizes = np.abs(values[self.is_moved & (values != 0)])
            if not (point.loss <= limit and (np.abs(np.log10(sizes)) < _MOST_DECADES).all()):
                return None
            if share == 1:
                return replace(point, values=values)
            shares, path = [*shares[-2:], share], [*path[-2:], values]
            share = min(1.0, _GROWTH * share)

    def _corrected(self, linearise: Lineariser, start: Floats, rank: int) -> Point:
        """Solves for the linear parameters, and then takes Gauss and Newton's steps."""
        is_linear = self._is_fitted & (np.arange(len(start)) < self.form.linear)
        best = point = linearise.at(np.where(is_linear, 0, start))
        for step in range(_CORRECTIONS):
            if point.loss == np.inf or (step > 2 and point is not best):
                break
            is_moving = is_linear if step == 0 else self._is_fitted
            known = min(rank, int(is_linear.sum())) if step == 0 else rank
            directions = (point := point.resolving(is_moving, known)).directions(is_moving)
            with np.errstate(all="ignore"):
                values = point.values + directions.best_step(point.residuals)
            point = linearise.at(values)
            best = point if point.loss < best.loss else best
        return best.resolving(self._is_fitted, rank)


def _making_up(point: Point, is_fitted: Bools) -> Bools | None:
    """Returns which parameters make up for a move of the one origin, or None if they cannot."""
    directions, by_origin = point.directions(is_fitted), point.jacobian[-1]
    with np.errstate(all="ignore"):
        mix, size = directions.outputs @ by_origin, np.linalg.norm(by_origin)
        if not np.linalg.norm(by_origin - mix @ directions.outputs) < _ROUNDING * size:
            return None
        effects = np.abs(directions.parameters @ mix) * np.linalg.norm(point.jacobian, axis=1)
    return np.asarray(effects[:-1] > _ROUNDING**0.5 * size)


@np.errstate(all="ignore")
def _predicted(shares: list[float], path: list[Floats], share: float) -> Floats:
    """Continues each parameter's path as a parabola, or as an exponential if that is its shape."""
    weights = [math.prod((share - b) / (a - b) for b in shares if b != a) for a in shares]
    parabola = np.asarray(weights @ np.array(path))
    if len(path) < 3:
        return parabola
    rates = np.log(np.divide(path[1:], path[:-1])) / np.diff(shares)[:, None]
    slopes = np.diff(path, axis=0) / np.diff(shares)[:, None]
    is_exponential = np.abs(rates[1] / rates[0] - 1) < np.abs(slopes[1] / slopes[0] - 1) / 100
    return np.where(is_exponential, path[-1] * np.exp(rates[1] * (share - shares[-1])), parabola)
