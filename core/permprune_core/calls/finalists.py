"""The best formulas for a table alone: rounded, with errors, and tested against each other."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from permprune_core.calls.ranking import RowLosses, p_of_being_worse, weighted_losses
from permprune_core.discovering.contest import Contest, Entry, are_held
from permprune_core.fitting.descent import exponents, problem_of
from permprune_core.fitting.fit import fits_of
from permprune_core.laws.matching import usual_form
from permprune_core.pruning.engine import compare_losses
from permprune_core.refining.errors import fits_with_errors
from permprune_core.refining.rounding import rounded_and_tidied
from permprune_core.stats.series import Series, in_blocks
from permprune_core.text.literals import columns_looked_up
from permprune_core.trees.arrays import Bools, Floats, Records
from permprune_core.trees.tree import Batch

_CLEARLY = 0.01  # the p-value at which a formula must yield to the straight line
# In nodes: a misfit that rules a formula out, and a score that no single row could make up.
_FAR_WORSE, _OUT_OF_REACH = 2, 6


@dataclass(eq=False)
class Finalist:
    entry: Entry
    nodes: Records  # rounded
    errors: Floats  # of its constants
    uncertainty: dict[str, Any] | None
    excess: float
    series: Series | None
    losses: RowLosses


class Finalists:
    """The front of a contest, from the best score down. `answer` is the one to give."""

    def __init__(self, contest: Contest) -> None:
        self.contest, self.options, entries = contest, contest.context.options, contest.front()
        columns, rows = contest.columns, contest.rows
        positive, laws = contest.context.positive_columns, self.options.laws
        trees = (usual_form(each.tree, columns.vocabulary, positive, laws) for each in entries)
        batch = columns.batch_of(
            [e.tree if e is contest.line else t for e, t in zip(entries, trees, strict=True)]
        )
        is_line = np.array([each is contest.line for each in entries])
        is_held = are_held(batch) & ~is_line[batch.tree]
        batch = rounded_and_tidied(
            contest.goal, batch, is_held, {0: columns.vocabulary}, positive, laws, batch.longest
        )
        looked_up = {c for at in range(len(batch)) for c in columns_looked_up(batch.tree_at(at))}
        self._tested = in_blocks(rows, contest.scorer.series)
        self._left_out = self._tested.as_left_out(looked_up)
        distinct, places = batch.distinct()
        firsts = np.unique(places, return_index=True)[1].tolist()
        self.all = list(self._finalists([entries[at] for at in firsts], distinct))
        [self.line] = (self.all[at] for at in places[is_line].tolist())
        self.answer = self._answer()

    def _finalists(self, entries: list[Entry], rounded: Batch) -> Iterator[Finalist]:
        contest, backend, loss = self.contest, self.contest.context.backend, self.options.loss
        rows, is_alone = contest.rows, rounded.lengths[rounded.tree] == 1
        is_zero = are_held(rounded) & (rounded.nodes["value"] == 0) & ~is_alone
        fits = fits_with_errors(
            backend, rows, loss, rounded, is_zero, exponents(rounded), rounded.longest
        )
        # Leaving a row out supposes the least loss, which rounding has given up.
        fitted = contest.columns.batch_of([each.tree for each in entries])
        is_line = np.array([each is contest.line for each in entries])
        problem = problem_of(fitted, are_held(fitted) & ~is_line[fitted.tree], fitted.longest)
        plain_fits = fits_of(backend, self._left_out, loss, problem)
        for at, (entry, fit, plain) in enumerate(zip(entries, fits, plain_fits, strict=True)):
            fit = replace(fit, is_rounded=True, noise=contest.noise)
            outputs = np.array([plain.left_out_outputs(entry.outputs), entry.outputs])
            evidence = fit.constant_errors(), fit.uncertainty(), fit.excess, fit.series
            losses = RowLosses(*weighted_losses(outputs, rows, loss))
            yield Finalist(entry, rounded.tree_at(at).nodes, *evidence, losses)

    def _answer(self) -> Finalist:
        """Returns the best by the score, unless the rows show that to be worse than the line.

        The score has then misled, so the next must be as good as the line, and not merely escape
        the test.
        """
        most = (1 + self.options.margin) * self.line.losses.left_out.mean() + self._slack
        good = (each for each in self.all if each.losses.left_out.mean() <= most)
        best, safe = self.all[0], next(good, self.line)
        return safe if best is not safe and self._is_clearly_worse(best) else best

    def _is_clearly_worse(self, finalist: Finalist) -> bool:
        """Returns whether the line wins by the ratio of likelihoods, or by flipping signs.

        The ratio allows for no series, as leaving out a column that the rows are sorted by makes
        one.
        """
        scorer, own, line = (
            replace(self.contest.scorer, series=None),
            finalist.entry,
            self.line.entry,
        )
        ours, theirs = (scorer.misfits(scorer.mean_loss(each.outputs), 0) for each in (own, line))
        bartlett = 1 - (own.fitted + line.fitted + 2) / (2 * len(scorer.table))  # for few rows
        limit = _chi_squared_exceeded(_CLEARLY, max(line.fitted - own.fitted, 1))
        if bartlett * (ours - theirs) > limit:
            return True
        return bool(self._p_of_being_worse([self.line.losses, finalist.losses], 0)[1] <= _CLEARLY)

    @property
    def _slack(self) -> float:
        return self.contest.rows.least_loss(self.options.loss)

    def _p_of_being_worse(self, losses: list[RowLosses], best: int) -> Floats:
        is_tested = np.array([each.as_fitted.mean() > self._slack for each in losses])
        is_tested[best] = False
        backend = self.contest.context.backend
        return p_of_being_worse(backend, losses, best, is_tested, self._tested, self.options)

    def are_ruled_out(self) -> Bools:
        """Returns whether each is worse than the answer by a test or, as few rows allow, by far."""
        p = self._p_of_being_worse([each.losses for each in self.all], self.all.index(self.answer))
        best, price = self.answer.entry, self.contest.scorer.price
        gaps = [min(e.entry.misfit - best.misfit, e.entry.score - best.score) for e in self.all]
        return np.asarray((p <= self.options.alpha) | (np.array(gaps) > _FAR_WORSE * price))

    def against_the_line(self) -> tuple[Floats, Floats]:
        """Returns p and q-values that are small for a loss within the margin of the line's."""
        figures, is_other = np.zeros((2, len(self.all))), [e is not self.line for e in self.all]
        if others := [each.losses.left_out for each in self.all if each is not self.line]:
            backend, line = self.contest.context.backend, self.line.losses.left_out
            groups = self._tested.group_codes.astype(np.float64)
            figures[:, is_other] = compare_losses(
                backend, line, np.array(others), self.options, groups
            )
        return figures[0], figures[1]

    @np.errstate(all="ignore")
    def expected_loss(self, chosen: Finalist) -> float:
        """Returns the mean loss of each row under the formula that the other rows would choose."""
        scorer, rows, codes = self.contest.scorer, self.contest.rows, self._left_out.group_codes
        most = chosen.entry.score + _OUT_OF_REACH * scorer.price
        rivals = [each for each in self.all if chosen.entry.score <= each.entry.score <= most]
        # The shares below tell only how a choice by the score of independent rows would change.
        rivals, scores = rivals if chosen is self.all[0] and not scorer.series else [chosen], []
        for each in rivals:
            # Without a group, least squares lose the product of its two kinds of residual.
            own, entry = each.losses, each.entry
            shares = np.bincount(codes, np.sqrt(own.left_out * own.as_fitted)) / own.as_fitted.sum()
            # A share of 1 or more only shows that the formula is far from linear in its constants.
            kept = np.where(shares < 1, 1 - shares, 1) / (1 - np.bincount(codes) / len(codes))
            scores.append(
                scorer.misfits(entry.loss * kept, entry.fitted) + scorer.price * entry.cost
            )
        picks = np.argmin(scores, axis=0)[codes]
        losses = np.array([each.losses.left_out for each in rivals])[picks, np.arange(len(codes))]
        return float(np.mean(losses / rows.unit_weights() if self.contest.noise else losses))


def _chi_squared_exceeded(chance: float, degrees: int) -> float:
    """Returns the value that chi-squared exceeds with that chance, after Wilson and Hilferty."""
    variance = 2 / (9 * degrees)
    return degrees * NormalDist(1 - variance, math.sqrt(variance)).inv_cdf(1 - chance) ** 3
