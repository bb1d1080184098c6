"""Tests one tree's candidates against the submitted tree, and picks among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from permprune_core.fitting.goals import price_of_a_node
from permprune_core.refining.context import Context
from permprune_core.refining.options import FitTarget
from permprune_core.refining.poles import Pole
from permprune_core.searching.score import is_straight, misfits
from permprune_core.searching.tuning import CURVE_SURCHARGE
from permprune_core.stats.corrections import q_values, q_values_in_order
from permprune_core.trees.arrays import Floats, Records
from permprune_core.trees.losses import SQUARED_LOSSES, least_loss
from permprune_core.trees.table import best_constant_loss

# The guard, or a table whose rows alone show a formula to be past the margin.
# Or that it is past the margin once it and the submitted tree are scaled.
Obstacle = Literal["guard", "training", "validation", "scaling"]
_Length = Callable[..., float]  # of an candidate's description

_NEAR_THE_BEST = 1.1
# Going below this share of the submitted tree's loss is not worth many more nodes, unless stopping
# there leaves so many times the best loss.
_AMPLE_GAIN, _FAR_BEHIND = 0.5, 100
_AS_IF_FITTED = 1.05  # times the loss of a fit of the same form; rounding may cost half of that
_WORTH_OF_NO_POLE = 1.5  # times the loss
_FIRST_SEQUENCE_SHARE = 0.8  # of alpha, under `strict`
# The largest p-value of a suggestion. Training rows are a second witness, and allow a larger one.
_SUGGESTION_P, _SUGGESTION_P_IF_TRAINED = 0.1, 0.6


@dataclass(eq=False)
class Candidate:
    nodes: Records
    fit: FitTarget  # what its constants were fitted to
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
    def is_base(self) -> bool:
        """The pruned and rewritten tree."""
        return self.fit == "none"

    @property
    def size(self) -> int:
        return len(self.nodes)


@dataclass
class Front:
    candidates: list[Candidate]
    chosen: Candidate
    suggested: Candidate
    pole: Pole | None  # the chosen formula's, or else the submitted tree's
    loss_once_scaled: float  # the submitted tree's, if it is good only then; otherwise infinite


def front_of(
    context: Context,
    candidates: list[Candidate],
    loss_before: float,
    loss_once_scaled: float,
    pole: Pole | None,
) -> Front:
    """`loss_before` is the submitted tree's fair loss, and `pole` is its own."""
    for candidate, q in zip(candidates, _q_values(context, candidates).tolist(), strict=True):
        candidate.q, candidate.accepted = q, q <= context.options.alpha

    _mark_the_fitted(context, candidates)
    length = partial(_length, context, min(candidates, key=_left_out_loss).design_effect)

    # A base has unrounded constants, but nothing can better one that is exact.
    is_exact = candidates[0].left_out_loss <= least_loss(
        np.asarray(context.test_rows.y), context.options.loss
    )
    is_exact &= not context.options.is_from_table

    def merit(candidate: Candidate) -> tuple[int, bool, bool, bool, bool, float]:
        is_second = candidate.is_base != is_exact
        flaws = (
            not _is_proven(candidate),
            bool(candidate.stopped_by),
            bool(candidate.pole),
            is_second,
        )
        return candidate.size, *flaws, length(candidate)

    by_size: dict[int, Candidate] = {}
    for candidate in (candidates := sorted(candidates, key=merit)):
        by_size.setdefault(candidate.size, candidate)
    # On few rows, a formula that cannot be proved must not be hidden by a poor one of its size.
    candidates = [
        e for e in candidates if e is by_size[e.size] or (e.p and _is_a_free_fit(context, e))
    ]
    accepted = _accepted(
        context, list(by_size.values()), min(loss_before, loss_once_scaled), length
    )
    suggested = _suggested(context, candidates, loss_before, length)
    front: list[Candidate] = []
    for candidate in candidates:
        is_best = candidate is by_size[candidate.size] and all(
            candidate.loss < each.loss for each in front
        )
        if candidate in (accepted, suggested) or is_best:
            front.append(candidate)

    chosen = suggested if context.options.choose == "suggested" else accepted
    if isinstance(most := context.options.choose, int):
        small = [
            candidate for candidate in front if candidate.size <= most + context.scaling_nodes
        ] or front[:1]
        chosen = min(_rather_without_poles(context, small), key=_left_out_loss)
    front.sort(key=lambda candidate: (candidate.size, candidate is not chosen))
    return Front(front, chosen, suggested, chosen.pole or pole, loss_once_scaled)


def _left_out_loss(candidate: Candidate) -> float:
    return candidate.left_out_loss


def _mark_the_fitted(context: Context, candidates: list[Candidate]) -> None:
    def form(candidate: Candidate) -> bytes:
        return np.sort(
            candidate.nodes["op"].astype(np.int64) << 32 | candidate.nodes["column"]
        ).tobytes()

    fits = {form(each): each.training_loss for each in candidates if each.fit == "data"}
    for candidate in candidates:
        is_as_good = candidate.training_loss <= _AS_IF_FITTED * fits.get(form(candidate), -math.inf)
        is_the_line = context.options.is_from_table and candidate.p == 0
        candidate.is_fitted = candidate.fit == "data" or is_as_good or is_the_line


def _is_a_free_fit(context: Context, candidate: Candidate) -> bool:
    """If few rows are all there is, the description length alone ranks what was fitted."""
    is_all = context.is_one_table or not context.is_testable
    return candidate.fit == "data" and context.has_few_rows and is_all


