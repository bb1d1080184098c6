"""Settles a table's noise and its best formulas together, as each depends on the other."""

from collections.abc import Sequence

import numpy as np

from permprune_core.algebra.expressions import Expression, expression_of
from permprune_core.discovering.contest import GAIN, STEPS, Columns, Contest, are_held
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import goal_without_a_tree
from permprune_core.fitting.learning import likeliest_noise
from permprune_core.fitting.noise import Noise
from permprune_core.refining.context import Context
from permprune_core.searching.score import Scorer, costs
from permprune_core.searching.tuning import MOST_VARIABLES
from permprune_core.trees.tree import columns_read

_NOISES_TRIED, _PILOTS = 3, 2


def settled(
    context: Context, columns: Columns, formulas: Sequence[Expression], varies: bool = True
) -> Contest:
    """Takes turns to learn the noise from the best formulas, and to hold a contest under it."""
    if not context.options.learns_noise:
        return _contest(context, columns, None, formulas, varies)
    even = Noise.even(len(context.validation))
    on_logs = _best_on_a_log_scale(context, columns, formulas)
    noise = _noise_of(context, columns, [*formulas[:_PILOTS], *on_logs]) or even
    formulas = [*formulas, *on_logs]
    for _ in range(_NOISES_TRIED):
        contest = _contest(context, columns, noise, formulas, varies)
        formulas = [each.tree for each in contest.front()]
        if not (learnt := _noise_of(context, columns, formulas[:_PILOTS])) or learnt.is_like(noise):
            break
        noise = learnt
    if noise.growth and not columns_read(contest.best.nodes):
        # The weights came from a signal that the rows do not bear out, and would bias the mean.
        noise = _noise_of(context, columns, formulas[:1]) or even
        return _contest(context, columns, noise, formulas, varies=False)
    return contest


def _contest(
    context: Context,
    columns: Columns,
    noise: Noise | None,
    formulas: Sequence[Expression],
    varies: bool,
) -> Contest:
    contest = Contest(context, columns, noise)
    contest.run(formulas, varies)
    return contest


def _noise_of(context: Context, columns: Columns, pilots: Sequence[Expression]) -> Noise | None:
    """Returns the noise that these formulas show, unless it shows only that they are wrong."""
    if not pilots:
        return None
    batch, table = columns.batch_of(pilots), context.validation
    read = [c for c in columns_read(batch.nodes) if c in columns.inputs] or columns.inputs
    problem = problem_of(batch, are_held(batch), batch.longest)
    found, y = likeliest_noise(context.backend, table, problem, read[:MOST_VARIABLES]), table.y
    assert y is not None
    is_telling = found and (not found.says_little_of(y) or found.follows_the_decades_of(y))
    return found.noise if found and is_telling else None


def _best_on_a_log_scale(
    context: Context, columns: Columns, formulas: Sequence[Expression]
) -> list[Expression]:
    """Returns the formula that best suits scatter by factors, if the targets have one sign.

    Least squares may have ranked it low, and then nothing else would show that noise.
    """
    table = context.validation
    if not formulas or abs(np.sign(np.asarray(table.y)).mean()) < 1:
        return []
    batch, goal = (
        columns.batch_of(formulas),
        goal_without_a_tree(context.backend, table, "relative"),
    )
    batch = goal.fit(problem_of(batch, are_held(batch), batch.longest), STEPS, GAIN).batch
    (cost, fitted), outputs = costs(batch, are_held(batch)), context.outputs(batch, table.X)
    scores = list(map(Scorer(table, "relative").score, outputs, fitted, cost))
    return [expression_of(batch.tree_at(int(np.argmin(scores))).nodes)]
