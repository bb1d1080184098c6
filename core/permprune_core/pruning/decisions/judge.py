"""Answers the rules' questions about decision trees, on a back end."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.backend.flips import Outcome, TestPlan
from permprune_core.backend.steps import Backend, Baseline, Evaluation, Proposals
from permprune_core.pruning.decisions.reduced_error import (
    leaf_proposals,
    merges_equal_leaves,
    vetoed,
)
from permprune_core.stats.permutation import Tested, p_values
from permprune_core.trees.arrays import Bools, Floats, even_tiles
from permprune_core.trees.edits import Edits
from permprune_core.trees.options import Options
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch


@dataclass
class DecisionJudge:
    """There are no probe rows. In place of the guard, the training rows have a veto."""

    backend: Backend
    options: Options
    baseline: Baseline
    current: Evaluation
    split_prices: Floats | None  # by tree id

    @classmethod
    def of(
        cls, backend: Backend, routed: Evaluation, options: Options, prices: Floats | None = None
    ) -> Self:
        baseline = backend.tests.baseline(routed.rows, routed.outputs, options)
        return cls(backend, options, baseline, routed, prices)

    @property
    def batch(self) -> Batch:
        return self.current.batch

    def move_on(self, batch: Batch) -> None:
        self.current = self.backend.decisions.route(self.baseline.rows, batch)

    def constants(self) -> Edits:
        checkpoint()
        return leaf_proposals(self.batch)

    def propose(self) -> Proposals:
        edits = self.constants()
        # No row may have reached a branch, so only the tree's own leaves can tell.
        identical = merges_equal_leaves(self.batch)[edits.node]
        return Proposals(edits, identical)

    def test(self, edits: Edits, plan: TestPlan, ceilings: Floats) -> Tested:
        return self._test(edits, plan, ceilings, in_turn=False)

    def pass_in_turn(self, edits: Edits, identical: Bools, plan: TestPlan) -> Bools:
        passes, alpha = identical.copy(), self.options.alpha
        others = edits[~identical]
        tested = self._test(others, plan, np.full(len(others), alpha), in_turn=True)
        passes[~identical] = tested.p <= alpha
        return passes

    def _test(self, edits: Edits, plan: TestPlan, ceilings: Floats, in_turn: bool) -> Tested:
        backend, batch = self.backend, self.batch
        p, outcome = np.ones(len(edits)), np.full(len(edits), Outcome.GUARDED)
        allowed = np.arange(len(edits))
        if self.split_prices is not None:
            allowed = allowed[~vetoed(batch, self.split_prices[batch.ids])[edits.node]]
        width = max(plan.width, self.baseline.rows.count)
        for tile in even_tiles(len(allowed), backend.vectors_per_tile(width)):
            some = allowed[tile]
            variants = backend.decisions.collapse(self.current, edits, some, in_turn)
            tested = p_values(backend, self.baseline, variants, plan, ceilings[some])
            p[some], outcome[some] = tested.p, tested.outcome
        return Tested(p, outcome)
