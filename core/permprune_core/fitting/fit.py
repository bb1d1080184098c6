"""A fitted formula, from which standard errors, bands and left-out outputs all come."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from permprune_core.backend.steps import LEADING_VECTORS, Backend, Problem, Targets
from permprune_core.fitting.goals import load_targets
from permprune_core.fitting.noise import Noise
from permprune_core.fitting.polishing import SINGULAR, Directions, directions_of
from permprune_core.stats.series import Series, series_of
from permprune_core.trees.arrays import Bools, Floats, Ints, costed_tiles
from permprune_core.trees.losses import (
    CLASS_LOSSES,
    LOSSES,
    Metric,
    fitting_loss,
    loss_between,
)
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table
from permprune_core.trees.tree import are_constants

_LEAST_CLASS_VARIANCE = 1e-12
_ROUNDING = (
    1e8  # times the least loss. A fit that stops there leaves smooth residuals, but no noise
)
_MOST_LEVERAGE, _WHOLE_LEVERAGE = 0.99, 1 - 1e-7
# Chi-squared is too high if it is both so many times what is due, and so many deviations above it.
_NOTABLE_EXCESS, _DEVIATIONS = 1.2, 3.5
_NORMAL_POINTS, _NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_NORMAL_WEIGHTS /= _NORMAL_WEIGHTS.sum()


@dataclass(frozen=True)
class Fit:
    """One formula, linearised at its values on the rows that it was fitted to."""

    table: Table
    loss: Metric
    places: Ints  # of each of the tree's constants among the parameters, or -1 if it is held
    residuals: Floats  # weighted
    outputs: Floats | None  # only for counts and proportions, whose noise they set
    directions: Directions
    is_rounded: bool  # if so, the distance from the best values is part of the uncertainty
    noise: Noise | None = None  # if the weights were learnt
    may_be_a_series: bool = True

    @property
    def rank(self) -> int:
        """Returns how many parameters the rows determine."""
        return len(self.directions.strengths)

    @cached_property
    @np.errstate(all="ignore")
    def excess(self) -> float:
        """Returns how many times the known noise the scatter is, or 1 if chance explains it."""
        table, loss, spare = self.table, _smooth_loss(self.loss), len(self.table) - self.rank
        variance = table.noise_variance(loss)
        if variance is None or (table.is_binary and table.sigma is None):
            return 1.0
        pearson = least = float(self._scatter @ self._scatter / variance)
        if self.outputs is not None and (deviance := LOSSES[loss].deviance):
            # One count in a bin where hardly any is expected makes Pearson's sum huge.
            losses = loss_between(self.outputs, np.asarray(table.y), loss) * table.unit_weights()
            least = min(pearson, deviance(losses.sum(), variance))
        return float(np.sqrt(pearson / spare)) if is_excessive(least, spare) else 1.0

    @cached_property
    @np.errstate(all="ignore")
    def series(self) -> Series | None:
        """Returns how neighbouring rows err alike, if they do and have no groups."""
        table, scatter = self.table, self._best_residuals
        if not self.may_be_a_series or table.groups is not None or self.loss in CLASS_LOSSES:
            return None
        y = np.asarray(table.y)
        if not np.square(scatter).mean() > _ROUNDING * table.least_loss(_smooth_loss(self.loss)):
            return None
        # To sort rows by their target sorts their noise too, unless the signal is in that order.
        signal = LOSSES[self.loss].on_link(y) - self.residuals / np.sqrt(table.unit_weights())
        if _is_sorted(y) and not _is_sorted(signal):
            return None
        return series_of(scatter, self.directions.outputs)

    @cached_property
    @np.errstate(all="ignore")
    def factor(self) -> Floats:
        """Returns the matrix that gives the covariance when multiplied by its own transpose.

        With groups, the variance in each direction is at least the jackknife's, and in a series at
        least what that gives.
        """
        variances, axes = np.full(self.rank, self._noise_variance()), np.eye(self.rank)
        if self.table.is_grouped:
            steps = self._steps_without_each_group(self._scatter, _MOST_LEVERAGE)
            by_groups, axes = np.linalg.eigh(np.nan_to_num(steps.T @ steps) * (1 - 1 / len(steps)))
            variances = np.maximum(variances, by_groups if len(steps) > 1 else np.nan)
        elif self.series:
            by_series, axes = np.linalg.eigh(self.series.covariance_along(self.directions.outputs))
            variances = np.maximum(variances, by_series)
        factor = self.directions.parameters @ axes * np.sqrt(variances)
        if self.is_rounded and not _is_median(self.loss):  # least squares is not a median's best
            return np.column_stack([factor, self.directions.best_step(self.residuals)])
        return np.asarray(factor)

    @np.errstate(all="ignore")
    def standard_errors(self) -> Floats:
        """Returns each parameter's, which is NaN if the rows cannot show it."""
        return np.where(self.directions.is_open, np.nan, np.linalg.norm(self.factor, axis=1))

    def constant_errors(self) -> Floats:
        """Returns the standard error of each of the tree's constants, or NaN if it is held."""
        return np.append(self.standard_errors(), np.nan)[self.places]

    @np.errstate(all="ignore")
    def uncertainty(self) -> dict[str, Any] | None:
        """Returns what a band needs, as a result's field of this name has it, if the rows can."""
        table, spare = self.table, len(self.table) - self.rank
        link, variance = LOSSES[self.loss].link, table.noise_variance(_smooth_loss(self.loss))
        degrees = spare if variance is None or self.excess > 1 else None
        growth = {}
        if self.noise and self.noise.growth:
            precision = np.mean(self.noise.spreads[~self.noise.is_wild] ** -2)
            noise = np.sqrt(self._noise_variance() * precision)
            growth = {"growth": self.noise.growth, "floor": self.noise.floor}
        elif variance is None and self.series:  # a fit takes up the slowest part of its noise
            noise = np.sqrt(self.series.covariances[0] * np.mean(1 / table.unit_weights()))
        elif variance is None:
            noise = np.sqrt(
                (np.square(self.residuals) / table.unit_weights()).sum() / max(spare, 0)
            )
        elif table.sigma is not None:
            noise = self.excess * np.sqrt(np.square(table.noise(self.loss)).mean())
        else:  # the band of a proportion is that of its probability
            noise = 0.0 if link == "logit" else self.excess * np.sqrt(variance)
        if table.is_grouped:
            degrees = max(1, min(spare, table.group_count - 1))
        if not (np.isfinite(noise) and np.isfinite(self.factor).all()):
            return None
        by_constant = np.vstack([self.factor, np.zeros(self.factor.shape[1])])[self.places]
        return {
            "scale": link,
            "factor": by_constant.tolist(),
            "noise": float(noise),
            "degrees_of_freedom": degrees,
            **growth,
        }

    @np.errstate(all="ignore")
    def left_out_shifts(self, most_leverage: float = _MOST_LEVERAGE) -> Floats:
        """Returns how far each output would move on the link's scale, without its row's group."""
        table = self.table
        if table.is_grouped:
            steps = self._steps_without_each_group(self.residuals, most_leverage)
            moves = (steps[table.group_codes].T * self.directions.outputs).sum(axis=0)
        else:
            leverage = np.fmin(self._leverage, most_leverage)
            moves = -self.residuals * leverage / (1 - leverage)
        root_weights = np.sqrt(table.unit_weights())
        shifts = moves / root_weights
        if self.loss in CLASS_LOSSES:
            shifts /= np.sqrt(self._class_variances)
        return np.nan_to_num(shifts)

    @np.errstate(all="ignore")
    def left_out_outputs(self, outputs: Floats) -> Floats:
        """Returns each row's output, to first order, had the fit not seen its group.

        Where only that group determines a parameter, the formula knows no more than a constant.
        """
        table, leverage = self.table, self._leverage
        if table.is_grouped and self.rank:
            leverage = np.linalg.eigvalsh(self._grams_by_group)[table.group_codes, -1]
        moved = LOSSES[self.loss].shifted(outputs, self.left_out_shifts(_WHOLE_LEVERAGE))
        constant = 0.0 if self.loss in CLASS_LOSSES else np.mean(np.asarray(table.y))
        return np.where(leverage < _WHOLE_LEVERAGE, moved, constant)

    @np.errstate(all="ignore")
    def expected_logit_shifts(self) -> Floats:
        """Returns shifts that give each left-out row its mean log loss over all likely constants.

        Where the classes are nearly separable, the best constants give every row a loss near 0,
        left out or not. But the rows then hardly fix them, and many that are as likely do worse.
        """
        signs, weights = 2 * np.asarray(self.table.y) - 1, self.table.unit_weights()
        logits, leverage = np.asarray(self.outputs), np.fmin(self._leverage, _MOST_LEVERAGE)
        spreads = np.sqrt(np.fmax(leverage / (1 - leverage) / self._class_variances / weights, 0))
        margins = signs * (logits + self.left_out_shifts())
        losses = _NORMAL_WEIGHTS @ np.logaddexp(0, np.outer(_NORMAL_POINTS, spreads) - margins)
        with_that_loss = -signs * (losses + np.log(-np.expm1(-np.fmax(losses, 1e-300))))
        return np.nan_to_num(with_that_loss - logits)

    @property
    def _scatter(self) -> Floats:
        """Returns the residuals, without what rounding added, so that it is not taken for noise."""
        return self._best_residuals if self.is_rounded else self.residuals

    @cached_property
    def _best_residuals(self) -> Floats:
        outputs = self.directions.outputs
        return self.residuals - outputs @ self.residuals @ outputs

    @property
    def _class_variances(self) -> Floats:
        return np.fmax(0.5 / (1 + np.cosh(np.asarray(self.outputs))), _LEAST_CLASS_VARIANCE)

    @cached_property
    def _leverage(self) -> Floats:
        return np.square(self.directions.outputs).sum(axis=0)

    @cached_property
    def _grams_by_group(self) -> Floats:
        members, offsets = self.table.members
        slopes = self.directions.outputs[:, members]
        grams = np.empty((self.table.group_count, self.rank, self.rank))
        for at, own in enumerate(slopes):
            grams[:, at] = np.add.reduceat(own * slopes, offsets[:-1], axis=1).T
        return grams

    def _steps_without_each_group(self, residuals: Floats, most_leverage: float) -> Floats:
        """Returns how far the fit would move in each direction, without each group."""
        members, offsets = self.table.members
        products = self.directions.outputs[:, members] * residuals[members]
        pulls = np.add.reduceat(products, offsets[:-1], axis=1)
        rest = np.eye(self.rank) - most_leverage * self._grams_by_group
        return -np.asarray(np.linalg.solve(rest, pulls.T[:, :, None])[:, :, 0], dtype=np.float64)

    def _noise_variance(self) -> float:
        """Returns the variance of a weighted residual, or NaN if the rows are too few for that."""
        rows, spare = len(self.table), len(self.table) - self.rank
        if spare <= 0 and self.table.sigma is None and self.table.is_binary:
            return np.nan
        if (known := self.table.noise_variance(_smooth_loss(self.loss))) is not None:
            # A median varies pi / 2 times as much as a mean.
            return known * self.excess**2 * (np.pi / 2 if _is_median(self.loss) else 1)
        if spare <= 0:
            return np.nan
        if _is_median(self.loss):  # 1 / (2 * density)^2, from the residuals around the median
            reach = min(0.45, rows ** (-1 / 3))
            low, high = np.quantile(self._scatter, [0.5 - reach, 0.5 + reach])
            return float(np.square((high - low) / (4 * reach)) * rows / spare)
        return float(self._scatter @ self._scatter / spare)


