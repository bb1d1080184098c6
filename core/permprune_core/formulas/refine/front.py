"""Tests one tree's candidates against the submitted tree, and picks among them."""

import math
from dataclasses import dataclass

import numpy as np

from permprune_core.arrays import Floats, Records
from permprune_core.formulas.refine.goals import least_loss
from permprune_core.formulas.refine.task import Task
from permprune_core.stats.corrections import q_values, q_values_in_order

_NEAR_THE_BEST = 1.1
_FIRST_SEQUENCE_SHARE = 0.8  # of alpha, under `strict`
# The largest p-value of a suggestion. Training rows are a second witness, and allow a larger one.
_SUGGESTION_P, _SUGGESTION_P_IF_TRAINED = 0.15, 0.6


@dataclass(eq=False)
class Entry:
    nodes: Records
    is_base: bool  # the pruned and rewritten tree, which needs no further evidence
    loss: float  # on the validation rows
    fair_loss: float  # with each row left out of the fit, if the fit saw those rows
    training_loss: float
    p: float
    q: float = 1.0
    accepted: bool = False

    @property
    def size(self) -> int:
        return len(self.nodes)


@dataclass(frozen=True)
class Front:
    entries: list[Entry]
    chosen: Entry
    suggested: Entry


def front_of(task: Task, entries: list[Entry], loss_before: float) -> Front:
    p = np.array([entry.p for entry in entries])
    if task.settings.strict:
        q = _strict_q_values(task, entries, p)
    else:
        q = q_values(p, np.zeros(len(p), dtype=np.int64), np.array([len(p)]), task.options)
    for entry, own in zip(entries, q.tolist(), strict=True):
        entry.q = own if entry.p else 0.0
        entry.accepted = entry.q <= task.options.alpha

    by_size: dict[int, Entry] = {}
    for entry in sorted(entries, key=lambda e: (e.size, not _is_proven(e), e.is_base, e.fair_loss)):
        by_size.setdefault(entry.size, entry)
    entries = list(by_size.values())
    accepted, suggested = _accepted(task, entries), _suggested(task, entries, loss_before)
    front: list[Entry] = []
    for entry in entries:
        if entry in (accepted, suggested) or all(entry.loss < each.loss for each in front):
            front.append(entry)

    choose = task.settings.choose
    if isinstance(choose, int):
        small = [entry for entry in front if entry.size <= choose] or front[:1]
        return Front(front, min(small, key=lambda entry: entry.loss), suggested)
    return Front(front, suggested if choose == "suggested" else accepted, suggested)


def _is_proven(entry: Entry) -> bool:
    return entry.accepted or entry.is_base


def _accepted(task: Task, entries: list[Entry]) -> Entry:
    """The smallest whose loss is near the best."""
    assert task.validation.y is not None
    proven = list(filter(_is_proven, entries))
    best = min(entry.fair_loss for entry in proven)
    enough = _NEAR_THE_BEST * best + least_loss(task.validation.y, task.options.loss)
    return next(entry for entry in proven if entry.fair_loss <= enough)


def _suggested(task: Task, entries: list[Entry], loss_before: float) -> Entry:
    """The shortest description of all labelled rows, unless the test leans against it."""
    trained, validated = len(task.training or ()), len(task.validation)

    def length(entry: Entry) -> float:
        total = validated * entry.fair_loss + (trained * entry.training_loss if trained else 0)
        return _description_length(
            task, total / (trained + validated), trained + validated, entry.size
        )

    def is_credible(entry: Entry) -> bool:
        if trained:
            return (
                entry.p <= _SUGGESTION_P_IF_TRAINED
                or entry.loss <= (1 + task.options.margin) * loss_before
            )
        return entry.p <= _SUGGESTION_P

    return min((each for each in entries if _is_proven(each) or is_credible(each)), key=length)


def _description_length(task: Task, loss: float, rows: int, size: int) -> float:
    """Twice the negative log-likelihood, but for a constant, and `log(rows)` for each node."""
    assert task.labelled.y is not None
    metric = task.options.loss
    if metric == "zero-one":
        rate = min(max(loss, 0.5 / (rows + 1)), 0.5)
        loss = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
    elif metric != "log":
        loss = math.log(loss + least_loss(task.labelled.y, metric)) / (
            2 if metric == "squared" else 1
        )
    return 2 * rows * loss + size * math.log(rows)


def _strict_q_values(task: Task, entries: list[Entry], p: Floats) -> Floats:
    """Two sequences share alpha, and each stops at its first failure. The training rows fix both.

    One goes down in size from the shortest description. The other has the larger trees, from the
    closest fit on.
    """
    rows, q = len(task.training or ()), np.ones(len(entries))
    found = [at for at, entry in enumerate(entries) if not entry.is_base]
    lengths = [_description_length(task, each.training_loss, rows, each.size) for each in entries]
    start = entries[min(found, key=lengths.__getitem__)].size if found else 0
    smaller = sorted((at for at in found if entries[at].size <= start), key=lengths.__getitem__)
    larger = sorted(set(found) - set(smaller), key=lambda at: (entries[at].training_loss, at))
    q[smaller] = q_values_in_order(p[smaller], _FIRST_SEQUENCE_SHARE)
    q[larger] = q_values_in_order(p[larger], 1 - _FIRST_SEQUENCE_SHARE)
    return q
