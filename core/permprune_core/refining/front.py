"""Tests one tree's candidates against the submitted tree, and picks among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from permprune_core.fitting.goals import price_of_a_node
from permprune_core.refining.poles import Pole
from permprune_core.refining.settings import Fit
from permprune_core.refining.task import Task
from permprune_core.searching.score import is_straight, misfits
from permprune_core.searching.tuning import CURVE_SURCHARGE
from permprune_core.stats.corrections import q_values, q_values_in_order
from permprune_core.trees.arrays import Floats, Records
from permprune_core.trees.losses import SQUARED_LOSSES, least_loss

# The guard, or a table whose rows alone show a formula to be past the margin.
# Or that it is past the margin once it and the submitted tree are scaled.
Obstacle = Literal["guard", "training", "validation", "scaling"]
_Length = Callable[..., float]  # of an entry's description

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
class Entry:
    nodes: Records
    fit: Fit  # what its constants were fitted to
    loss: float  # on the validation rows
    fair_loss: float  # on the rows of the test, each left out of the fit if the fit saw it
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


@dataclass(frozen=True)
class Front:
    entries: list[Entry]
    chosen: Entry
    suggested: Entry
    submitted_pole: Pole | None
    loss_once_scaled: float  # the submitted tree's, if it is good only then; otherwise infinite


def front_of(
    task: Task, entries: list[Entry], loss_before: float, loss_once_scaled: float, pole: Pole | None
) -> Front:
    """`loss_before` is the submitted tree's fair loss, and `pole` is its own."""
    for entry, q in zip(entries, _q_values(task, entries).tolist(), strict=True):
        entry.q, entry.accepted = q, q <= task.options.alpha

    _mark_the_fitted(task, entries)
    length = partial(_length, task, min(entries, key=_fair_loss).design_effect)

    # A base has unrounded constants, but nothing can better one that is exact.
    is_exact = entries[0].fair_loss <= least_loss(np.asarray(task.tested.y), task.options.loss)
    is_exact &= not task.settings.is_from_table

    def merit(entry: Entry) -> tuple[int, bool, bool, bool, bool, float]:
        is_second = entry.is_base != is_exact
        flaws = (not _is_proven(entry), bool(entry.stopped_by), bool(entry.pole), is_second)
        return entry.size, *flaws, length(entry)

    by_size: dict[int, Entry] = {}
    for entry in (entries := sorted(entries, key=merit)):
        by_size.setdefault(entry.size, entry)
    # On few rows, a formula that cannot be proved must not be hidden by a poor one of its size.
    entries = [e for e in entries if e is by_size[e.size] or (e.p and _is_a_free_fit(task, e))]
    accepted = _accepted(task, list(by_size.values()), min(loss_before, loss_once_scaled), length)
    suggested = _suggested(task, entries, loss_before, length)
    front: list[Entry] = []
    for entry in entries:
        is_best = entry is by_size[entry.size] and all(entry.loss < each.loss for each in front)
        if entry in (accepted, suggested) or is_best:
            front.append(entry)

    chosen = suggested if task.settings.choose == "suggested" else accepted
    if isinstance(most := task.settings.choose, int):
        small = [entry for entry in front if entry.size <= most + task.scaling_nodes] or front[:1]
        chosen = min(_rather_without_poles(task, small), key=_fair_loss)
    front.sort(key=lambda entry: (entry.size, entry is not chosen))
    return Front(front, chosen, suggested, pole, loss_once_scaled)


def _fair_loss(entry: Entry) -> float:
    return entry.fair_loss


def _mark_the_fitted(task: Task, entries: list[Entry]) -> None:
    def form(entry: Entry) -> bytes:
        return np.sort(entry.nodes["op"].astype(np.int64) << 32 | entry.nodes["column"]).tobytes()

    fits = {form(each): each.training_loss for each in entries if each.fit == "data"}
    for entry in entries:
        is_as_good = entry.training_loss <= _AS_IF_FITTED * fits.get(form(entry), -math.inf)
        is_the_line = task.settings.is_from_table and entry.p == 0
        entry.is_fitted = entry.fit == "data" or is_as_good or is_the_line


def _is_a_free_fit(task: Task, entry: Entry) -> bool:
    """If few rows are all there is, the description length alone ranks what was fitted."""
    is_all = task.is_one_table or not task.is_testable
    return entry.fit == "data" and task.has_few_rows and is_all


def _q_values(task: Task, entries: list[Entry]) -> Floats:
    p = np.array([1.0 if entry.stopped_by else entry.p for entry in entries])
    if task.settings.strict:
        return np.where(p == 0, 0.0, _strict_q_values(task, entries, p))
    # What one table has ruled out is no member of the family.
    q, family = p.copy(), np.array([entry.stopped_by in (None, "guard") for entry in entries])
    q[family] = q_values(
        p[family], np.zeros(family.sum(), np.int64), family.sum()[None], task.options
    )
    # Pruning has already corrected the edits that made the base for their number.
    return np.where([entry.is_base for entry in entries], p, q)


