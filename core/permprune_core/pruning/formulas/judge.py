"""Answers the rules' questions about formulas, on a back end."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from permprune_core.backend.flips import TestPlan
from permprune_core.backend.steps import (
    Backend,
    Baseline,
    Edited,
    EditSteps,
    Evaluation,
    Proposals,
    RoundSteps,
    Rows,
)
from permprune_core.stats.permutation import Tested, p_values
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.edits import Edits
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.options import Options
from permprune_core.trees.tree import BOOLEAN, Batch


def constants_from(batch: Batch, means: Floats) -> Edits:
    """Proposes to replace each node by its mean, or by its majority if it is Boolean."""
    op, kind = batch.nodes["op"], batch.nodes["type"]
    node = np.flatnonzero((op != CONSTANT) & (kind <= BOOLEAN) & np.isfinite(means))
    values = np.where(kind[node] == BOOLEAN, means[node] > 0.5, means[node])
    return Edits.constants(node, values + 0.0)  # no -0.0 in the text


@dataclass
class FormulaJudge:
    backend: Backend
    options: Options
    baseline: Baseline
    current: Evaluation

    @classmethod
    def of(cls, backend: Backend, rows: Rows, submitted: Batch, options: Options) -> Self:
        evaluation = backend.formulas.evaluate(rows, submitted, None)
        baseline = backend.tests.baseline(rows, evaluation.outputs, options)
        return cls(backend, options, baseline, evaluation)

    @classmethod
    def of_outputs(cls, backend: Backend, rows: Rows, submitted: Batch, options: Options) -> Self:
        """Returns a judge that keeps no node's values, and so judges whole trees but no edits."""
        outputs = backend.formulas.outputs(rows, submitted, probes=True)
        baseline = backend.tests.baseline(rows, outputs, options)
        return cls(backend, options, baseline, Evaluation(rows, submitted, outputs, None))

    def with_outputs_of(self, batch: Batch) -> Self:
        outputs = self.backend.formulas.outputs(self.baseline.rows, batch, probes=True)
        return replace(self, current=Evaluation(self.baseline.rows, batch, outputs, None))

    @property
    def batch(self) -> Batch:
        return self.current.batch

    def move_on(self, batch: Batch) -> None:
        rows = self.baseline.rows
        self.current = self.backend.formulas.evaluate(rows, batch, self.current)

    @property
    def _steps(self) -> EditSteps:
        assert not isinstance(self.backend.pruning, RoundSteps), "it judges its own edits"
        return self.backend.pruning

    def constants(self) -> Edits:
        return constants_from(self.batch, self._steps.means(self.current))

    def propose(self) -> Proposals:
        return self._steps.propose(self.current, self.baseline)

    def test(self, edits: Edits, plan: TestPlan, ceilings: Floats) -> Tested:
        variants = Edited(self.current, edits, self.batch.ids_of(edits.node))
        return p_values(self.backend, self.baseline, variants, plan, ceilings)

    def pass_in_turn(self, edits: Edits, identical: Bools, plan: TestPlan) -> Bools:
        steps, alpha = self.backend.formulas, self.options.alpha
        variants = self._steps.in_turn(self.current, edits)
        passes = np.empty_like(identical)
        if not identical.all():
            others = variants[~identical]
            tested = p_values(self.backend, self.baseline, others, plan, alpha)
            passes[~identical] = tested.p <= alpha
        if identical.any():
            passes[identical] = steps.identical(self.current, self.baseline, variants[identical])
        return passes

    def identical(self, candidates: Batch) -> Bools:
        """Returns whether each candidate is identical to the current tree that has its id."""
        steps = self.backend.formulas
        variants = steps.outputs(self.baseline.rows, candidates, probes=True)
        return steps.identical(self.current, self.baseline, variants)
