"""A request's formulas, as one cohort."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from permprune_core.backend.ledger import Ledger
from permprune_core.backend.steps import Backend, Outputs, RoundSteps, Rows, Ruling, Veto
from permprune_core.pruning.cohort import ROWS_FOR_TESTED_EDITS, Cohort
from permprune_core.pruning.formulas.bumps import are_analytic, lost_bumps
from permprune_core.pruning.formulas.constant_columns import ConstantColumns, about_constant_columns
from permprune_core.pruning.formulas.judge import FormulaJudge
from permprune_core.pruning.formulas.probes import make_probes
from permprune_core.pruning.formulas.undefined import about_undefined, are_undefined, missing_cells
from permprune_core.pruning.notices import about_losses
from permprune_core.pruning.rules import prune_in_one_pass, prune_in_rounds
from permprune_core.trees.arrays import Bools, Floats, Records, are_covered
from permprune_core.trees.edits import Edits
from permprune_core.trees.errors import Notice, notice
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.operators import PARAMETERS, TABLE
from permprune_core.trees.options import ROCKETT_RULES, Options
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.scaling import is_scaling
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

ROWS_FOR_ANY_EDITS = 10  # under `noninferior`
_MOST_RETRIES = 8
_SHORT_TREE = 256  # nodes; the paths in such a tree cost less than its tests
_UNDEFINED_SOMEWHERE = "The formula overflows, or is undefined, on some of the rows."
_OTHER_SIGN = "On some of the rows, the formula is undefined or lacks the targets' sign."
_ARITY = np.array([operator.arity for operator in TABLE])
_IS_AFFINE = np.array([[name in operator.affine_in for name in PARAMETERS] for operator in TABLE])


@dataclass(frozen=True)
class FormulaCohort(Cohort):
    further_probes: tuple[Floats, ...] = ()  # the rows on which each earlier try lost a bump

    def probes(self, table: Table, options: Options) -> Table | None:
        if options.rule in ROCKETT_RULES:
            return None
        return Table(np.vstack([make_probes(table, options.seed).X, *self.further_probes]))

    def outputs(self, backend: Backend, rows: Rows, batch: Batch) -> Outputs:
        return backend.formulas.outputs(rows, batch)

    def prune(
        self, backend: Backend, rows: Rows, batch: Batch, options: Options, ledger: Ledger
    ) -> Batch:
        groups = rows.table.pieces_of_evidence
        if options.rule == "noninferior" and groups < ROWS_FOR_ANY_EDITS:
            checkpoint(len(batch))
            return batch
        in_one_pass = options.rule in ROCKETT_RULES
        judging = replace(options, margin=0) if in_one_pass else options
        judge = FormulaJudge.of(backend, rows, batch, judging)
        is_finite = np.isfinite(judge.baseline.mean_loss)
        undefined = are_undefined(backend, rows, batch, ~is_finite)
        if undefined.any():
            checkpoint(int(undefined.sum()))
            if undefined.all():
                return batch
            judge.move_on(batch.select(~undefined))
        if in_one_pass:
            ruling = Ruling.of(options, rows, np.ones(len(batch), dtype=np.bool_))
        else:
            columns = ConstantColumns.of(backend, rows.table, batch, options.seed)
            may_test = options.rule == "noninferior" and groups >= ROWS_FOR_TESTED_EDITS
            veto = columns.unjudged if columns else None
            veto = partial(_spares_the_scaling, veto) if options.linear_scaling else veto
            ruling = Ruling.of(options, rows, is_finite & may_test, veto)
        if isinstance(steps := backend.pruning, RoundSteps):
            pruned = steps.prune(judge.current, judge.baseline, ruling, backend.tile_bytes, ledger)
        else:
            pruned = (prune_in_one_pass if in_one_pass else prune_in_rounds)(judge, ruling, ledger)
        if undefined.any():
            pruned = Batch.joined([pruned, batch.select(undefined)])
            return pruned.take(pruned.ids.argsort())
        return pruned

    def retries(
        self,
        backend: Backend,
        table: Table,
        before: Batch,
        after: Batch,
        edits: Records,
        options: Options,
    ) -> dict[int, Cohort]:
        if options.rule in ROCKETT_RULES or len(self.further_probes) == _MOST_RETRIES:
            return {}
        # An analytic formula that is identical on all the probes is so between them too.
        may_differ = ~edits["identical"] | ~are_analytic(before)[edits["id"]]
        is_suspect = np.bincount(edits["id"][may_differ], minlength=len(before)) > 0
        if not is_suspect.any():
            return {}
        found = lost_bumps(backend, table, before, after.select(is_suspect), options)
        positions = np.flatnonzero(is_suspect).tolist()
        return {
            positions[at]: replace(
                self,
                batch=before.tile(slice(positions[at], positions[at] + 1)),
                further_probes=(*self.further_probes, rows),
            )
            for at, rows in found.items()
        }

    def findings(
        self, backend: Backend, table: Table, losses: Floats, options: Options
    ) -> list[tuple[int, Notice]]:
        found = about_undefined(backend, table, self.batch, losses, self.scope)
        others = (each for each in about_losses(losses, table, options) if each[0] not in found)
        return [*found.items(), *self.with_causes(others, self.batch, table, "validation")]

    def unjudged_terms(
        self, table: Table, after: Batch, options: Options
    ) -> Iterator[tuple[int, Notice]]:
        # The Rockett rules do drop such terms, so for them the warning is about the submitted tree.
        readers = self.batch if options.rule in ROCKETT_RULES else after
        return about_constant_columns(readers, table, self.scope)

    def with_causes(
        self, notices: Iterable[tuple[int, Notice]], batch: Batch, table: Table, rows: str
    ) -> Iterator[tuple[int, Notice]]:
        for position, each in notices:
            if each["code"] == "non_finite":
                cause = missing_cells(batch.tree_at(position), table, self.scope, rows)
                usual = (
                    _OTHER_SIGN
                    if LOSSES[self.loss].link in ("log", "root")
                    else _UNDEFINED_SOMEWHERE
                )
                each = notice("non_finite", f"{each['message']} {cause or usual}")
            yield position, each

    def path_steps(self, backend: Backend, options: Options) -> int:
        long = self.batch.select(self.batch.lengths > _SHORT_TREE)
        skips = isinstance(backend.pruning, RoundSteps) and not options.explain
        return path_steps(long, skips and options.rule not in ROCKETT_RULES) if len(long) else 0

    def notices(self, table: Table, options: Options) -> Iterator[tuple[int, Notice]]:
        if table.group_count < ROWS_FOR_TESTED_EDITS:
            few_rows = notice("few_rows", _few_rows(table, options))
            yield from ((position, few_rows) for position in range(len(self.batch)))


def _spares_the_scaling(other: Veto | None, batch: Batch, edits: Edits, identical: Bools) -> Bools:
    """Vetoes the edits of a scaling's own nodes, and whatever the `other` veto does."""
    is_vetoed = is_scaling(batch)[edits.node]
    return is_vetoed | other(batch, edits, identical) if other else is_vetoed


