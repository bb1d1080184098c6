"""The two readings of Rockett (2018): one pass that replaces subtrees by their means."""

import numpy as np

from permprune_core.backend.flips import Outcome
from permprune_core.backend.ledger import REFUSAL_BY_OUTCOME, Ledger, Round, Verdict
from permprune_core.backend.steps import Ruling
from permprune_core.pruning.judge import Judge
from permprune_core.stats.corrections import q_values
from permprune_core.trees.edits import apply_edits, choose_compatible
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch


def prune_in_one_pass(judge: Judge, ruling: Ruling, ledger: Ledger) -> Batch:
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
    applied = accepted[
        choose_compatible(batch, edits[accepted], tested.p[accepted], none[accepted])
    ]

    verdict = REFUSAL_BY_OUTCOME[tested.outcome]
    verdict[accepted] = Verdict.OVERLAPPED
    verdict[applied] = Verdict.APPLIED
    ledger.add(batch, Round(edits, none, tested.p, q, verdict, applied))
    checkpoint(len(batch))
    return apply_edits(batch, edits[applied])
