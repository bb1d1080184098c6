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
from permprune_core.fitting.scale_free import ROWS_TO_JUDGE_A_SCALING, losses_once_scaled
from permprune_core.pruning.cautions import (
    Caution,
    about_results,
    about_shared_rows,
)
from permprune_core.pruning.decisions.group import decision_groups
from permprune_core.pruning.engine import (
    evaluate_group,
    judge_on_holdout,
)
from permprune_core.pruning.formulas.group import FormulaGroup
from permprune_core.pruning.formulas.guards import without_idle_guards
from permprune_core.pruning.group import Group
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.dialects import suggest_other_dialects
from permprune_core.text.forms import OutputFormat, Printing, render
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.decision_tree import DecisionTree, classes_of
from permprune_core.trees.errors import Doubt, TreeError, quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.labels import Label, by_value
from permprune_core.trees.losses import (
    CLASS_LOSSES,
    LOSSES,
    NUMERIC_LOSSES,
    Loss,
    Metric,
    least_loss,
)
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.options import Options
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import Meter, checkpoint
from permprune_core.trees.table import Ranges, Table, best_constant_loss
from permprune_core.trees.tree import Batch, Tree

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


def numeric_columns(tree: Tree) -> set[int]:
    return set(tree.nodes["column"][np.isin(tree.nodes["op"], _NUMERIC_READERS)].tolist())


class Suitability:
    def __init__(self, table: Table, field: str, loss: Loss | None) -> None:
        self._table, self._field, self._loss = table, field, loss
        self._seen: set[str | float] | None = None
        self._binary = table.y is None or bool(((table.y == 0) | (table.y == 1)).all())

    def errors(self, forest: Forest) -> dict[int, TreeError]:
        table, errors = self._table, {}
        suits_numbers = table.labels is None and (self._binary or self._loss not in CLASS_LOSSES)
        suits_every_formula = suits_numbers and not table.text
        for number, tree in (
            forest.decision_trees.items() if suits_every_formula else forest.trees()
        ):
            try:
                self._check(tree)
            except TreeError as error:
                errors[number] = error
        return errors

    def _check(self, tree: Tree) -> None:
        if self._table.text:
            self._check_columns(tree)
        if self._table.target is None:
            return
        if (classes := classes_of(tree)) is not None:
            self._check_classifier(tree, classes)
        elif self._table.labels is not None:
            raise TreeError(
                "not_a_number", f"The tree predicts numbers, but {self._field}.y holds text."
            )
        elif self._loss in CLASS_LOSSES and not self._binary:
            message = f"For a tree without classes, the {self._loss} loss needs a y of 0 or 1."
            raise TreeError("wrong_loss", message)

    def _check_columns(self, tree: Tree) -> None:
        for column in sorted(numeric_columns(tree) & self._table.text.keys()):
            cells = self._table.text[column]
            row = next(
                (row for row, cell in enumerate(cells) if isinstance(by_value(cell or 0), str)), 0
            )
            name = quoted(self._table.names[column] if self._table.names else column)
            place = f"row {row} of {self._field}.X holds {quoted(cells[row])}"
            raise TreeError(
                "not_a_number", f"The tree reads column {name} as numbers, but {place}."
            )

    def _check_classifier(self, tree: Tree, classes: Sequence[Label]) -> None:
        assert isinstance(tree, DecisionTree) and self._table.target is not None
        if self._loss not in (None, *CLASS_LOSSES):
            raise TreeError("wrong_loss", f"A tree with classes has no {self._loss} loss.")
        if self._loss and LOSSES[self._loss].working and tree.model.shares is None:
            raise TreeError(
                "wrong_loss", f"The {self._loss} loss needs the `shares` of every node."
            )
        if self._seen is None:
            self._seen = set(map(by_value, set(self._table.target.tolist())))
        if self._seen.isdisjoint(map(by_value, classes)):
            found, known = (
                quoted(self._table.target[:1].tolist()[0]),
                ", ".join(map(quoted, classes[:8])),
            )
            message = (
                f"No label in {self._field}.y, such as {found}, is a class of the tree: {known}."
            )
            raise TreeError("unknown_labels", message)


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
    group = FormulaGroup([], both.renumbered(), loss, scope)
    losses, _ = evaluate_group(backend, group, table, False)
    if loss in NUMERIC_LOSSES and table.group_count >= ROWS_TO_JUDGE_A_SCALING:
        losses = np.fmin(losses, losses_once_scaled(backend, table, loss, both))
    ours, theirs = losses.reshape(2, -1)
    messages = {
        int(shifted.ids[at]): about_a_shift(scope, ours[at], theirs[at])
        for at in np.flatnonzero(is_far_better(theirs, ours, table, loss)).tolist()
    }
    if not (job.states_first_index or keeps_outputs):
        return forest.failing({n: TreeError("shifted_columns", m) for n, m in messages.items()})
    doubts = {
        number: [*forest.doubts.get(number, ()), Doubt("shifted_columns", message)]
        for number, message in messages.items()
    }
    return replace(forest, doubts={**forest.doubts, **doubts})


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
    return np.asarray(shifted + least_loss(np.asarray(table.y), loss) < bounds)


def about_a_shift(scope: Scope, as_read: float, shifted: float) -> str:
    """Returns the message for a tree with these two losses."""
    first, other = scope.first_position, 1 - scope.first_position
    return (
        f"The tree's loss could be {shifted:.4g}, not {as_read:.4g}, with its columns shifted by "
        f"one. If its variables count from {other}{', as in Julia' * other}, set `first_index` "
        f"(--first-index) to {other}. If they count from {first}, set it to {first}."
    )
