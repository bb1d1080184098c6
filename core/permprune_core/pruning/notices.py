"""The warnings that go with a result."""

from collections.abc import Iterator

import numpy as np

from permprune_core.backend.flips import plan_for
from permprune_core.stats.permutation import least_q_values
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.errors import Notice, notice
from permprune_core.trees.losses import Metric
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table, best_constant_loss

_ROUNDING = 1e-12


def about_losses(losses: Floats, table: Table, options: Options) -> Iterator[tuple[int, Notice]]:
    """Warns of the submitted trees' losses. Each warning comes with its tree's position."""
    ending = ", so only identical edits were considered." if options.rule == "noninferior" else "."
    message = f"The submitted tree's loss is not finite{ending}"
    finite, constant = np.isfinite(losses), best_constant_loss(table, options.loss)
    for position in np.flatnonzero(~finite).tolist():
        yield position, notice("non_finite", message)
    for position in np.flatnonzero(finite & (losses >= constant * (1 - _ROUNDING))).tolist():
        message = (
            f"The submitted tree's loss, {losses[position]:.4g}, is no better than a "
            f"constant's, {constant:.4g}. Check the target and the columns."
        )
        yield position, notice("no_better_than_constant", message)


def about_results(
    losses: Floats, table: Table, rows: str, loss: Metric
) -> Iterator[tuple[int, Notice]]:
    """Warns of the resulting trees' `losses` on the table that `rows` names."""
    finite, constant = np.isfinite(losses), best_constant_loss(table, loss)
    for position in np.flatnonzero(~finite).tolist():
        message = f"The result's loss on the {rows} rows is not finite."
        yield position, notice("non_finite", message)
    for position in np.flatnonzero(finite & (losses >= constant * (1 - _ROUNDING))).tolist():
        message = (
            f"On the {rows} rows, the result's loss, {losses[position]:.4g}, is no better than a "
            f"constant's, {constant:.4g}."
        )
        yield position, notice("no_better_than_constant", message)


def about_scaling(losses: Floats, is_held_back: Bools) -> Iterator[tuple[int, Notice]]:
    """Warns of the trees that need a scaling, which are those whose scaled `losses` are finite."""
    for position in np.flatnonzero(np.isfinite(losses)).tolist():
        message = (
            "The submitted tree is poor as it stands, but with an offset and a factor its loss "
            f"would be {losses[position]:.4g}."
        )
        if is_held_back[position]:
            message += " So that this is not lost, its output was kept as it is."
        advice = "If its fitness was scale-free, set `linear_scaling` (--linear-scaling)."
        yield position, notice("needs_scaling", f"{message} {advice}")


def about_shared_rows(repeats: Bools, rows: str, others: str) -> list[Notice]:
    """Warns if any of the `rows` is also among the `others`, as `repeats` says of each."""
    harm = (
        "so the holdout is no independent check"
        if rows == "holdout"
        else "and a model looks better than it is on rows that it was trained on"
    )
    message = (
        f"{repeats.sum():,} of the {len(repeats):,} {rows} rows are also {others} rows, {harm}. "
        "Give each table rows of its own."
    )
    return [notice("shared_rows", message)] if repeats.any() else []


def about_power(families: Ints, table: Table, options: Options) -> Iterator[tuple[int, Notice]]:
    """Warns of each tree whose largest family of tests is too large for the permutations."""
    if options.rule != "noninferior":
        return
    plan = plan_for(table, options)
    least_q = least_q_values(families, plan.flips + plan.observed, options)
    for position in np.flatnonzero((families > 0) & (least_q > options.alpha)).tolist():
        message = (
            f"Among {families[position]} proposals, a lone good one could not reach "
            f"q <= {options.alpha:g}. More `permutations` may prune more."
        )
        yield position, notice("low_power", message)
