"""The warnings that go with a refined formula."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from permprune_core.pruning.cautions import (
    Caution,
    about_results,
    about_scaling,
    about_shared_rows,
    caution,
)
from permprune_core.pruning.formulas.missing import missing_cells
from permprune_core.pruning.group import ROWS_FOR_TESTED_EDITS, Group
from permprune_core.refining.front import Entry, Front
from permprune_core.refining.poles import Pole
from permprune_core.refining.settings import LARGEST_SEARCHED
from permprune_core.refining.task import Task
from permprune_core.text.dialect import Scope
from permprune_core.text.forms import Printing, in_users_units
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.trees.errors import quoted
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree

_LARGEST_DIVISOR_SHOWN = 15  # nodes
_VARIABLES_SHOWN = 6
_DIGITS = 4


def about_fronts(
    task: Task, training: Table | None, group: Group, found: list[Front], chosen: Batch
) -> list[tuple[int, Caution]]:
    """`training` has all the rows that were given, of which the task may have only some."""
    losses = task.losses(group.batch, task.validation)
    cautions = group.findings(task.backend, task.validation, losses, task.options)
    for name, table in task.tables.items():
        losses = task.losses(chosen, table)
        about_losses = about_results(losses, table, name, task.options.loss)
        cautions += group.with_causes(about_losses, chosen, table, name)
    cautions += group.unjudged_terms(task.pooled, chosen, task.options)
    shared = about_shared_rows(task.is_repeated, "validation", "training")
    cautions += product(range(len(found)), [] if task.is_one_table else shared)
    if task.training and training and (count := len(training) - len(task.training)):
        for position in range(len(found)):
            cause = missing_cells(group.batch.tree_at(position), training, group.scope, "training")
            message = (
                f"The submitted tree has no finite value on {count:,} of the training rows, so "
                f"those were left out. {cause}"
            )
            cautions.append((position, caution("rows_left_out", message.strip())))
    # A refitted formula needs no scaling any more.
    is_kept = np.array([front.chosen.p == 0 for front in found])
    scaled = [
        math.inf if f.chosen.fit == "data" and f.chosen.p else f.loss_once_scaled for f in found
    ]
    cautions += about_scaling(np.array(scaled), is_kept)
    for position, front in enumerate(found):
        cautions += product([position], _about_the_choice(task, front, group.scope))
    return cautions


def _about_the_choice(task: Task, front: Front, scope: Scope) -> Iterator[Caution]:
    chosen, choose = front.chosen, task.settings.choose
    # The formula for a table alone replaces no model, so it has no test to pass.
    stands_alone = task.settings.is_from_table and chosen is front.suggested
    if not task.is_testable:
        yield caution("few_rows", _about_few_rows(task, front, stands_alone))
    if not (chosen.accepted or chosen.is_base or stands_alone):
        yield caution("not_accepted", _why_not_accepted(chosen, task.options.margin))
    size = chosen.size - task.scaling_nodes
    if isinstance(choose, int) and size > choose:
        yield caution(
            "larger_than_asked",
            f"No formula within the {choose}-node limit of `choose` was found. This one, of "
            f"{size} nodes, is the smallest.",
        )
    if chosen.size > LARGEST_SEARCHED:
        yield caution(
            "too_large",
            f"No search is made from a formula that keeps over {LARGEST_SEARCHED:,} nodes.",
        )
    if chosen.pole:
        yield caution(
            "pole",
            f"Like the submitted one, this formula has a pole between the rows, "
            f"{_place(chosen.pole, scope)}. Its predictions near there may be wild.",
        )
    elif front.submitted_pole:
        yield caution(
            "pole",
            f"The submitted formula has a pole between the rows, "
            f"{_place(front.submitted_pole, scope)}. None was found in this one.",
        )


def _about_few_rows(task: Task, front: Front, stands_alone: bool) -> str:
    kind = "groups" if task.tested.is_grouped else "rows"
    start = f"A test needs {ROWS_FOR_TESTED_EDITS} {kind}. With {task.tested.group_count}"
    if stands_alone:
        return f"{start}, this is the formula that fits them best for its size, but it is untested."
    message = f"{start}, only a formula with the same output is accepted."
    if front.suggested.accepted:
        return message
    return f"{message} The suggested one fits them best for its size, but is unproven."


def _why_not_accepted(entry: Entry, margin: float) -> str:
    limit = f"{100 * margin:g}% of the submitted tree's"
    if entry.stopped_by == "guard":
        return (
            "The guard stopped this formula: it strays from the submitted tree on made-up rows "
            "between or just beyond the real ones. Check it on new rows."
        )
    if entry.stopped_by == "scaling":
        return f"Once both are scaled, this formula's loss is not within {limit}."
    if entry.stopped_by:
        return f"The {entry.stopped_by} rows show that this formula's loss is not within {limit}."
    return (
        f"The test did not show this formula's loss to be within {limit} (q = {entry.q:.2g}). "
        "Check it on new rows."
    )


def _place(pole: Pole, scope: Scope) -> str:
    nodes = pole.divisor
    columns = np.unique(nodes["column"][nodes["op"] == VARIABLE]).tolist()
    values = []
    for column in columns[:_VARIABLES_SHOWN]:
        unit = scope.unit(column)
        value = unit.scale * pole.point[column] + unit.offset
        values.append(f"{scope.shown_name(column)} = {value:.6g}")
    point = ", ".join(values) + ", ..." * (len(columns) > _VARIABLES_SHOWN)
    if len(columns) == 1 or len(nodes) > _LARGEST_DIVISOR_SHOWN:
        return f"at {point}"
    divisor = Printing(_DIGITS).rounded(in_users_units(Tree(nodes, scope.labels), scope))
    return f"which {quoted(to_infix(divisor, scope))} runs into at points such as {point}"
