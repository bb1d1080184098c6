"""The warnings that go with a result."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from permprune_core.backend.flips import plan_for
from permprune_core.stats.permutation import least_q_values
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.losses import Metric
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table, best_constant_loss

WarningCode = Literal[
    "few_rows",
    "low_power",
    "no_better_than_constant",
    "non_finite",
    "name_position_mismatch",
    "letter_case",
    "ambiguous_notation",
    "needs_training_counts",
    "not_accepted",
    "too_large",
    "no_cell",
    "constant_column",
    "shifted_columns",
    "needs_scaling",
    "transformed_columns",
    "transformed_target",
    "refitted",
    "pole",
    "shared_rows",
    "rows_left_out",
    "larger_than_asked",
    "float32",
    "dependent_rows",
    "wide_range",
    "excess_scatter",
    "not_converged",
    "undetermined",
    "moved_origin",
    "parameter_name",
]
Caution = dict[str, str]

_ROUNDING = 1e-12


def caution(code: WarningCode, message: str) -> Caution:
    return {"code": code, "message": message}


def about_losses(losses: Floats, table: Table, options: Options) -> Iterator[tuple[int, Caution]]:
    """Warns of the submitted trees' losses. Each warning comes with its tree's position."""
    ending = ", so only identical edits were considered." if options.rule == "noninferior" else "."
    message = f"The submitted tree's loss is not finite{ending}"
    finite, constant = np.isfinite(losses), best_constant_loss(table, options.loss)
    for position in np.flatnonzero(~finite).tolist():
        yield position, caution("non_finite", message)
    for position in np.flatnonzero(finite & (losses >= constant * (1 - _ROUNDING))).tolist():
        message = (
            f"The submitted tree's loss, {losses[position]:.4g}, is no better than a "
            f"constant's, {constant:.4g}. Check the target and the columns."
        )
        yield position, caution("no_better_than_constant", message)


def about_results(
    losses: Floats, table: Table, rows: str, loss: Metric
) -> Iterator[tuple[int, Caution]]:
    """Warns of the resulting trees' `losses` on the table that `rows` names."""
    finite, constant = np.isfinite(losses), best_constant_loss(table, loss)
    for position in np.flatnonzero(~finite).tolist():
        message = f"The result's loss on the {rows} rows is not finite."
        yield position, caution("non_finite", message)
    for position in np.flatnonzero(finite & (losses >= constant * (1 - _ROUNDING))).tolist():
        message = (
            f"On the {rows} rows, the result's loss, {losses[position]:.4g}, is no better than a "
            f"constant's, {constant:.4g}."
        )
        yield position, caution("no_better_than_constant", message)


def about_scaling(losses: Floats, is_held_back: Bools) -> Iterator[tuple[int, Caution]]:
    """Warns of the trees that need a scaling, which are those whose scaled `losses` are finite."""
    for position in np.flatnonzero(np.isfinite(losses)).tolist():
        message = (
            "The submitted tree is poor as it stands, but with an offset and a factor its loss "
            f"would be {losses[position]:.4g}."
        )
        if is_held_back[position]:
            message += " So that this is not lost, its output was kept as it is."
        advice = "If its fitness was scale-free, set `linear_scaling` (--linear-scaling)."
        yield position, caution("needs_scaling", f"{message} {advice}")


def about_shared_rows(repeats: Bools, rows: str, others: str) -> list[Caution]:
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
    return [caution("shared_rows", message)] if repeats.any() else []


def about_power(families: Ints, table: Table, options: Options) -> Iterator[tuple[int, Caution]]:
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
        yield position, caution("low_power", message)
