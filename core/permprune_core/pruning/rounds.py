"""The rules `noninferior` and `identical`: rounds of proposals until none is accepted."""

import numpy as np

from permprune_core.backend.flips import TestPlan, plan_for
from permprune_core.backend.ledger import REFUSAL_BY_OUTCOME, Ledger, Round, Verdict
from permprune_core.backend.steps import Proposals
from permprune_core.pruning.judge import Judge
from permprune_core.stats.corrections import largest_acceptable_p, q_values
from permprune_core.trees.arrays import Bools, Floats, Ints, offsets_of
from permprune_core.trees.edits import Edits, apply_edits, choose_compatible
from permprune_core.trees.options import Options
from permprune_core.trees.tree import Batch
from permprune_core.trees.work import Work


def prune_in_rounds(judge: Judge, testable: Bools, options: Options, ledger: Ledger) -> Work[Batch]:
    """Gives the pruned trees. Those that are not `testable` get identical edits only."""
    # With `explain` every p-value is reported, so every one is counted in full.
    plan = plan_for(judge.baseline.rows.count, options, in_full=options.explain)
    settled: list[Batch] = []
    while True:
        batch = judge.batch
        round_ = yield from _judge_round(judge, testable[batch.ids], plan, options)
        ledger.add(batch, round_)
        edits = round_.edits[round_.applied]
        changed = _count_by_tree(batch, edits.node) > 0
        if not changed.all():
            settled.append(batch.select(~changed))
            yield len(settled[-1])
        if not changed.any():
            pruned = Batch.joined(settled)
            return pruned.take(pruned.ids.argsort())
        yield from judge.move_on(apply_edits(batch, edits).select(changed))


def _judge_round(judge: Judge, testable: Bools, plan: TestPlan, options: Options) -> Work[Round]:
    batch = judge.batch
    proposals = yield from judge.propose()
    edits, identical = proposals.edits, proposals.identical

    # A tree is tested only in a round that offers it nothing identical.
    is_tested = testable & (_count_by_tree(batch, edits.node[identical]) == 0)
    tested = is_tested[batch.tree[edits.node]]
    p, q, verdict = yield from _test(judge, proposals, tested, plan, options)

    accepted = np.flatnonzero(identical | (q <= options.alpha))
    if not len(accepted):
        return Round(edits, identical, p, q, verdict, accepted)
    rank_p = np.where(identical[accepted], 0.0, p[accepted])
    chosen = accepted[choose_compatible(batch, edits[accepted], rank_p, identical[accepted])]
    applied = chosen[(yield from _pass_together(judge, edits[chosen], identical[chosen], plan))]
    verdict[accepted] = Verdict.OVERLAPPED
    verdict[chosen] = Verdict.DEFERRED
    verdict[applied] = Verdict.APPLIED
    return Round(edits, identical, p, q, verdict, applied)


def _test(
    judge: Judge, proposals: Proposals, tested: Bools, plan: TestPlan, options: Options
) -> Work[tuple[Floats, Floats, Ints]]:
    """Each tree's proposals as one family. Gives p, q, and the verdict on any that is refused."""
    batch, edits = judge.batch, proposals.edits
    p, q = np.where(tested, 1.0, np.nan), np.where(tested, 1.0, np.nan)
    verdict = np.where(tested, Verdict.REJECTED.value, Verdict.NOT_TESTED.value)
    hopeful = np.flatnonzero(tested & ~proposals.hopeless if plan.drops_hopeless else tested)
    if len(hopeful):
        family, sizes = batch.tree[edits.node[hopeful]], _count_by_tree(batch, edits.node)
        ceilings = np.ones(len(batch))
        if not options.explain:
            ceilings = largest_acceptable_p(np.bincount(family, None, len(batch)), sizes, options)
        result = yield from judge.test(edits[hopeful], plan, ceilings[family])
        p[hopeful], verdict[hopeful] = result.p, REFUSAL_BY_OUTCOME[result.outcome]
        small = result.p < 1
        q[hopeful[small]] = q_values(result.p[small], family[small], sizes, options)
    return p, q, verdict


def _pass_together(judge: Judge, edits: Edits, identical: Bools, plan: TestPlan) -> Work[Bools]:
    """Edits that are harmless alone can be harmful together: keep each tree's longest safe run."""
    tree = judge.batch.tree[edits.node]
    has_company = np.bincount(tree)[tree] > 1
    passes = np.ones(len(edits), dtype=np.bool_)
    if has_company.any():
        passes[has_company] = yield from judge.pass_in_turn(
            edits[has_company], identical[has_company], plan
        )
    failures_before = offsets_of(~passes)
    first_of_tree = np.searchsorted(tree, tree)
    return np.equal(failures_before[1:], failures_before[first_of_tree])


def _count_by_tree(batch: Batch, nodes: Ints) -> Ints:
    return np.bincount(batch.tree[nodes], minlength=len(batch))
