"""Finds a form's best parameters: many starts race on the kernels, and the best are polished."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from permprune_core.backend.steps import LEADING_VECTORS, Backend, Descents, SolverOptions, Starts
from permprune_core.fitting.by_group import SharedForm
from permprune_core.fitting.form import Form, Guesser
from permprune_core.fitting.goals import Goal, data_goal, goal_without_a_tree, sample_of
from permprune_core.fitting.origins import Origins
from permprune_core.fitting.polishing import SINGULAR, Lineariser, Point, polish
from permprune_core.fitting.waves import Wave, handicap, waves_of
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.losses import CLASS_LOSSES, LOSSES, NUMERIC_LOSSES, Metric
from permprune_core.trees.table import Table

_STARTS_EACH, _MOST_STARTS, _STARTS_FOR_NUMBERS = 128, 768, 64  # for each nonlinear parameter
_MORE_FOR_WAVES = 4  # as only a narrow range of frequencies leads to the right one
_STAGES = (
    (4, SolverOptions(8, 1e-4, 1e-2)),
    (4, SolverOptions(40, 1e-7, 1e-4)),
)  # one in so many starts goes on
_MOST_ROUNDS, _PARENTS, _REDRAWN = 10, 6, 0.3
_SAME_OPTIMUM = 1e-4  # a share of the loss
_OTHER_SIGN = 100  # as a distance from a start, in squared logarithms
_ANGLE_ROUNDING = 1e-12  # of a constant's loss; an angle of many turns has lost digits
_GUESSES_FOR_WAVES = 16
RACED_ROWS, _ROWS_FOR_GROUPS = 512, 8192
_CHANCE = 2.0  # in twice the log-likelihood. A start of the user's yields only to a larger gain
_FAR_ROUNDING = 1e-8  # of a constant's loss; writing a form from a far origin may cost that
_SHARP_KINK = 1e-4  # in place of a submitted tree's loss, as a share of the fit's
_FINALISTS = 3
_SAME_FIT = 1e-7  # a share of the loss


def different_optima(found: Descents, most: int, slack: float, limit: float = math.inf) -> Floats:
    """Returns the best start to reach each optimum. `found` must be sorted."""
    is_new = found.losses[1:] > found.losses[:-1] * (1 + _SAME_OPTIMUM) + slack
    is_new &= found.losses[1:] < limit
    return found.constants[np.append(True, is_new)][:most]


@dataclass(frozen=True)
class Race:
    form: Form
    goal: Goal
    linear_goal: Goal  # under which the linear parameters are found from zero
    slack: float
    waves: Sequence[Wave] = ()

    @classmethod
    def of(cls, backend: Backend, table: Table, loss: Metric, form: Form) -> Self:
        assert table.y is not None
        goal = linear_goal = goal_without_a_tree(backend, table, loss)
        if loss in NUMERIC_LOSSES and loss != "squared":
            units = LOSSES[loss].error_unit(table.y)
            scales = np.min(units) / units
            weighted = replace(table, weight=table.unit_weights() * np.square(scales))
            linear_goal = goal_without_a_tree(backend, weighted, "squared")
        return cls(form, goal, linear_goal, table.least_loss(goal.loss))

    def with_waves(self, rng: np.random.Generator) -> Self:
        """Returns the race with the form's waves found."""
        if len(self.form) == self.form.linear:
            return self
        guesses = Guesser.of(self.form, self.goal).guesses(_GUESSES_FOR_WAVES, rng)
        if not (waves := waves_of(self.form, self.goal, guesses)):
            return self
        rounding = _ANGLE_ROUNDING * float(self.goal.constant_losses[0])
        return replace(self, waves=waves, slack=max(self.slack, rounding))

    def scores(self, values: Floats, losses: Floats, rows: int) -> Floats:
        """Returns the losses, times a handicap for each wave's frequency."""
        for wave in self.waves:
            cycles = np.nan_to_num(wave.cycles(values), nan=np.inf)
            with np.errstate(over="ignore"):
                losses = np.maximum(losses, self.slack) * handicap(cycles, rows)
        return losses

    def around(self, optimum: Floats, rng: np.random.Generator, effort: float) -> Descents:
        """Returns the optimum, or if that is out of bounds, its equivalents and other starts."""
        if np.array_equal(self.form.within_bounds(optimum), optimum):
            return self._descended(optimum[None], SolverOptions(0, 0))
        starts = np.vstack([optimum, *_rearranged(optimum, self.form.linear)])
        return _joined(self._stages(starts), self.run(rng, effort))

    def from_starts(self, starts: Floats) -> Descents:
        """Fits from each of a few starts, none of which drops out."""
        return self._ranked(self._descended(self.form.within_bounds(starts), _STAGES[-1][1]))

    def _guesses(
        self, guesser: Guesser, count: int, signal: Floats, rng: np.random.Generator
    ) -> Floats:
        """Returns starts on the scales of the data, with waves tuned to the signal."""
        starts = guesser.guesses(count, rng)
        for wave in self.waves:
            tuned = wave.tuned(starts, signal, rng)
            starts = np.where(self.form.within_bounds(tuned) == tuned, tuned, starts)
        return starts

    def _residuals(self, values: Floats) -> Floats:
        linearise = Lineariser.of(self.goal.backend, self.goal.targets, self.form.problem)
        return linearise.at(values).residuals

    def run(self, rng: np.random.Generator, effort: float) -> Descents:
        """Races starts in rounds that redraw some parameters of the best, which come out first."""
        form, nonlinear = self.form, len(self.form) - self.form.linear
        if not nonlinear:
            return self._descended(self.completed(form.starts)[None], _STAGES[-1][1])
        guesser = Guesser.of(form, self.goal)
        count, patience = _STARTS_FOR_NUMBERS, 0
        if form.is_named:
            count, patience = min(_STARTS_EACH * nonlinear, _MOST_STARTS), min(nonlinear, 4)
        count = math.ceil(count * effort) * (_MORE_FOR_WAVES if guesser.phases else 1)
        signal = self.goal.values[0]
        starts = self._guesses(guesser, count, signal, rng)
        is_drawn = np.isnan(form.starts) | (rng.random(starts[::2].shape) < _REDRAWN)
        starts[::2] = np.where(is_drawn, starts[::2], form.starts)
        found, stalled = self._stages(starts), 0
        for _ in range(_MOST_ROUNDS):
            if stalled >= patience or found.losses[0] <= self.slack:
                break
            parents = different_optima(found, _PARENTS, self.slack)
            signal = self._residuals(parents[0]) if self.waves else signal
            guesses = self._guesses(guesser, count, signal, rng)
            shares = np.where(np.arange(count) % 4, max(_REDRAWN, 1 / nonlinear), 1.0)[:, None]
            is_drawn = rng.random(guesses.shape) < shares
            inherited = parents[rng.integers(len(parents), size=count)]
            new = self._stages(np.where(is_drawn, guesses, inherited))
            stalled = 0 if new.losses[0] < found.losses[0] * (1 - _SAME_OPTIMUM) else stalled + 1
            found = _joined(found, new)
        for wave in self.waves:
            if (alias := wave.lowest_alias(found.constants[0])) is not None:
                starts = np.vstack([alias, _rearranged(alias, form.linear)])
                found = _joined(found, self._stages(starts))
        return found

    def _stages(self, starts: Floats) -> Descents:
        """Returns the starts that last to the end, with their scores in place of their losses."""
        found = self._ranked(self._with_linear_parts(starts))
        for one_in, solver in _STAGES:
            going = found.constants[: -(-len(found.losses) // one_in)]
            found = self._ranked(self._descended(going, solver))
        return found

    def _ranked(self, found: Descents) -> Descents:
        scores = self.scores(found.constants, found.losses, len(self.goal.X))
        return _in_order(found._replace(losses=scores))

    def completed(self, start: Floats) -> Floats:
        """Returns the start with values for any linear parameters that lack one."""
        if np.isfinite(start).all():
            return start
        return self._with_linear_parts(start[None]).constants[0]

    def _with_linear_parts(self, starts: Floats, with_grams: bool = False) -> Descents:
        starts, linear = starts.copy(), self.form.linear
        starts[:, :linear] = 0
        steps = 6 if self.goal.loss in CLASS_LOSSES else 2
        solver = SolverOptions(steps if linear else 0, 1e-9, 1e-10, linear)
        return self._descended(starts, solver, self.linear_goal, with_grams)

    def _descended(
        self,
        starts: Floats,
        solver: SolverOptions,
        goal: Goal | None = None,
        with_grams: bool = False,
    ) -> Descents:
        """Fits from the starts, and brings back any that leave the bounds, as kernels have none."""
        goal, problem, trees = goal or self.goal, self.form.problem, np.zeros(len(starts), np.int64)
        if not len(self.form):
            return Descents(starts, np.ones(len(starts)), np.empty(0))
        found = goal.descend(problem, Starts(trees, starts), solver, with_grams)
        inside = self.form.within_bounds(np.nan_to_num(found.constants))
        if np.array_equal(inside, found.constants):
            return found
        return goal.descend(problem, Starts(trees, inside), SolverOptions(0, 0), with_grams)

    def plainest(self, values: Floats, found: Descents) -> Floats:
        """Returns the most natural of the values that give one curve, such as a positive width."""
        rivals = found.constants[found.losses <= found.losses[0] * (1 + _SAME_OPTIMUM) + self.slack]
        for _ in range(len(values)):
            starts = np.vstack([values, _rearranged(values, self.form.linear), rivals])
            tried = self._with_linear_parts(starts, with_grams=True)
            if tried.losses[0] == math.inf:
                break
            first = tried.losses[0]
            is_same = np.abs(tried.losses - first) <= _SAME_OPTIMUM * first + self.slack
            oddness = self._oddness(tried) + self._oddness_of_waves(tried.constants)
            oddness = np.where(is_same, oddness, np.inf)
            if not oddness.min() < oddness[0] - 0.01:
                break
            values = tried.constants[oddness.argmin()]
        return values

    def _oddness_of_waves(self, values: Floats) -> Floats:
        """Penalises a frequency without a start for being negative, or higher than it need be."""
        oddness = np.zeros(len(values))
        for wave in (each for each in self.waves if np.isnan(self.form.starts[each.parameter])):
            cycles = np.nan_to_num(wave.cycles(values), nan=np.inf)
            oddness += _OTHER_SIGN * ((values[:, wave.parameter] < 0) + np.round(cycles, 2))
        return oddness

    @np.errstate(all="ignore")
    def _oddness(self, fits: Descents) -> Floats:
        """Returns each fit's distance from the user's starts.

        Without any, small positive values are plainest, and those to whose last digits the curve is
        least sensitive.
        """
        values, starts = fits.constants, self.form.starts
        if np.isfinite(starts).any():
            distances = np.nan_to_num(np.square(np.log(np.abs(values / starts))), posinf=0)
            return (distances + _OTHER_SIGN * (values * starts < 0)).sum(axis=1)
        sensitivity = (fits.grams.diagonal(0, 1, 2)[:, LEADING_VECTORS:] * values**2).sum(axis=1)
        # An amplitude's sign matters more than that of the phase which could make up for it.
        signs = (values < 0) * np.where(np.arange(len(starts)) < self.form.linear, 3, 1)
        sizes = (np.log1p(np.abs(values)) + signs).sum(axis=1)
        return np.nan_to_num(np.log(sensitivity), nan=np.inf) + sizes


def _joined(one: Descents, other: Descents) -> Descents:
    return _in_order(Descents(*map(np.concatenate, zip(one, other, strict=True))))


def _in_order(found: Descents) -> Descents:
    order = found.losses.argsort(kind="stable")
    return Descents(found.constants[order], found.losses[order], np.empty(0))


def _rearranged(values: Floats, linear: int) -> Floats:
    """Returns copies with nonlinear parameters negated, exchanged, or moved by half turns."""
    found, places = [], range(linear, min(len(values), linear + 12))
    pairs = list(itertools.combinations(places, 2))
    for some in (*([place] for place in places), *map(list, pairs)):
        found.append(values.copy())
        found[-1][some] *= -1
    for place, turn in itertools.product(places, (math.pi, 2 * math.pi)):
        angle = values[place]
        for moved in (math.remainder(angle, turn), angle % turn, (angle + math.pi) % turn):
            found.append(values.copy())
            found[-1][place] = moved
    doubles = itertools.combinations(pairs, 2) if len(places) <= 7 else ()
    for exchange in (*([pair] for pair in pairs), *doubles):
        found.append(values.copy())
        for one, other in exchange:
            found[-1][[one, other]] = found[-1][[other, one]]
    return np.array(found)


class Solution(NamedTuple):
    form: Form
    values: Floats
    loss: float
    has_converged: bool
    singular: float = SINGULAR  # the least singular value of its derivatives that is no rounding
    origins: Origins | None = None  # those that `form` has gained, if it is not the one as written

    @property
    def is_at_a_bound(self) -> Bools:
        return (self.values <= self.form.lows) | (self.values >= self.form.highs)


def solve(
    backend: Backend, table: Table, loss: Metric, form: Form, seed: int, effort: float
) -> Solution:
    """Returns the best parameters, for the form as it is written wherever floats can hold them."""
    race = Race.of(backend, sample_of(table, RACED_ROWS, seed)[0], loss, form)
    origins = Origins.of(form, race.goal, np.random.default_rng(seed))
    if origins is None:
        return _raced(race, table, seed, effort)
    near = _raced(replace(race, form=origins.near_form()), table, seed, effort)
    if near.loss < math.inf and (carried := origins.carried_back(race.goal, near.values)):
        rounding = _FAR_ROUNDING * float(race.goal.constant_losses[0])
        race = replace(race, slack=max(race.slack, min(10 * carried.loss, rounding)))
        far = _raced(race, table, seed, effort, carried)
        has_bounds = not np.array_equal([form.lows, form.highs], [near.form.lows, near.form.highs])
        if has_bounds or far.loss <= near.loss * math.exp(_CHANCE / len(table)) + rounding:
            return far
    as_written = _raced(race, table, seed, effort)
    if as_written.loss <= near.loss * (1 + _SAME_FIT) + race.slack:
        return as_written
    return near._replace(origins=origins)


def _raced(
    race: Race, table: Table, seed: int, effort: float, carried: Point | None = None
) -> Solution:
    """Races many starts, unless the optimum is `carried` here, and polishes the best."""
    rng, form, singular = np.random.default_rng(seed), race.form, SINGULAR
    race = race.with_waves(np.random.default_rng(seed))
    backend, loss, slack, by_group = (
        race.goal.backend,
        race.goal.loss,
        race.slack,
        SharedForm.of(form),
    )

    def solve_shared(shared: Form, rows: Table) -> Floats:
        own = Race.of(backend, sample_of(rows, RACED_ROWS, seed)[0], loss, shared)
        return _raced(own, rows, seed, effort).values

    if carried is not None:
        found, singular = race.around(carried.values, rng, effort), carried.singular
    elif by_group:
        sample = sample_of(table, _ROWS_FOR_GROUPS, seed)[0]
        found = race.from_starts(by_group.starts(backend, sample, solve_shared))
    else:
        found = race.run(rng, effort)
    goal = data_goal(backend, table, loss, np.nan_to_num(_SHARP_KINK * found.losses[:1], posinf=1))
    linearise = Lineariser.of(backend, goal.targets, form.problem, singular)

    optima = different_optima(found, _FINALISTS, slack, 2 * found.losses[0])
    finalists = [polish(form, linearise, start, slack) for start in optima]
    values = np.array([point.values for point, _ in finalists])
    losses = np.array([point.loss for point, _ in finalists])
    best, has_converged = finalists[race.scores(values, losses, len(table)).argmin()]
    if len(form) > form.linear and np.isfinite(form.starts[form.linear :]).all():
        start = race.completed(form.starts)
        own, is_done = polish(form, linearise, start, slack)
        if is_done and own.loss <= best.loss * math.exp(_CHANCE / len(table)) + slack:
            best, has_converged = own, True
    if form.is_named and len(form) > form.linear and best.loss < math.inf and not by_group:
        plain = race.plainest(best.values, found)
        if plain is not best.values:
            other, is_done = polish(form, linearise, plain, slack)
            if other.loss <= best.loss * (1 + _SAME_FIT) + slack:
                best, has_converged = other, is_done
    return Solution(form, best.values, best.loss, has_converged, singular)
