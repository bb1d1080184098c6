"""What the calls share: a job, reading its trees, the holdout test and the other output forms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

import permprune_core.calls.results as report
from permprune_core.backend.steps import Backend
from permprune_core.calls.expected import Expected, mismatches
from permprune_core.calls.results import Result
from permprune_core.calls.suitability import Suitability
from permprune_core.pruning.cautions import (
    Caution,
    about_results,
    about_shared_rows,
)
from permprune_core.pruning.decisions.group import decision_groups
from permprune_core.pruning.engine import (
    judge_on_holdout,
)
from permprune_core.pruning.formulas.group import FormulaGroup
from permprune_core.pruning.formulas.guards import without_idle_guards
from permprune_core.pruning.group import Group
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.dialects import suggest_other_dialects
from permprune_core.text.forms import OutputFormat, Printing, render
from permprune_core.trees.forest import Forest
from permprune_core.trees.losses import CLASS_LOSSES, Loss
from permprune_core.trees.options import Options
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import Meter, checkpoint
from permprune_core.trees.table import Ranges, Table
from permprune_core.trees.tree import Batch


@dataclass(frozen=True)
class Job:
    """Trees, as text, objects or already read, and the rows to score them on."""

    notation: Notation
    sources: Sequence[object]
    table: Table
    loss: Loss | None = None  # None picks each tree's usual one
    holdout: Table | None = None
    expected: Sequence[Expected | None] | None = None
    tolerance: float | None = None
    outputs: Sequence[OutputFormat] = ()
    digits: int | None = None
    meter: Meter = field(default_factory=Meter)
    is_one_table: bool = False  # whether the trees were trained on `table`
    states_first_index: bool = False

    @property
    def held_out(self) -> dict[str, Table]:
        return {"holdout": self.holdout} if self.holdout and self.holdout.y is not None else {}


def on_holdout(
    backend: Backend,
    holdout: Table,
    others: Mapping[str, Table],
    group: Group,
    after: Batch,
    options: Options,
) -> tuple[list[Result], list[tuple[int, Caution]]]:
    """The resulting trees' figures, and the warnings. `others` are the tables that chose them."""
    holdout = group.coded(holdout).without_weightless_rows()
    figures = judge_on_holdout(backend, group, after, holdout, options)
    about_losses = about_results(figures[:, 1], holdout, "holdout", group.loss)
    cautions = list(group.with_causes(about_losses, after, holdout, "holdout"))
    is_repeated = np.zeros(len(holdout), dtype=np.bool_)
    for name, table in others.items():
        repeats = repeated_rows(holdout, table)
        cautions += product(range(len(after)), about_shared_rows(repeats, "holdout", name))
        is_repeated |= repeats
    return report.of_holdout(figures, int(is_repeated.sum())), cautions


def read(backend: Backend, job: Job) -> Forest:
    forest = job.notation.read_all(job.sources, backend.text)
    return checked(backend, job, forest)


def checked(backend: Backend, job: Job, forest: Forest) -> Forest:
    """Fails the trees that do not suit the job."""
    scope = job.notation.scope
    forest = forest.failing(suggest_other_dialects(forest.errors, job.sources, scope))
    for name, table in (("data", job.table), ("holdout", job.holdout)):
        if table is not None:
            forest = forest.failing(Suitability(table, name, job.loss).errors(forest))
    if job.expected is not None:
        tolerance = scope.dialect.tolerance if job.tolerance is None else job.tolerance
        unchecked = [number for number, given in enumerate(job.expected) if not given]
        for group in groups_of(forest.without(unchecked), scope, None):
            errors = mismatches(backend, group, job.table, job.expected, tolerance)
            forest = forest.failing(errors)
    checkpoint(len(forest.errors))
    return forest


def groups_of(
    forest: Forest, scope: Scope, loss: Loss | None, by_classes: bool = False
) -> Iterator[Group]:
    if len(formulas := forest.formulas):
        batch = replace(formulas.renumbered(), own_functions=scope.own_functions)
        yield FormulaGroup(formulas.ids.tolist(), batch, loss or "squared", scope)
    yield from decision_groups(forest.decision_trees, scope, loss, by_classes)


def other_forms(
    backend: Backend, job: Job, group: Group, batch: Batch, ranges: Ranges
) -> list[Any]:
    forms: list[Any] = [None] * len(batch)
    plain, printing = batch, Printing(job.digits, group.loss in CLASS_LOSSES, ranges)
    if "latex" in job.outputs and isinstance(group, FormulaGroup):
        plain = without_idle_guards(backend, job.table, batch)
    for position in range(len(batch) if job.outputs else 0):
        tree = group.tree(batch, position)
        forms[position] = render(tree, plain.tree_at(position), group.scope, job.outputs, printing)
        checkpoint()
    return forms