def _is_proven(entry: Entry) -> bool:
    return entry.accepted or entry.is_base


def _rather_without_poles(task: Task, entries: list[Entry]) -> list[Entry]:
    """Those that have no pole and fit nearly as well as any or, if there are none, all of them."""
    enough = _within(task, _WORTH_OF_NO_POLE, entries)
    without = [entry for entry in entries if not entry.pole]
    return without if any(entry.fair_loss <= enough for entry in without) else entries


def _within(task: Task, factor: float, entries: list[Entry]) -> float:
    """That factor times the least of their losses, but for rounding."""
    assert task.tested.y is not None
    best = min(entry.fair_loss for entry in entries)
    return factor * best + least_loss(task.tested.y, task.options.loss)


def _accepted(task: Task, entries: list[Entry], loss_before: float, length: _Length) -> Entry:
    """The smallest whose loss is near that of the one with the shortest description."""
    proven = _rather_without_poles(task, list(filter(_is_proven, entries)))
    has_floor = math.isfinite(loss_before) and not task.settings.is_from_table
    floor = min(_AMPLE_GAIN * loss_before, _within(task, _FAR_BEHIND, proven)) if has_floor else 0.0
    enough = _within(task, _NEAR_THE_BEST, [min(proven, key=partial(length, floor=floor))])
    return next(entry for entry in proven if entry.fair_loss <= enough)


def _suggested(task: Task, entries: list[Entry], loss_before: float, length: _Length) -> Entry:
    """The shortest description of all labelled rows, unless the test leans against it."""
    trained = task.training is not None

    def is_credible(entry: Entry) -> bool:
        if _is_a_free_fit(task, entry) or not math.isfinite(loss_before):
            return True
        if task.settings.is_from_table:  # there is no model of the user's to stay close to
            return entry.stopped_by != "guard"
        if entry.stopped_by or not trained:
            return not entry.stopped_by and entry.p <= _SUGGESTION_P
        is_within = entry.fair_loss <= (1 + task.options.margin) * loss_before
        return is_within or entry.p <= _SUGGESTION_P_IF_TRAINED

    credible = [entry for entry in entries if _is_proven(entry) or is_credible(entry)]
    return min(_rather_without_poles(task, credible), key=length)


def _length(task: Task, design_effect: float, entry: Entry, floor: float = 0.0) -> float:
    """Of the description of all labelled rows, each once."""
    trained, validated = len(task.training or ()), len(task.unseen)
    loss = entry.fair_loss
    if trained:
        on_validation = validated * entry.loss if validated else 0
        loss = (on_validation + trained * entry.training_loss) / (trained + validated)
    return _description_length(task, loss + floor, (trained + validated) / design_effect, entry)


def _description_length(task: Task, loss: float, rows: float, entry: Entry) -> float:
    """The search's score, as twice the negative log-likelihood and a price for each node."""
    assert task.labelled.y is not None
    metric = task.options.loss
    if metric == "zero-one":
        rate = min(max(loss, 0.5 / (rows + 1)), 0.5)
        loss = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
    elif metric != "log":
        slack = least_loss(task.labelled.y, metric)
        loss = float(misfits(loss + slack, task.constant_loss + slack, entry.fitted, rows))
        loss /= 2 if metric in SQUARED_LOSSES else 1
    is_doubtful = task.has_few_rows and not is_straight(entry.nodes)
    return 2 * rows * loss + (entry.cost + CURVE_SURCHARGE * is_doubtful) * price_of_a_node(rows)


def _strict_q_values(task: Task, entries: list[Entry], p: Floats) -> Floats:
    """Two sequences share alpha, and each stops at its first failure. The training rows fix both.

    One goes down in size from the shortest description. The other has the larger trees, from the
    closest fit on.
    """
    rows, q = len(task.training or ()), np.ones(len(entries))
    found = [at for at, entry in enumerate(entries) if not entry.is_base]
    lengths = [_description_length(task, each.training_loss, rows, each) for each in entries]
    start = entries[min(found, key=lengths.__getitem__)].size if found else 0
    smaller = sorted((at for at in found if entries[at].size <= start), key=lengths.__getitem__)
    larger = sorted(set(found) - set(smaller), key=lambda at: (entries[at].training_loss, at))
    q[smaller] = q_values_in_order(p[smaller], _FIRST_SEQUENCE_SHARE)
    q[larger] = q_values_in_order(p[larger], 1 - _FIRST_SEQUENCE_SHARE)
    return q
