"""Runs several searches step by step together, so that the kernels get whole batches."""

import math
from collections.abc import Sequence

import numpy as np

from permprune_core.algebra.expressions import batch_of
from permprune_core.backend.steps import Outputs
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import Goal
from permprune_core.refining.poles import RangeCheck
from permprune_core.refining.replacements import FIRST_PRODUCTS, Neighbourhood
from permprune_core.refining.search import Candidate, Search
from permprune_core.trees.arrays import Floats, Ints, offsets_of
from permprune_core.trees.tree import Batch
from permprune_core.trees.work import Work

_FIT_STEPS, _FIT_GAIN = 6, 2e-3


def run(goal: Goal, check: RangeCheck, searches: Sequence[Search], like: Batch) -> Work[None]:
    banks = [expression for search in searches for expression in search.bank]
    bank = yield from goal.backend.formulas.outputs(
        goal.targets.rows, batch_of(banks, [0] * len(banks), like)
    )
    firsts = offsets_of(np.array([len(each.bank) for each in searches])).tolist()
    bank_starts = dict(zip(searches, firsts, strict=False))
    while True:
        fitted = yield from _fitted(goal, check, searches, like)
        for search, own in zip(searches, fitted, strict=True):
            search.move_on(own)
        searches = [search for search in searches if search.current]
        if not searches:
            return
        yield from _propose(goal, searches, like, bank, [bank_starts[each] for each in searches])


def _fitted(
    goal: Goal, check: RangeCheck, searches: Sequence[Search], like: Batch
) -> Work[list[list[Candidate]]]:
    by_id: dict[int, list[Candidate]] = {search.id: [] for search in searches}
    if ids := [search.id for search in searches for _ in search.to_fit]:
        batch = batch_of([tree for search in searches for tree in search.to_fit], ids, like)
        fitted = yield from goal.fit(problem_of(batch), _FIT_STEPS, _FIT_GAIN)
        is_safe = yield from check.passes(fitted.batch)
        losses, ends = (fitted.loss + goal.slack[batch.ids]).tolist(), batch.offsets.tolist()
        for at, id_ in enumerate(ids):
            if losses[at] < math.inf:
                nodes = fitted.batch.nodes[ends[at] : ends[at + 1]]
                by_id[id_].append(Candidate(nodes, losses[at], bool(is_safe[at])))
    return list(by_id.values())


def _propose(
    goal: Goal, searches: Sequence[Search], like: Batch, bank: Outputs, bank_starts: list[int]
) -> Work[None]:
    steps, rows, everyone = goal.backend.fitting, goal.targets.rows, np.arange(len(searches))
    currents = [search.current.nodes for search in searches if search.current]
    problem = problem_of(like.holding(currents, np.array([search.id for search in searches])))
    prepared, columns = steps.prepare(goal.targets, problem, True), int(problem.counts.max()) + 1
    grams = yield from steps.gram(rows, prepared, everyone, problem.constants(columns))

    def products_of(pairs: list[tuple[Ints, Ints]], columns: int) -> Work[list[Floats]]:
        """The pairs of each search count the nodes of its own tree, and its own bank."""
        counts = np.array([len(nodes) for nodes, _ in pairs])
        trees, (nodes, sources) = everyone.repeat(counts), np.hstack(pairs)
        firsts = problem.batch.offsets[trees]
        sources += np.where(sources < 0, -np.array(bank_starts)[trees], firsts)
        found = yield from steps.stand_ins(
            rows, prepared, np.array([trees, nodes + firsts, sources]), bank, columns
        )
        return np.split(found, counts.cumsum()[:-1])

    around = [
        Neighbourhood(
            problem.take(everyone[at : at + 1]),
            search.vocabulary,
            search.bank_sizes,
            search.is_polishing,
        )
        for at, search in enumerate(searches)
    ]
    slack, shortlists = goal.slack[problem.batch.ids], []
    for at, products in enumerate(
        (yield from products_of([each.pairs() for each in around], FIRST_PRODUCTS))
    ):
        shortlists.append(around[at].shortlist(grams[at], products, slack[at], goal.node_price))
    pairs = [each.pairs_of(shortlist) for each, shortlist in zip(around, shortlists, strict=True)]

    # Under the other losses, the squares of the residuals change twice as fast as the loss.
    rate = 1.0 if goal.targets.loss == "squared" else 0.5
    for at, products in enumerate((yield from products_of(pairs, FIRST_PRODUCTS + columns))):
        found, gram = around[at].refitted(shortlists[at], grams[at], products), grams[at]
        loss = np.fmax(gram[0, 0] + rate * (found.loss - gram[1, 1]), 0) + slack[at]
        searches[at].propose(found._replace(loss=loss))
        yield 0