def _q_values(context: Context, candidates: list[Candidate]) -> Floats:
    p = np.array([1.0 if candidate.stopped_by else candidate.p for candidate in candidates])
    if context.options.strict:
        return np.where(p == 0, 0.0, _strict_q_values(context, candidates, p))
    # What one table has ruled out is no member of the family.
    q, family = (
        p.copy(),
        np.array([candidate.stopped_by in (None, "guard") for candidate in candidates]),
    )
    q[family] = q_values(
        p[family], np.zeros(family.sum(), np.int64), family.sum()[None], context.options
    )
    # Pruning has already corrected the edits that made the base for their number.
    return np.where([candidate.is_base for candidate in candidates], p, q)


def _is_proven(candidate: Candidate) -> bool:
    return candidate.accepted or candidate.is_base


def _rather_without_poles(context: Context, candidates: list[Candidate]) -> list[Candidate]:
    """Those that have no pole and fit nearly as well as any or, if there are none, all of them."""
    enough = _within(context, _WORTH_OF_NO_POLE, candidates)
    without = [candidate for candidate in candidates if not candidate.pole]
    return (
        without if any(candidate.left_out_loss <= enough for candidate in without) else candidates
    )


def _within(context: Context, factor: float, candidates: list[Candidate]) -> float:
    """That factor times the least of their losses, but for rounding."""
    assert context.test_rows.y is not None
    best = min(candidate.left_out_loss for candidate in candidates)
    return factor * best + least_loss(context.test_rows.y, context.options.loss)


def _accepted(
    context: Context, candidates: list[Candidate], loss_before: float, length: _Length
) -> Candidate:
    """The smallest whose loss is near that of the one with the shortest description."""
    proven = _rather_without_poles(context, list(filter(_is_proven, candidates)))
    has_floor = math.isfinite(loss_before) and not context.options.is_from_table
    floor = (
        min(_AMPLE_GAIN * loss_before, _within(context, _FAR_BEHIND, proven)) if has_floor else 0.0
    )
    enough = _within(context, _NEAR_THE_BEST, [min(proven, key=partial(length, floor=floor))])
    return next(candidate for candidate in proven if candidate.left_out_loss <= enough)


def _suggested(
    context: Context, candidates: list[Candidate], loss_before: float, length: _Length
) -> Candidate:
    """The shortest description of all labelled rows, unless the test leans against it."""
    trained = context.training is not None

    def is_credible(candidate: Candidate) -> bool:
        if _is_a_free_fit(context, candidate) or not math.isfinite(loss_before):
            return True
        if context.options.is_from_table:  # there is no model of the user's to stay close to
            return candidate.stopped_by != "guard"
        if candidate.stopped_by or not trained:
            return not candidate.stopped_by and candidate.p <= _SUGGESTION_P
        is_within = candidate.left_out_loss <= (1 + context.options.margin) * loss_before
        return is_within or candidate.p <= _SUGGESTION_P_IF_TRAINED

    credible = [
        candidate for candidate in candidates if _is_proven(candidate) or is_credible(candidate)
    ]
    return min(_rather_without_poles(context, credible), key=length)


def _length(
    context: Context, design_effect: float, candidate: Candidate, floor: float = 0.0
) -> float:
    """Of the description of all labelled rows, each once."""
    trained, validated = len(context.training or ()), len(context.unseen)
    loss = candidate.left_out_loss
    if trained:
        on_validation = validated * candidate.loss if validated else 0
        loss = (on_validation + trained * candidate.training_loss) / (trained + validated)
    return _description_length(
        context, loss + floor, (trained + validated) / design_effect, candidate
    )


def _description_length(context: Context, loss: float, rows: float, candidate: Candidate) -> float:
    """The search's score, as twice the negative log-likelihood and a price for each node."""
    assert context.fit_rows.y is not None
    metric = context.options.loss
    if metric == "zero-one":
        rate = min(max(loss, 0.5 / (rows + 1)), 0.5)
        loss = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
    elif metric != "log":
        slack = least_loss(context.fit_rows.y, metric)
        loss = float(
            misfits(
                loss + slack,
                best_constant_loss(context.fit_rows, metric) + slack,
                candidate.fitted,
                rows,
            )
        )
        loss /= 2 if metric in SQUARED_LOSSES else 1
    is_doubtful = context.has_few_rows and not is_straight(candidate.nodes)
    return 2 * rows * loss + (candidate.cost + CURVE_SURCHARGE * is_doubtful) * price_of_a_node(
        rows
    )


def _strict_q_values(context: Context, candidates: list[Candidate], p: Floats) -> Floats:
    """Two sequences share alpha, and each stops at its first failure. The training rows fix both.

    One goes down in size from the shortest description. The other has the larger trees, from the
    closest fit on.
    """
    rows, q = len(context.training or ()), np.ones(len(candidates))
    found = [at for at, candidate in enumerate(candidates) if not candidate.is_base]
    lengths = [_description_length(context, each.training_loss, rows, each) for each in candidates]
    start = candidates[min(found, key=lengths.__getitem__)].size if found else 0
    smaller = sorted((at for at in found if candidates[at].size <= start), key=lengths.__getitem__)
    larger = sorted(set(found) - set(smaller), key=lambda at: (candidates[at].training_loss, at))
    q[smaller] = q_values_in_order(p[smaller], _FIRST_SEQUENCE_SHARE)
    q[larger] = q_values_in_order(p[larger], 1 - _FIRST_SEQUENCE_SHARE)
    return q
