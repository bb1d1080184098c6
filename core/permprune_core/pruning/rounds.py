"""The rules `noninferior` and `identical`: rounds of proposals until none is accepted."""

import numpy as np

from permprune_core.arrays import Bools, Ints, Records, offsets_of, run_offsets
from permprune_core.backend import Work
from permprune_core.formulas.proposals import all_proposals
from permprune_core.pruning.edits import Edits, apply_edits, choose_compatible
from permprune_core.pruning.judge import Current, Judge, Trial
from permprune_core.pruning.ledger import Decision, Ledger, Verdicts
from permprune_core.stats.permutation import q_values


def prune_in_rounds(judge: Judge, testable: Bools, ledger: Ledger) -> Work[list[Records]]:
    """Gives the pruned trees. Those that are not `testable` get identical edits only."""
    current = judge.take_submitted()
    pruned: dict[int, Records] = {}
    while True:
        batch = current.batch
        verdicts = yield from _judge_round(judge, current, testable[batch.ids])
        ledger.add_round(batch, verdicts)
        edits = verdicts.edits[verdicts.applied]
        changed = np.bincount(batch.tree[edits.node], minlength=len(batch)) > 0
        settled = batch.select(~changed)
        pruned.update(zip(settled.ids.tolist(), settled.unpack(), strict=True))
        yield len(settled)
        if not changed.any():
            return [pruned[number] for number in range(len(testable))]
        del current  # or two rounds' caches would be alive at once
        current = judge.evaluate(apply_edits(batch, edits).select(changed))


def _judge_round(judge: Judge, current: Current, testable: Bools) -> Work[Verdicts]:
    batch, options = current.batch, judge.options
    edits = yield from all_proposals(judge.backend, current.validation)
    trial = Trial(current, edits)
    identical, hopeful = yield from judge.screen(trial, testable[trial.trees])

    # A tree is tested only in a round that offers it nothing identical.
    has_identical = np.bincount(trial.trees[identical], minlength=len(batch)) > 0
    tested = (testable & ~has_identical)[trial.trees]
    result = yield from judge.test(trial, tested & hopeful)
    p = np.where(tested, result.p, np.nan)
    q = p.copy()
    q[tested] = q_values(judge.backend, p[tested], run_offsets(trial.trees[tested]), options)

    accepted = np.flatnonzero(identical | (q <= options.alpha))
    rank_p = np.where(identical, 0.0, p)[accepted]
    chosen = accepted[choose_compatible(batch, edits[accepted], rank_p, identical[accepted])]
    applied = chosen[(yield from _pass_together(judge, current, edits[chosen], identical[chosen]))]

    decision = np.where(tested, Decision.REJECTED, Decision.NOT_TESTED).astype(np.int8)
    decision[result.guarded] = Decision.GUARDED
    decision[result.non_finite] = Decision.NON_FINITE
    decision[accepted] = Decision.OVERLAPPED
    decision[chosen] = Decision.DEFERRED
    decision[applied] = Decision.APPLIED
    return Verdicts(edits, p, q, decision, applied, identical)


def _pass_together(judge: Judge, current: Current, edits: Edits, identical: Bools) -> Work[Bools]:
    """Edits that are harmless alone can be harmful together: keep each tree's longest safe run."""
    offsets = run_offsets(current.batch.tree[edits.node])
    lengths = np.diff(offsets)
    has_company = np.repeat(lengths > 1, lengths)
    passes = np.ones(len(edits), dtype=np.bool_)

    group = has_company & identical
    trial = Trial(current, edits[group], cumulative=True)
    passes[group], _ = yield from judge.screen(trial, np.zeros(len(trial.edits), dtype=np.bool_))

    group = has_company & ~identical
    trial = Trial(current, edits[group], cumulative=True)
    result = yield from judge.test(trial, np.ones(len(trial.edits), dtype=np.bool_))
    passes[group] = result.p <= judge.options.alpha

    failures: Ints = offsets_of(~passes)
    return np.equal(failures[1:], np.repeat(failures[offsets[:-1]], lengths))