def _few_rows(table: Table, options: Options) -> str:
    rows, kind = table.group_count, "groups" if table.is_grouped else "rows"
    start = f"Fewer than {ROWS_FOR_TESTED_EDITS} validation {kind} give little evidence"
    if options.rule != "noninferior":
        return f"{start}: with {rows}, an edit may harm the tree on other inputs."
    if rows >= ROWS_FOR_ANY_EDITS:
        return f"{start}: with {rows}, only identical edits were made."
    return (
        f"{start}: with {rows}, no edits were made. Send at least {ROWS_FOR_ANY_EDITS}, "
        'or use rule="identical", which will edit on any number.'
    )


def on_affine_paths(batch: Batch) -> Bools:
    """Returns whether each node's value is only scaled and shifted on its way to the root."""
    children = batch.links.children
    parents = batch.nodes[batch.links.parent[children]]
    slots = np.minimum(batch.links.slot[children], len(PARAMETERS) - 1)
    passes = _IS_AFFINE[parents["op"], slots] & (parents["arity"] == _ARITY[parents["op"]])
    bent = children[~passes]
    return ~are_covered(batch.start[bent], bent + 1, len(batch.nodes))


def path_steps(batch: Batch, skips_affine_paths: bool) -> int:
    """Counts the operands that are read in walking from every node to its root."""
    # Each walk through a node reads all its operands, and so does one from each node below it.
    arity = batch.nodes["arity"].astype(np.int64)
    if not skips_affine_paths:
        return int(arity @ (batch.size - 1))
    walkers = np.cumsum(np.append(0, ~on_affine_paths(batch)))
    return int(arity @ (walkers[:-1] - walkers[batch.start]))
