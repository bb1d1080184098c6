"""The two readings of Rockett (2018): one pass that replaces subtrees by their means."""

import numpy as np

from permprune_core.arrays import Records, run_offsets
from permprune_core.backend import Backend, Cache, Reference, Work
from permprune_core.formulas.proposals import constant_proposals
from permprune_core.options import Options
from permprune_core.pruning.edits import apply_edits, choose_compatible
from permprune_core.pruning.judge import variant_tiles
from permprune_core.pruning.ledger import Decision, Ledger, Verdicts
from permprune_core.stats.permutation import Form, ceiling_of_interest, p_values, q_values


def prune_in_one_pass(
    backend: Backend, cache: Cache, options: Options, ledger: Ledger
) -> Work[list[Records]]:
    batch, rows = cache.batch, cache.rows
    literal = options.rule == "rockett-literal"
    reference = Reference(rows, cache.outputs, backend.spreads(cache.outputs))
    before = backend.losses(rows, cache.outputs, options.loss)
    no_allowance = backend.allowances(before, 0.0, False)

    edits = constant_proposals(backend, cache)
    trees = batch.tree[edits.node]
    p = np.empty(len(edits))
    for tile, outputs in variant_tiles(backend, cache, edits, np.ones(len(edits), dtype=np.bool_)):
        variants = backend.snap(reference, outputs, trees[tile])
        after = backend.losses(rows, variants, options.loss)
        if literal:
            pooled = backend.pooled(rows.weight, before, after, trees[tile])
            p[tile] = yield from p_values(backend, pooled, options, Form.POOLED)
        else:
            differences = backend.differences(rows.weight, before, no_allowance, after, trees[tile])
            p[tile] = yield from p_values(
                backend, differences, options, Form.STRICT, ceiling_of_interest(options)
            )
        yield 0
    non_finite = np.isnan(p)
    p[non_finite] = 1.0
    q = q_values(backend, p, run_offsets(trees), options)

    # The literal rule accepts large p-values, which must not let a broken variant in.
    accepted = np.flatnonzero((q > options.alpha if literal else q <= options.alpha) & ~non_finite)
    # An ancestor saves more nodes, so the topmost accepted node on each branch wins.
    nestable = np.zeros(len(accepted), dtype=np.bool_)
    applied = accepted[choose_compatible(batch, edits[accepted], p[accepted], nestable)]

    decision = np.where(non_finite, Decision.NON_FINITE, Decision.REJECTED).astype(np.int8)
    decision[accepted] = Decision.OVERLAPPED
    decision[applied] = Decision.APPLIED
    ledger.add_round(
        batch, Verdicts(edits, p, q, decision, applied, np.zeros(len(edits), np.bool_))
    )
    yield len(batch)
    return apply_edits(batch, edits[applied]).unpack()
