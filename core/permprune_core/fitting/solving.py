"""Finds a form's best parameters: many starts race on the kernels, and the best are polished."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.form import Form
from permprune_core.fitting.goals import data_goal, sample_of
from permprune_core.fitting.origins import Origins
from permprune_core.fitting.polishing import SINGULAR, Lineariser, Point, polished
from permprune_core.fitting.race import Race, different_optima
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import Metric
from permprune_core.trees.table import Table

RACED_ROWS = 512
_CHANCE = 2.0  # in twice the log-likelihood. A start of the user's yields only to a larger gain
_FAR_ROUNDING = 1e-8  # of a constant's loss; writing a form from a far origin may cost that
_SHARP_KINK = 1e-4  # in place of a submitted tree's loss, as a share of the fit's
_FINALISTS = 3
_SAME_FIT = 1e-7  # a share of the loss


class Solution(NamedTuple):
    form: Form
    values: Floats
    loss: float
    has_converged: bool
    singular: float = SINGULAR  # the least singular value of its derivatives that is no rounding
    origins: Origins | None = None  # those that `form` has gained, if it is not the one as written


def solved(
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
    if carried is None:
        found = race.run(rng, effort)
    else:
        found, singular = race.around(carried.values, rng, effort), carried.singular
    backend, loss, slack = race.goal.backend, race.goal.targets.loss, race.slack
    goal = data_goal(backend, table, loss, np.nan_to_num(_SHARP_KINK * found.losses[:1], posinf=1))
    linearise = Lineariser.of(backend, goal.targets, form.problem, singular)

    finalists: list[tuple[Point, bool]] = []
    for start in different_optima(found, _FINALISTS, slack, 2 * found.losses[0]):
        finalists.append(polished(form, linearise, start, slack))
    values = np.array([point.values for point, _ in finalists])
    losses = np.array([point.loss for point, _ in finalists])
    best, has_converged = finalists[race.scores(values, losses, len(table)).argmin()]
    if len(form) > form.linear and np.isfinite(form.starts[form.linear :]).all():
        start = race.completed(form.starts)
        own, is_done = polished(form, linearise, start, slack)
        if is_done and own.loss <= best.loss * math.exp(_CHANCE / len(table)) + slack:
            best, has_converged = own, True
    if form.is_named and len(form) > form.linear and best.loss < math.inf:
        plain = race.plainest(best.values, found)
        if plain is not best.values:
            other, is_done = polished(form, linearise, plain, slack)
            if other.loss <= best.loss * (1 + _SAME_FIT) + slack:
                best, has_converged = other, is_done
    return Solution(form, best.values, best.loss, has_converged, singular)
