"""What the calls share: a job, reading and checking its trees, the holdout test and forms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.calls.expected import Expected, mismatches
from permprune_core.calls.results import Result, records
from permprune_core.fitting.refit import ROWS_TO_JUDGE_A_SCALING, losses_once_scaled
from permprune_core.pruning.cohort import Cohort
from permprune_core.pruning.decisions.cohort import decision_cohorts
from permprune_core.pruning.engine import evaluate_cohort, judge_on_holdout
from permprune_core.pruning.formulas.cohort import FormulaCohort
from permprune_core.pruning.formulas.guards import without_idle_guards
from permprune_core.pruning.notices import about_results, about_shared_rows
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.dialects import suggest_other_dialects
from permprune_core.text.forms import OutputFormat, Printing, render
from permprune_core.text.literals import check_literals
from permprune_core.trees.arrays import Bools, Floats, finite_lists
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.errors import Notice, TreeError, notice, quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.labels import by_value
from permprune_core.trees.losses import (
    CLASS_LOSSES,
    LOSSES,
    NUMERIC_LOSSES,
    Loss,
    Metric,
)
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.options import Options
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import Meter, checkpoint
from permprune_core.trees.table import Ranges, Table, best_constant_loss
from permprune_core.trees.tree import LABEL, Batch, Tree

_NUMERIC_READERS = (VARIABLE, CODES["split"], CODES["split_float32"])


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
    only_edits: bool = False  # whether nobody will read the pruned trees' text or warnings

    @property
    def held_out(self) -> dict[str, Table]:
        return {"holdout": self.holdout} if self.holdout and self.holdout.y is not None else {}


def on_holdout(
    backend: Backend,
    holdout: Table,
    others: Mapping[str, Table],
    cohort: Cohort,
    after: Batch,
    options: Options,
) -> tuple[list[Result], list[tuple[int, Notice]]]:
    """Returns the resulting trees' figures and warnings. The `others` tables chose those trees."""
    holdout = cohort.coded(holdout).without_weightless_rows()
    figures = judge_on_holdout(backend, cohort, after, holdout, options)
    about_losses = about_results(figures[:, 1], holdout, "holdout", cohort.loss)
    notices = list(cohort.with_causes(about_losses, after, holdout, "holdout"))
    is_repeated = np.zeros(len(holdout), dtype=np.bool_)
    for name, table in others.items():
        is_shared = repeated_rows(holdout, table)
        notices += product(range(len(after)), about_shared_rows(is_shared, "holdout", name))
        is_repeated |= is_shared
    before, losses, p = finite_lists(figures.T)
    repeats = {"repeated_rows": [int(is_repeated.sum())] * len(p)} if is_repeated.any() else {}
    return records(loss_before=before, loss_after=losses, p=p, **repeats), notices


def read(backend: Backend, job: Job) -> Forest:
    """Parses and checks the job's trees."""
    trees = {number: each for number, each in enumerate(job.sources) if isinstance(each, Tree)}
    if len(trees) == len(job.sources):  # an adapter has read them
        return checked(backend, job, Forest.of(trees, job.notation.scope.labels))
    return checked(backend, job, job.notation.read_all(job.sources, backend.text))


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
        for cohort in cohorts_of(forest.without(unchecked), scope, None):
            errors = mismatches(backend, cohort, job.table, job.expected, tolerance)
            forest = forest.failing(errors)
    checkpoint(len(forest.errors))
    return forest


def cohorts_of(
    forest: Forest, scope: Scope, loss: Loss | None, by_classes: bool = False
) -> Iterator[Cohort]:
    """Yields the formulas as one cohort, and the decision trees in cohorts that share a loss."""
    if len(formulas := forest.formulas):
        batch = replace(formulas.renumbered(), own_functions=scope.own_functions)
        yield FormulaCohort(formulas.ids.tolist(), batch, loss or "squared", scope)
    yield from decision_cohorts(forest.decision_trees, scope, loss, by_classes)


def other_forms(
    backend: Backend, job: Job, cohort: Cohort, batch: Batch, ranges: Ranges
) -> list[Any]:
    """Returns each tree in the forms that the job asks for, or else None."""
    forms: list[Any] = [None] * len(batch)
    plain, printing = batch, Printing(job.digits, cohort.loss in CLASS_LOSSES, ranges)
    if "latex" in job.outputs and isinstance(cohort, FormulaCohort):
        plain = without_idle_guards(backend, job.table, batch)
    for position in range(len(batch) if job.outputs else 0):
        tree = cohort.tree(batch, position)
        forms[position] = render(tree, plain.tree_at(position), cohort.scope, job.outputs, printing)
        checkpoint()
    return forms


def numeric_columns(tree: Tree) -> set[int]:
    """Returns the columns that the tree reads as numbers."""
    is_reader = np.isin(tree.nodes["op"], _NUMERIC_READERS)
    if not isinstance(tree, DecisionTree):
        is_reader &= tree.nodes["type"] != LABEL
    return set(tree.nodes["column"][is_reader].tolist())


