"""Corrects one tree's candidates for their number, chooses among them, and lists the front."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Literal

import numpy as np

from permprune_core.fitting.goals import price_of_a_node
from permprune_core.refining.context import Context
from permprune_core.refining.options import FitTarget
from permprune_core.refining.poles import Pole
from permprune_core.searching.score import is_straight, misfits
from permprune_core.searching.tuning import CURVE_SURCHARGE
from permprune_core.stats.choice import choose
from permprune_core.stats.permutation import q_values, q_values_in_order
from permprune_core.trees.arrays import Floats, Records
from permprune_core.trees.losses import LOSSES

# The guard, or a table whose rows alone show a formula to be past the margin.
# Or that it is past the margin once it and the submitted tree are scaled.
Obstacle = Literal["guard", "training", "validation", "scaling"]

_NEAR_THE_BEST = 1.1
# Going below this share of the submitted tree's loss is not worth many more nodes, unless stopping
# there leaves so many times the best loss.
_AMPLE_GAIN, _FAR_BEHIND = 0.5, 100
_PRICE_OF_A_POLE = 1.5  # times the loss
# The largest p-value of a suggestion. Training rows are a second witness, and allow a larger one.
_SUGGESTION_P, _SUGGESTION_P_IF_TRAINED = 0.1, 0.6
_AS_IF_FITTED = 1.05  # times the loss of a fit of the same form; rounding may cost half of that
_FIRST_SEQUENCE_SHARE = 0.8  # of alpha, under `strict`


@dataclass(eq=False)
class Candidate:
    nodes: Records
    fit: FitTarget  # what its constants were fitted to; "none" for the pruned and rewritten tree
    loss: float  # on the validation rows
    left_out_loss: float  # on the rows of the test, each left out of the fit if the fit saw it
    training_loss: float
    p: float
    cost: float  # in nodes, by the search's score
    fitted: int  # constants
    design_effect: float  # how many rows say as much as one independent row, by its residuals
    stopped_by: Obstacle | None = None
    pole: Pole | None = None
    q: float = 1.0
    accepted: bool = False
    is_fitted: bool = False  # whether its constants are about the best for the rows

    @property
    def size(self) -> int:
        return len(self.nodes)

    @property
    def is_proven(self) -> bool:
        """Returns whether this test accepted it, or else the tests of pruning did."""
        return self.accepted or self.fit == "none"

    @property
    def charged_loss(self) -> float:
        """Returns the loss that choices go by, in which a pole has a price."""
        return _PRICE_OF_A_POLE * self.left_out_loss if self.pole else self.left_out_loss


@dataclass
class Front:
    candidates: list[Candidate]
    chosen: Candidate
    suggested: Candidate
    pole: Pole | None  # the submitted tree's
    loss_once_scaled: float  # the submitted tree's, if it is good only then; otherwise infinite


def front_of(
    context: Context,
    candidates: list[Candidate],
    loss_before: float,
    loss_once_scaled: float,
    pole: Pole | None,
) -> Front:
    """Chooses among one tree's candidates, of which the first is that tree, pruned and rewritten.

    The other arguments are the submitted tree's. `loss_before` is its left-out loss.
    """
    options, base = context.options, candidates[0]
    for candidate, q in zip(candidates, _q_values(context, candidates).tolist(), strict=True):
        candidate.q, candidate.accepted = q, q <= options.alpha
    _mark_the_fitted(candidates)
    # The base's constants are not rounded, so unless it is exact it yields to a formula that is.
    is_exact = base.left_out_loss <= context.least_loss
    if not is_exact and any(each.accepted and each.size == base.size for each in candidates[1:]):
        candidates = candidates[1:]

    design_effect = min(candidates, key=attrgetter("left_out_loss")).design_effect
    rows = len(context.pooled) / design_effect

    def score(candidate: Candidate, floor: float = 0.0) -> float:
        price = _PRICE_OF_A_POLE if candidate.pole else 1
        return _score(context, candidate, price * _loss_to_score(context, candidate) + floor, rows)

    proven, floor = [each for each in candidates if each.is_proven], 0.0
    if math.isfinite(loss_before):
        least = min(each.left_out_loss for each in proven)
        floor = min(_AMPLE_GAIN * loss_before, _FAR_BEHIND * least)
    best = min(proven, key=partial(score, floor=floor))
    enough = _NEAR_THE_BEST * best.charged_loss + context.least_loss
    accepted = choose(proven, lambda c: c.charged_loss <= enough, lambda c: (c.size, score(c)))
    suggested = choose(candidates, partial(_is_credible, context, loss_before), score)
    assert accepted and suggested, "the best proven formula is always allowed"

    front = _pareto_front(sorted(candidates, key=score), {accepted, suggested})
    chosen = suggested if options.choose == "suggested" else accepted
    if isinstance(options.choose, int):
        most = options.choose + context.scaling_nodes
        chosen = choose(front, lambda c: c.size <= most, attrgetter("charged_loss")) or front[0]
    front.sort(key=lambda each: (each.size, each is not chosen))
    return Front(front, chosen, suggested, pole, loss_once_scaled)


def _is_credible(context: Context, loss_before: float, candidate: Candidate) -> bool:
    """Returns whether a formula may be suggested: the test must not lean against it."""
    # If few rows are all there is, no test has the power to speak against what was fitted to them.
    has_no_test = context.has_few_rows and (context.is_one_table or not context.is_testable)
    if (
        candidate.is_proven
        or (has_no_test and candidate.fit == "data")
        or not math.isfinite(loss_before)
    ):
        return True
    most = _SUGGESTION_P_IF_TRAINED if context.training else _SUGGESTION_P
    return not candidate.stopped_by and candidate.p <= most


def _loss_to_score(context: Context, candidate: Candidate) -> float:
    """Returns the loss on all rows. Training rows count as fitted, as the score pays for that."""
    trained, unseen = len(context.training or ()), len(context.unseen)
    if not trained:
        return candidate.left_out_loss
    on_unseen = unseen * candidate.loss if unseen else 0
    return (on_unseen + trained * candidate.training_loss) / (trained + unseen)


def _score(context: Context, candidate: Candidate, loss: float, rows: float) -> float:
    """Returns the search's score: twice the negative log-likelihood, and a price for each node."""
    metric, slack = LOSSES[context.options.loss], context.least_loss
    if metric.power:
        misfit = misfits(loss + slack, context.constant_loss + slack, candidate.fitted, rows)
        deviance = 2 * float(misfit) / metric.power
    elif metric.deviance:
        deviance = metric.deviance(loss, len(context.fit_rows) / context.fit_rows.trials)
    else:  # the loss is a rate of errors
        rate = min(max(loss, 0.5 / (rows + 1)), 0.5)
        deviance = -2 * (rate * math.log(rate) + (1 - rate) * math.log(1 - rate))
    surcharge = CURVE_SURCHARGE if context.has_few_rows and not is_straight(candidate.nodes) else 0
    return rows * deviance + (candidate.cost + surcharge) * price_of_a_node(rows)


