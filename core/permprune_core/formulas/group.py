"""A request's formulas, as one group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from permprune_core.backend import Backend, Outputs, Rows
from permprune_core.cautions import Caution, caution
from permprune_core.formulas.judge import FormulaJudge
from permprune_core.formulas.paths import path_steps
from permprune_core.formulas.probes import make_probes
from permprune_core.group import ROWS_FOR_TESTED_EDITS, Group
from permprune_core.options import ROCKETT_RULES, Options
from permprune_core.pruning.ledger import Ledger
from permprune_core.pruning.rockett import prune_in_one_pass
from permprune_core.pruning.rounds import prune_in_rounds
from permprune_core.table import Table
from permprune_core.tree import Batch
from permprune_core.work import Work

ROWS_FOR_ANY_EDITS = 10  # under `noninferior`
_SHORT_TREE = 256  # nodes; the paths in such a tree cost less than its tests


@dataclass(frozen=True)
class FormulaGroup(Group):
    def probes(self, table: Table, options: Options) -> Table | None:
        return None if options.rule in ROCKETT_RULES else make_probes(table, options.seed)

    def outputs(self, backend: Backend, rows: Rows, batch: Batch) -> Work[Outputs]:
        return backend.formulas.outputs(rows, batch)

    def prune(
        self, backend: Backend, rows: Rows, batch: Batch, options: Options, ledger: Ledger
    ) -> Work[Batch]:
        if options.rule == "noninferior" and rows.count < ROWS_FOR_ANY_EDITS:
            yield len(batch)
            return batch
        if options.rule in ROCKETT_RULES:
            judge = yield from FormulaJudge.of(backend, rows, batch, replace(options, margin=0))
            return (yield from prune_in_one_pass(judge, options, ledger))
        judge = yield from FormulaJudge.of(backend, rows, batch, options)
        may_test = options.rule == "noninferior" and rows.count >= ROWS_FOR_TESTED_EDITS
        testable = np.isfinite(judge.baseline.mean_loss) & may_test
        return (yield from prune_in_rounds(judge, testable, options, ledger))

    def path_steps(self, backend: Backend, options: Options) -> int:
        long = self.batch.select(self.batch.lengths > _SHORT_TREE)
        skips = backend.formulas.skips_affine_paths and not options.explain
        return path_steps(long, skips and options.rule not in ROCKETT_RULES) if len(long) else 0

    def cautions(self, rows: int, options: Options) -> Iterator[tuple[int, Caution]]:
        if rows < ROWS_FOR_TESTED_EDITS:
            few_rows = caution("few_rows", _few_rows(rows, options))
            yield from ((position, few_rows) for position in range(len(self.batch)))


def _few_rows(rows: int, options: Options) -> str:
    start = f"Fewer than {ROWS_FOR_TESTED_EDITS} validation rows give little evidence"
    if options.rule != "noninferior":
        return f"{start}: with {rows}, an edit may harm the tree on other inputs."
    if rows >= ROWS_FOR_ANY_EDITS:
        return f"{start}: with {rows}, only identical edits were made."
    return (
        f"{start}: with {rows}, no edits were made. Send at least {ROWS_FOR_ANY_EDITS}, "
        'or use rule="identical", which will edit on any number.'
    )
