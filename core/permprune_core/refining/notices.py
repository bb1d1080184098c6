"""The warnings that go with a refined formula."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from permprune_core.pruning.cohort import ROWS_FOR_TESTED_EDITS, Cohort
from permprune_core.pruning.formulas.undefined import missing_cells
from permprune_core.pruning.notices import about_results, about_scaling, about_shared_rows
from permprune_core.refining.context import Context
from permprune_core.refining.front import Candidate, Front
from permprune_core.refining.options import LARGEST_SEARCHED, Choose
from permprune_core.refining.poles import Pole
from permprune_core.text.dialect import Scope
from permprune_core.text.forms import Printing, in_users_units
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.trees.errors import Notice, notice, quoted
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree, columns_read

_LARGEST_DIVISOR_SHOWN = 15  # nodes
_VARIABLES_SHOWN = 6
_DIGITS = 4


def about_the_rows(
    context: Context, training: Table | None, cohort: Cohort, found: list[Front]
) -> list[tuple[int, Notice]]:
    """Returns by position the warnings that hold whichever formula of a front is taken.

    The context may have only some of the `training` rows.
    """
    shared = about_shared_rows(context.is_repeated, "validation", "training")
    notices = list(product(range(len(found)), [] if context.is_one_table else shared))
    if context.training and training and (count := len(training) - len(context.training)):
        for position in range(len(found)):
            cause = missing_cells(
                cohort.batch.tree_at(position), training, cohort.scope, "training"
            )
            message = (
                f"The submitted tree has no finite value on {count:,} of the training rows, so "
                f"those were left out. {cause}"
            )
            notices.append((position, notice("rows_left_out", message.strip())))
    for position, front in enumerate(() if context.is_testable else found):
        notices.append((position, notice("few_rows", _about_few_rows(context, front))))
    return notices


def about_formulas(
    context: Context, cohort: Cohort, front: Front, batch: Batch
) -> Iterator[tuple[int, Notice]]:
    """Yields the warnings of each formula of a front, by its place there and in the batch."""
    for name, table in context.tables.items():
        losses = context.losses(batch, table)
        about_losses = about_results(losses, table, name, context.options.loss)
        yield from cohort.with_causes(about_losses, batch, table, name)
    yield from cohort.unjudged_terms(context.pooled, batch, context.options)
    # A refitted formula needs no scaling any more.
    scaled = [
        math.inf if e.fit == "data" and e.p else front.loss_once_scaled for e in front.candidates
    ]
    yield from about_scaling(np.array(scaled), np.array([e.p == 0 for e in front.candidates]))
    for at, each in enumerate(front.candidates):
        yield from product([at], _about_a_candidate(context, front, each, cohort.scope))


def _about_a_candidate(
    context: Context, front: Front, own: Candidate, scope: Scope
) -> Iterator[Notice]:
    if own is front.chosen:
        if not own.is_proven:
            yield notice("not_accepted", _why_not_accepted(own, context.options.margin))
        yield from about_the_size(context.options.choose, own.size - context.scaling_nodes)
    if own.size > LARGEST_SEARCHED:
        message = f"No search is made from a formula that keeps over {LARGEST_SEARCHED:,} nodes."
        yield notice("too_large", message)
    if known := own.pole or front.pole:
        pole = f"has a pole between the rows, {_place(known, scope)}."
        has = f"Like the submitted one, this formula {pole} Its predictions near there may be wild."
        had = f"The submitted formula {pole} None was found in this one."
        yield notice("pole", has if own.pole else had)


def about_the_size(choose: Choose, size: int) -> Iterator[Notice]:
    if isinstance(choose, int) and size > choose:
        yield notice(
            "larger_than_asked",
            f"No formula within the {choose}-node limit of `choose` was found. This one, of "
            f"{size} nodes, is the smallest.",
        )


def _about_few_rows(context: Context, front: Front) -> str:
    kind = "groups" if context.test_rows.is_grouped else "rows"
    start = f"A test needs {ROWS_FOR_TESTED_EDITS} {kind}. With {context.test_rows.group_count}"
    message = f"{start}, only a formula with the same output is accepted."
    if front.suggested.accepted:
        return message
    return f"{message} The suggested one fits them best for its size, but is unproven."


def _why_not_accepted(candidate: Candidate, margin: float) -> str:
    limit = f"{100 * margin:g}% of the submitted tree's"
    if candidate.stopped_by == "guard":
        return (
            "The guard stopped this formula: it strays from the submitted tree on made-up rows "
            "between or just beyond the real ones. Check it on new rows."
        )
    if candidate.stopped_by == "scaling":
        return f"Once both are scaled, this formula's loss is not within {limit}."
    if table := candidate.stopped_by:
        return f"The {table} rows show that this formula's loss is not within {limit}."
    return (
        f"The test did not show this formula's loss to be within {limit} (q = {candidate.q:.2g}). "
        "Check it on new rows."
    )


def _place(pole: Pole, scope: Scope) -> str:
    """Returns the words that say where a pole is, in the user's names and units."""
    nodes, columns, values = pole.divisor, columns_read(pole.divisor), []
    for column, value in zip(columns[:_VARIABLES_SHOWN], pole.point, strict=False):
        unit = scope.unit(column)
        values.append(f"{scope.shown_name(column)} = {unit.scale * value + unit.offset:.6g}")
    point = ", ".join([*values, "..."] if len(columns) > _VARIABLES_SHOWN else values)
    if len(columns) == 1 or len(nodes) > _LARGEST_DIVISOR_SHOWN:
        return f"at {point}"
    divisor = Printing(_DIGITS).rounded(in_users_units(Tree(nodes, scope.labels), scope))
    return f"which {quoted(to_infix(divisor, scope))} runs into at points such as {point}"