def _pareto_front(by_score: list[Candidate], picks: set[Candidate]) -> list[Candidate]:
    """Returns the picks, and the best of each other size that fits better than all smaller ones."""
    front: list[Candidate] = []
    ordered = sorted(
        by_score, key=lambda c: (c.size, c not in picks, not c.is_proven, bool(c.stopped_by))
    )
    for _, same_size in groupby(ordered, attrgetter("size")):
        best, *others = same_size
        if best in picks or all(best.loss < each.loss for each in front):
            front += [best, *(each for each in others if each in picks)]
    return front


def _mark_the_fitted(candidates: list[Candidate]) -> None:
    """Marks those that were fitted to the rows, or fit them as well as such a one of their form."""

    def form(candidate: Candidate) -> bytes:
        nodes = candidate.nodes
        return np.sort(nodes["op"].astype(np.int64) << 32 | nodes["column"]).tobytes()

    fits = {form(each): each.training_loss for each in candidates if each.fit == "data"}
    for each in candidates:
        is_as_good = each.training_loss <= _AS_IF_FITTED * fits.get(form(each), -math.inf)
        each.is_fitted = each.fit == "data" or is_as_good


def _q_values(context: Context, candidates: list[Candidate]) -> Floats:
    p = np.array([1.0 if each.stopped_by else each.p for each in candidates])
    if context.options.strict:
        return np.where(p == 0, 0.0, _strict_q_values(context, candidates, p))
    # What one table has ruled out is no member of the family.
    q, family = p.copy(), np.array([each.stopped_by in (None, "guard") for each in candidates])
    size = family.sum()
    q[family] = q_values(p[family], np.zeros(size, np.int64), size[None], context.options)
    q[0] = p[0]  # pruning has already corrected the edits that made the base for their number
    return q


def _strict_q_values(context: Context, candidates: list[Candidate], p: Floats) -> Floats:
    """Tests two sequences that share alpha, in an order that the training rows alone decide.

    One goes by score, and has the best formula and all that are no larger. The other has the
    larger ones, from the closest fit on. Each stops at its first failure.
    """
    rows, q = len(context.training or ()), np.ones(len(candidates))
    scores = [_score(context, each, each.training_loss, rows) for each in candidates]
    found = sorted(range(1, len(candidates)), key=scores.__getitem__)
    smaller = [at for at in found if candidates[at].size <= candidates[found[0]].size]
    larger = sorted(set(found) - set(smaller), key=lambda at: (candidates[at].training_loss, at))
    q[smaller] = q_values_in_order(p[smaller], _FIRST_SEQUENCE_SHARE)
    q[larger] = q_values_in_order(p[larger], 1 - _FIRST_SEQUENCE_SHARE)
    return q