class Suitability:
    """Checks that trees can be scored with a loss on a table, which messages call `field`."""

    def __init__(self, table: Table, field: str, loss: Loss | None) -> None:
        self._table, self._field, self._loss = table, field, loss
        is_bad = LOSSES[loss].bad_targets if loss and loss in CLASS_LOSSES else None
        self._has_bad_targets = is_bad and table.y is not None and is_bad(table.y).any()

    def errors(self, forest: Forest) -> dict[int, TreeError]:
        table = self._table
        may_fail_formulas = table.text or table.labels is not None or self._has_bad_targets
        has_literals = LABEL in forest.formulas.nodes["type"]
        trees = (
            forest.trees() if may_fail_formulas or has_literals else forest.decision_trees.items()
        )
        found = {
            number: self._about_columns(tree) or self._about_targets(tree) for number, tree in trees
        }
        return {number: error for number, error in found.items() if error}

    def _about_columns(self, tree: Tree) -> TreeError | None:
        text, names = self._table.text, self._table.names
        for column in sorted(numeric_columns(tree) & text.keys()) if text else ():
            if (times := self._table.times.get(column)) and times.doubt:
                name = quoted(names[column] if names else column)
                return TreeError("not_a_number", f"In {name}, {times.doubt}")
            row = int(np.argmax([isinstance(by_value(cell or 0), str) for cell in text[column]]))
            name = quoted(names[column] if names else column)
            place = f"row {row} of {self._field}.X holds {quoted(text[column][row])}"
            return TreeError(
                "not_a_number", f"The tree reads column {name} as numbers, but {place}."
            )
        if not isinstance(tree, DecisionTree) and LABEL in tree.nodes["type"]:
            try:
                check_literals(tree, self._table)
            except TreeError as error:
                return error
        return None

    def _about_targets(self, tree: Tree) -> TreeError | None:
        target, loss, y = self._table.target, self._loss, f"{self._field}.y"
        if target is None:
            return None
        if not isinstance(tree, DecisionTree) or (classes := tree.model.classes) is None:
            if self._table.labels is not None:
                return TreeError("not_a_number", f"The tree predicts numbers, but {y} holds text.")
            if loss and self._has_bad_targets:
                need = f"the {loss} loss needs a y of {LOSSES[loss].target_rule}"
                return TreeError("wrong_loss", f"For a tree without classes, {need}.")
        elif loss not in (None, *CLASS_LOSSES):
            return TreeError("wrong_loss", f"A tree with classes has no {loss} loss.")
        elif loss and LOSSES[loss].working and tree.model.shares is None:
            return TreeError("wrong_loss", f"The {loss} loss needs the `shares` of every node.")
        elif self._labels.isdisjoint(map(by_value, classes)):
            found, known = quoted(target[:1].tolist()[0]), ", ".join(map(quoted, classes[:8]))
            message = f"No label in {y}, such as {found}, is a class of the tree: {known}."
            return TreeError("unknown_labels", message)
        return None

    @cached_property
    def _labels(self) -> set[str | float]:
        return set(map(by_value, set(np.asarray(self._table.target).tolist())))


_FAR_BETTER = 0.5  # of the loss as read, and of a constant's


def with_first_index_checked(
    backend: Backend, job: Job, forest: Forest, keeps_outputs: bool = False
) -> Forest:
    """Fails each formula that fits far better with its columns shifted by one.

    It is only warned of if the user has settled the matter, or if the call `keeps_outputs`.
    """
    scope, loss = job.notation.scope, job.loss or "squared"
    if not len(shifted := shifted_by_one(forest.formulas, scope)):
        return forest
    as_read = forest.formulas.select(np.isin(forest.formulas.ids, shifted.ids))
    both, columns = Batch.joined([as_read, shifted]).narrowed()
    both = replace(both, own_functions=scope.own_functions)
    table = job.table.narrowed(columns).without_weightless_rows()
    cohort = FormulaCohort([], both.renumbered(), loss, scope)
    losses, _ = evaluate_cohort(backend, cohort, table, False)
    if loss in NUMERIC_LOSSES and table.group_count >= ROWS_TO_JUDGE_A_SCALING:
        losses = np.fmin(losses, losses_once_scaled(backend, table, loss, both))
    ours, theirs = losses.reshape(2, -1)
    messages = {
        int(shifted.ids[at]): about_a_shift(scope, ours[at], theirs[at])
        for at in np.flatnonzero(is_far_better(theirs, ours, table, loss)).tolist()
    }
    if not (job.states_first_index or keeps_outputs):
        return forest.failing({n: TreeError("shifted_columns", m) for n, m in messages.items()})
    notices = {
        number: [*forest.notices.get(number, ()), notice("shifted_columns", message)]
        for number, message in messages.items()
    }
    return replace(forest, notices={**forest.notices, **notices})


def shifted_by_one(batch: Batch, scope: Scope) -> Batch:
    """Returns the other reading of each tree that has one within the table's columns."""
    if not (len(batch) and scope.read_by_position and scope.dialect.first_position_varies):
        return batch.take(np.arange(0))
    is_positional = np.array([scope.is_positional(label) for label in scope.labels.texts])
    moves = (batch.nodes["op"] == VARIABLE) & is_positional[batch.nodes["label"]]
    nodes = batch.nodes.copy()
    nodes["column"][moves] += 1 if scope.first_position else -1
    is_outside = moves & ((nodes["column"] < 0) | (nodes["column"] >= scope.width))
    positions = np.setdiff1d(batch.tree[moves], batch.tree[is_outside])
    return batch.with_trees(nodes, batch.offsets, batch.ids).take(positions)


def is_far_better(shifted: Floats, as_read: Floats, table: Table, loss: Metric) -> Bools:
    """Returns whether the losses of the other reading leave little doubt that it was meant."""
    bounds = _FAR_BETTER * np.fmin(as_read, best_constant_loss(table, loss))
    return np.asarray(shifted + table.least_loss(loss) < bounds)


def about_a_shift(scope: Scope, as_read: float, shifted: float) -> str:
    """Returns the message for a tree with these two losses."""
    first, other = scope.first_position, 1 - scope.first_position
    julia = ", as in Julia" if other else ""
    return (
        f"The tree's loss could be {shifted:.4g}, not {as_read:.4g}, with its columns shifted by "
        f"one. If its variables count from {other}{julia}, set `first_index` "
        f"(--first-index) to {other}. If they count from {first}, set it to {first}."
    )
