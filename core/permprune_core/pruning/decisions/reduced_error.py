"""Judges the edits of decision trees, and prunes them by reduced error before any test."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from permprune_core.backend.flips import Outcome, TestPlan
from permprune_core.backend.ledger import Ledger, Round, Verdict
from permprune_core.backend.steps import (
    LEAF_ROUNDING,
    Backend,
    Baseline,
    Evaluation,
    Proposals,
    RoundSteps,
    Ruling,
)
from permprune_core.pruning.rules import prune_in_one_pass, prune_in_rounds
from permprune_core.stats.permutation import Tested, p_values
from permprune_core.trees.arrays import (
    Bools,
    Floats,
    Ints,
    are_covered,
    even_tiles,
    joined_ranges,
    runs,
    stable_order,
)
from permprune_core.trees.edits import Edits, apply_edits
from permprune_core.trees.options import ROCKETT_RULES, Options
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch

ROWS_PER_LEAF = 4  # with fewer validation rows, the training counts must help to judge
_TRAINING_WEIGHT = 0.25  # a training gain is biased upwards, so it counts for less


def leaf_counts(batch: Batch) -> Ints:
    return np.bincount(batch.tree[batch.nodes["arity"] == 0], minlength=len(batch))


def leaf_proposals(batch: Batch) -> Edits:
    """Proposes to turn each split into a leaf with its stored training value."""
    node = np.flatnonzero(batch.nodes["arity"])
    return Edits.constants(node, batch.nodes["value"][node])


def swallowed_by(batch: Batch, edits: Edits) -> Ints:
    """Returns which of these disjoint edits replaces each node, or `len(edits)` if none does."""
    owner, sizes = np.full(len(batch.nodes), len(edits)), batch.size[edits.node]
    owner[joined_ranges(batch.start[edits.node], sizes)] = np.repeat(np.arange(len(edits)), sizes)
    return owner


def needs_training_counts(batch: Batch, rows: int) -> Bools:
    """Returns whether each tree lacks the counts that must defend branches that few rows miss."""
    return np.isnan(batch.nodes["gain"][batch.roots]) & (rows < ROWS_PER_LEAF * leaf_counts(batch))


def merges_equal_leaves(batch: Batch) -> Bools:
    """Returns whether every leaf below each node predicts what the node itself would."""
    value = batch.nodes["value"]
    is_leaf = batch.nodes["arity"] == 0
    least, greatest = np.where(is_leaf, value, np.inf), np.where(is_leaf, value, -np.inf)
    for children, parents in _levels(batch):
        np.minimum.at(least, parents, least[children])
        np.maximum.at(greatest, parents, greatest[children])
        checkpoint()
    with np.errstate(over="ignore"):
        return np.maximum(greatest - value, value - least) <= LEAF_ROUNDING * np.abs(value)


def are_vetoed(batch: Batch, price: Floats) -> Bools:
    """Returns whether collapsing each node adds over `price` of training loss for each split."""
    is_split = batch.nodes["arity"] > 0
    excess = np.where(is_split, batch.nodes["gain"] - price[batch.tree], 0.0)
    for children, parents in _levels(batch):
        np.add.at(excess, parents, excess[children])
        checkpoint()
    return excess > 0


def split_prices(backend: Backend, routed: Evaluation, options: Options) -> Floats:
    """Returns the training loss that a split of each tree must save to be more than noise.

    Few validation rows cannot rescue a real split that was priced out, so they get a low price.
    """
    factor = float(np.clip(np.log2(routed.rows.count / 10), 1, 2.5))
    if options.loss in ("mismatch", "log-of-share"):
        return np.full(len(routed.batch), factor)
    return factor * backend.tests.mean_losses(routed.rows, routed.outputs, "squared")


def reduce_error(
    backend: Backend,
    routed: Evaluation,
    allowed: Bools,
    price: Floats,
    options: Options,
    ledger: Ledger,
) -> Batch:
    """Collapses each split that does not pay its way, from the leaves up.

    What it saves on the validation rows is added to what it saves on the training rows beyond its
    price, so a branch that no validation row visits is judged by the training rows alone.
    """
    batch = routed.batch
    is_split = batch.nodes["arity"] > 0
    as_leaf = backend.decisions.leaf_losses(routed, options.loss)
    # For each subtree as pruned so far: its validation loss, and its training gain over the price.
    loss = np.where(is_split, 0.0, as_leaf)
    excess = np.where(is_split, batch.nodes["gain"] - price[batch.tree], 0.0)
    units = _loss_per_training_loss(backend, routed, options)
    collapses = np.zeros(len(batch.nodes), dtype=np.bool_)
    for children, parents in _levels(batch):
        np.add.at(loss, parents, loss[children])
        np.add.at(excess, parents, excess[children])
        with np.errstate(all="ignore"):
            credit = _TRAINING_WEIGHT * np.nan_to_num(excess[parents] * units[batch.tree[parents]])
            harmless = as_leaf[parents] + credit <= loss[parents] * (1 + LEAF_ROUNDING)
        falling = parents[harmless & allowed[batch.tree[parents]]]
        collapses[falling], loss[falling], excess[falling] = True, as_leaf[falling], 0.0
        checkpoint()

    edits = leaf_proposals(batch)
    applied = _topmost(batch, edits, collapses[edits.node])
    verdict = np.where(collapses[edits.node], Verdict.OVERLAPPED, Verdict.REJECTED)
    verdict[~allowed[batch.tree[edits.node]]] = Verdict.NOT_TESTED
    verdict[applied] = Verdict.APPLIED
    untested = np.full(len(edits), np.nan)
    identical = merges_equal_leaves(batch)[edits.node]
    ledger.add(batch, Round(edits, identical, untested, untested, verdict, applied))
    return apply_edits(batch, edits[applied])


def _loss_per_training_loss(backend: Backend, routed: Evaluation, options: Options) -> Floats:
    """Returns the factor from training gains, in errors or squared errors, to the asked loss."""
    if options.loss in ("squared", "mismatch", "log-of-share"):
        return np.ones(len(routed.batch))
    asked = backend.tests.mean_losses(routed.rows, routed.outputs, options.loss)
    squared = backend.tests.mean_losses(routed.rows, routed.outputs, "squared")
    with np.errstate(all="ignore"):
        return np.where(squared > 0, asked / squared, 1.0)


def _topmost(batch: Batch, edits: Edits, accepted: Bools) -> Ints:
    nodes = edits.node[accepted]
    below_another = are_covered(batch.start[nodes], nodes, len(batch.nodes))
    return np.flatnonzero(accepted & ~below_another[edits.node])


def _levels(batch: Batch) -> Iterator[tuple[Ints, Ints]]:
    """Yields the nodes of each level with their parents, from the deepest up."""
    below_roots = stable_order(batch.depth)[len(batch) :]
    for level in reversed(list(runs(batch.depth[below_roots]))):
        yield below_roots[level], batch.links.parent[below_roots[level]]


def prune_by_tests(
    backend: Backend, routed: Evaluation, ruling: Ruling, prices: Floats | None, ledger: Ledger
) -> Batch:
    """Applies the rule to the routed trees, where the back end can do it or else on the host."""
    in_one_pass = ruling.options.rule in ROCKETT_RULES
    options = replace(ruling.options, margin=0) if in_one_pass else ruling.options
    baseline = backend.tests.baseline(routed.rows, routed.outputs, options)
    if isinstance(steps := backend.pruning, RoundSteps):
        return steps.prune_decisions(routed, baseline, ruling, backend.tile_bytes, ledger, prices)
    judge = DecisionJudge(backend, options.alpha, baseline, routed, prices)
    return (prune_in_one_pass if in_one_pass else prune_in_rounds)(judge, ruling, ledger)


@dataclass
class DecisionJudge:
    """There are no probe rows. In place of the guard, the training rows have a veto."""

    backend: Backend
    alpha: float
    baseline: Baseline
    current: Evaluation
    split_prices: Floats | None  # by tree id

    @property
    def batch(self) -> Batch:
        return self.current.batch

    def move_on(self, batch: Batch) -> None:
        self.current = self.backend.decisions.route(self.baseline.rows, batch)

    def constants(self) -> Edits:
        return leaf_proposals(self.batch)

    def propose(self) -> Proposals:
        edits = self.constants()
        # No row may have reached a branch, so only the tree's own leaves can tell.
        identical = merges_equal_leaves(self.batch)[edits.node]
        return Proposals(edits, identical)

    def test(self, edits: Edits, plan: TestPlan, ceilings: Floats) -> Tested:
        return self._test(edits, plan, ceilings, in_turn=False)

    def pass_in_turn(self, edits: Edits, identical: Bools, plan: TestPlan) -> Bools:
        passes, alpha = identical.copy(), self.alpha
        others = edits[~identical]
        tested = self._test(others, plan, np.full(len(others), alpha), in_turn=True)
        passes[~identical] = tested.p <= alpha
        return passes

    def _test(self, edits: Edits, plan: TestPlan, ceilings: Floats, in_turn: bool) -> Tested:
        backend, batch = self.backend, self.batch
        assert not isinstance(backend.pruning, RoundSteps), "it judges its own edits"
        p, outcome = np.ones(len(edits)), np.full(len(edits), Outcome.GUARDED)
        allowed = np.arange(len(edits))
        if self.split_prices is not None:
            allowed = allowed[~are_vetoed(batch, self.split_prices[batch.ids])[edits.node]]
        width = max(plan.width, self.baseline.rows.count)
        for tile in even_tiles(len(allowed), backend.vectors_per_tile(width)):
            some = allowed[tile]
            variants = backend.pruning.collapse(self.current, edits, some, in_turn)
            tested = p_values(backend, self.baseline, variants, plan, ceilings[some])
            p[some], outcome[some] = tested.p, tested.outcome
        return Tested(p, outcome)
