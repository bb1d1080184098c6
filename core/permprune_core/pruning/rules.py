"""The pruning rules in plain Python: rounds of proposals, and the one pass of Rockett (2018)."""

from typing import Protocol

import numpy as np

from permprune_core.backend.flips import Outcome, TestPlan
from permprune_core.backend.ledger import REFUSAL_BY_OUTCOME, Ledger, Round, Verdict
from permprune_core.backend.steps import Baseline, Proposals, Ruling
from permprune_core.stats.permutation import Tested, q_values
from permprune_core.trees.arrays import Bools, Floats, Ints, offsets_of
from permprune_core.trees.edits import Edits, apply_edits, choose_compatible
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch


class Judge(Protocol):
    """Holds edits of the current trees against the submitted ones, so losses cannot pile up."""

    baseline: Baseline

    @property
    def batch(self) -> Batch:
        """Returns the current trees."""

    def move_on(self, batch: Batch) -> None:
        """Makes these the current trees. They are smaller, and keep their ids."""

    def constants(self) -> Edits:
        """Proposes a constant for each node that is not one yet."""

    def propose(self) -> Proposals: ...

    def test(self, edits: Edits, plan: TestPlan, ceilings: Floats) -> Tested:
        """Tests each edit alone."""

    def pass_in_turn(self, edits: Edits, identical: Bools, plan: TestPlan) -> Bools:
        """Returns whether each edit, with those before it, is identical or has `p <= alpha`."""


def prune_in_rounds(judge: Judge, ruling: Ruling, ledger: Ledger) -> Batch:
    """Applies the rule `noninferior` or `identical`, in rounds until no proposal is accepted."""
    settled: list[Batch] = []
    while True:
        batch = judge.batch
        round_ = _judge_round(judge, ruling)
        ledger.add(batch, round_)
        edits = round_.edits[round_.applied]
        changed = _count_by_tree(batch, edits.node) > 0
        if not changed.all():
            settled.append(batch.select(~changed))
            checkpoint(len(settled[-1]))
        if not changed.any():
            pruned = Batch.joined(settled)
            return pruned.take(pruned.ids.argsort())
        judge.move_on(apply_edits(batch, edits).select(changed))


def _judge_round(judge: Judge, ruling: Ruling) -> Round:
    batch, options = judge.batch, ruling.options
    edits, identical = judge.propose()
    if ruling.veto:
        kept = ~ruling.veto(batch, edits, identical)
        edits, identical = edits[kept], identical[kept]

    # A tree is tested only in a round that offers it nothing identical.
    is_tested = ruling.testable[batch.ids] & (_count_by_tree(batch, edits.node[identical]) == 0)
    tested = is_tested[batch.tree[edits.node]]
    p, q, verdict = _test(judge, edits, tested, ruling)

    accepted = np.flatnonzero(identical | (q <= options.alpha))
    if not len(accepted):
        return Round(edits, identical, p, q, verdict, accepted)
    rank_p = np.where(identical[accepted], 0.0, p[accepted])
    chosen = accepted[choose_compatible(batch, edits[accepted], rank_p, identical[accepted])]
    applied = chosen[_pass_together(judge, edits[chosen], identical[chosen], ruling.plan)]
    verdict[accepted] = Verdict.OVERLAPPED
    verdict[chosen] = Verdict.DEFERRED
    verdict[applied] = Verdict.APPLIED
    return Round(edits, identical, p, q, verdict, applied)


def _test(
    judge: Judge, edits: Edits, is_tested: Bools, ruling: Ruling
) -> tuple[Floats, Floats, Ints]:
    """Tests each tree's proposals as one family, and returns p, q and the verdict if refused."""
    batch, options, tested = judge.batch, ruling.options, np.flatnonzero(is_tested)
    p, q = np.where(is_tested, 1.0, np.nan), np.where(is_tested, 1.0, np.nan)
    verdict = np.full(len(edits), Verdict.NOT_TESTED.value)
    if len(tested):
        family, sizes = batch.tree[edits.node[tested]], _count_by_tree(batch, edits.node)
        ceilings = np.full(len(tested), 1.0 if ruling.in_full else options.alpha)
        result = judge.test(edits[tested], ruling.plan, ceilings)
        p[tested], verdict[tested] = result.p, REFUSAL_BY_OUTCOME[result.outcome]
        small = result.p < 1
        q[tested[small]] = q_values(result.p[small], family[small], sizes, options)
    return p, q, verdict


def _pass_together(judge: Judge, edits: Edits, identical: Bools, plan: TestPlan) -> Bools:
    """Keeps each tree's longest safe run of edits, as harmless edits can do harm together."""
    tree = judge.batch.tree[edits.node]
    has_company = np.bincount(tree)[tree] > 1
    passes = np.ones(len(edits), dtype=np.bool_)
    if has_company.any():
        passes[has_company] = judge.pass_in_turn(edits[has_company], identical[has_company], plan)
    failures_before = offsets_of(~passes)
    first_of_tree = np.searchsorted(tree, tree)
    return np.equal(failures_before[1:], failures_before[first_of_tree])


def _count_by_tree(batch: Batch, nodes: Ints) -> Ints:
    return np.bincount(batch.tree[nodes], minlength=len(batch))


def prune_in_one_pass(judge: Judge, ruling: Ruling, ledger: Ledger) -> Batch:
    """Applies either reading of Rockett (2018), which replaces subtrees by their means."""
    batch, options = judge.batch, ruling.options
    literal = options.rule == "rockett-literal"
    edits = judge.constants()
    ceilings = np.full(len(edits), 1.0 if ruling.in_full else options.alpha)
    tested = judge.test(edits, ruling.plan, ceilings)
    family = batch.tree[edits.node]
    q = q_values(tested.p, family, np.bincount(family), options)

    # The literal rule accepts large p-values, which must not let a broken variant in.
    passes = q > options.alpha if literal else q <= options.alpha
    accepted = np.flatnonzero(passes & (tested.outcome == Outcome.COUNTED))
    # An ancestor saves more nodes, so the topmost accepted node on each branch wins.
    none = np.zeros(len(edits), dtype=np.bool_)
    chosen = choose_compatible(batch, edits[accepted], tested.p[accepted], none[accepted])
    applied = accepted[chosen]

    verdict = REFUSAL_BY_OUTCOME[tested.outcome]
    verdict[accepted] = Verdict.OVERLAPPED
    verdict[applied] = Verdict.APPLIED
    ledger.add(batch, Round(edits, none, tested.p, q, verdict, applied))
    checkpoint(len(batch))
    return apply_edits(batch, edits[applied])