def fits_of(
    backend: Backend,
    table: Table,
    loss: Metric,
    problem: Problem,
    is_rounded: bool = False,
    is_at_a_bound: Bools | bool = False,
    singular: float = SINGULAR,
) -> Iterator[Fit]:
    """Yields the `Fit` of each tree at its own values. `is_at_a_bound` goes by parameter."""
    table = table.weighted_by_sigma(_smooth_loss(loss))
    targets, steps = smooth_targets(backend, table, loss), backend.fitting
    for tile in costed_tiles(problem.batch.lengths, backend.vectors_per_tile(3 * len(table))):
        part = problem.take(np.r_[tile])
        batch = part.batch.with_ids(np.zeros_like(part.batch.ids))
        prepared = steps.prepare(targets, Problem(batch, part.is_free, part.ties))
        constants = part.constants(int(part.counts.max()) + 1)  # no array on a device is empty
        vectors = steps.vectors(targets.rows, prepared, constants)
        outputs = backend.predict(targets.rows, batch) if LOSSES[targets.loss].is_counted else None
        for at, own in enumerate(np.split(vectors, part.first_vectors[1:-1])):
            nodes = slice(*batch.offsets[at : at + 2])
            places = part.places[nodes][are_constants(batch.nodes[nodes])]
            is_moving = np.logical_not(is_at_a_bound)
            directions = directions_of(own[LEADING_VECTORS:], is_moving, singular)
            own_outputs = None if outputs is None else outputs[at]
            yield Fit(table, loss, places, own[1], own_outputs, directions, is_rounded)
            checkpoint()


def is_excessive(chi_squared: Any, degrees: Any) -> Any:
    """Returns whether each is notably above its degrees of freedom, and not just by chance."""
    by_chance = degrees + _DEVIATIONS * np.sqrt(2 * np.maximum(degrees, 0))
    limit = np.maximum(_NOTABLE_EXCESS * degrees, by_chance)
    return (chi_squared > limit) & (degrees > 0) & np.isfinite(chi_squared)


def smooth_targets(backend: Backend, table: Table, loss: Metric) -> Targets:
    """Loads the targets with weights of about 1, under a loss that has no kink."""
    assert table.y is not None
    weights, floors = table.unit_weights()[None], np.array([_LEAST_CLASS_VARIANCE])
    return load_targets(backend, table.X, _smooth_loss(loss), table.y[None], weights, floors)


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_median(loss: Metric) -> bool:
    return LOSSES[loss].power == 1


def _smooth_loss(loss: Metric) -> Metric:
    return "squared" if _is_median(loss) else fitting_loss(loss)
