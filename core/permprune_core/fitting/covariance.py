"""How sure one fit is: its parameters' covariance, its outputs without each row, and its bands."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from permprune_core.backend.steps import Backend, Problem
from permprune_core.fitting.linearised import (
    grams_by_group,
    noise_variance,
    output_shifts,
    plain_targets,
    steps_without_each_group,
)
from permprune_core.fitting.polishing import SINGULAR, Directions, Lineariser
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.losses import CLASS_LOSSES, Metric
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.table import Table

_WHOLE_LEVERAGE = 1 - 1e-7


@dataclass(frozen=True)
class Covariance:
    problem: Problem
    table: Table
    loss: Metric
    residuals: Floats  # weighted
    directions: Directions

    @classmethod
    def of(
        cls,
        backend: Backend,
        table: Table,
        loss: Metric,
        problem: Problem,
        is_held: Bools | bool = False,
        singular: float = SINGULAR,
    ) -> Self:
        """`problem` has one tree, with its fitted values. `is_held` goes by parameter."""
        table = table.weighted_by_sigma("squared" if loss == "absolute" else loss)
        linearise = Lineariser.of(backend, plain_targets(backend, table, loss), problem, singular)
        point = linearise.at(problem.constants(int(problem.counts[0]))[0])
        return cls(problem, table, loss, point.residuals, point.directions(np.logical_not(is_held)))

    @property
    def rank(self) -> int:
        """How many parameters the rows determine."""
        return len(self.directions.strengths)

    @cached_property
    @np.errstate(all="ignore")
    def factor(self) -> Floats:
        """Times its own transpose, it is the covariance. It is NaN if the noise is unknown.

        With groups, the variance in each direction is at least the jackknife's.
        """
        table, unit = self.table, np.eye(self.rank)
        variances, axes = (
            np.full(self.rank, noise_variance(self.residuals, self.rank, table, self.loss)),
            unit,
        )
        if table.is_grouped:
            steps = steps_without_each_group(unit, self.directions.outputs, self.residuals, table)
            by_groups, axes = np.linalg.eigh(np.nan_to_num(steps.T @ steps) * (1 - 1 / len(steps)))
            variances = np.maximum(variances, by_groups if len(steps) > 1 else np.nan)
        return np.asarray(self.directions.parameters @ axes * np.sqrt(variances))

    @np.errstate(all="ignore")
    def left_out(self, outputs: Floats) -> Floats:
        """Each row's output, to first order, had the fit not seen its group.

        Where only that group determines a parameter, the formula knows no more than a constant.
        """
        table, slopes = self.table, self.directions.outputs
        own = (np.eye(self.rank), slopes, self.residuals, table, self.loss, _WHOLE_LEVERAGE)
        shifts, leverage = output_shifts(*own), np.square(slopes).sum(axis=0)
        if table.is_grouped and self.rank:
            leverage = np.linalg.eigvalsh(grams_by_group(slopes, table))[table.group_codes, -1]
        moved = outputs * np.exp(shifts) if self.loss == "relative" else outputs + shifts
        constant = 0.0 if self.loss in CLASS_LOSSES else np.mean(np.asarray(table.y))
        return np.where(leverage < _WHOLE_LEVERAGE, moved, constant)

    @np.errstate(all="ignore")
    def for_bands(self) -> dict[str, Any] | None:
        """The fields of a result's `uncertainty`, if the rows can give them."""
        table, spare = self.table, len(self.table) - self.rank
        if self.loss in CLASS_LOSSES:
            noise = 0.0
        elif table.sigma is not None:
            noise = np.sqrt(np.square(table.noise(self.loss)).mean())
        else:
            noise = np.sqrt(
                (np.square(self.residuals) / table.unit_weights()).sum() / max(spare, 0)
            )
        if not (np.isfinite(noise) and np.isfinite(self.factor).all()):
            return None
        degrees = None if table.sigma is not None or self.loss in CLASS_LOSSES else spare
        places = self.problem.places[self.problem.batch.nodes["op"] == CONSTANT]
        return {
            "scale": {"relative": "log", "log": "logit", "zero-one": "logit"}.get(
                self.loss, "linear"
            ),
            "factor": np.vstack([self.factor, np.zeros(self.rank)])[places].tolist(),
            "noise": float(noise),
            "degrees_of_freedom": max(1, min(spare, table.group_count - 1))
            if table.is_grouped
            else degrees,
        }
