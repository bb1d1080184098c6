"""Learns from a formula's residuals how the noise grows with the signal, and which rows are wild.

Both are chosen by likelihood. A deviance is twice the negative log-likelihood, less a constant.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from permprune_core.fitting.polishing import Point, directions_of
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.table import Table

Kind = Literal["even", "counts", "proportional"]
GROWTHS: dict[Kind, float] = {"even": 0.0, "counts": 0.5, "proportional": 1.0}

# Prices, in deviance. A wild row costs 2 log(rows) more, as any of the rows might be that one.
_PRICE_OF_GROWTH, _PRICE_OF_A_FLOOR, _PRICE_OF_A_WILD_ROW = 5.0, 3.0, 24.0
_PRICE_OF_DECADES = 30.0
_ROWS_PER_WILD_ROW = 20
_ASTRAY = 3.0  # standard deviations. A neighbour that errs so far in the same way shows a feature
_TAIL, _HEAVY, _BY_CHANCE = 0.15, 0.4, 0.003  # a normal tail of that share has a heaviness of 0.24
_APART = 1.4  # times the largest tame error
_EXACT = 1e-9  # of the targets' size
_HIGH_LEVERAGE, _MOST_LEVERAGE = 0.5, 0.99
_REWEIGHTINGS, _ROWS_FOR_A_FLOOR = 4, 2048
_LIKE_SPREADS = 0.1  # the root mean square of their log ratios
# Gauss and Legendre's rule for the mean over `share` from 0 to 1, with the density `2 * share`.
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_SHARES, _SHARE_WEIGHTS = (_POINTS + 1) / 2, _WEIGHTS * (_POINTS + 1) / 2


@dataclass(frozen=True)
class Noise:
    """A row's standard deviation is in proportion to `hypot(signal, floor) ** growth`."""

    kind: Kind
    floor: float
    signal: Floats  # on each row
    is_wild: Bools

    @classmethod
    def even(cls, rows: int) -> Self:
        return cls("even", 0.0, np.ones(rows), np.zeros(rows, dtype=np.bool_))

    @classmethod
    def like(cls, other: "Noise", signal: Floats) -> Self:
        """Returns the same noise on other rows, of which none is wild."""
        known = np.nan_to_num(signal, posinf=0, neginf=0)
        return cls(other.kind, other.floor, known, np.zeros(len(signal), dtype=np.bool_))

    @property
    def growth(self) -> float:
        return GROWTHS[self.kind]

    @cached_property
    def spreads(self) -> Floats:
        return np.hypot(self.signal, self.floor) ** self.growth

    @property
    def weights(self) -> Floats:
        return np.square(self.spreads.min() / self.spreads)

    def reweighting(self, y: Floats, outputs: Floats) -> Floats:
        """Returns what makes each tame row's weighted squared error its quasi-deviance.

        The weights come from one formula's signal, and hardly charge another that falls far short
        of that. Wedderburn's quasi-likelihood takes the variance all the way from target to output.
        """
        spreads, mean = self.spreads[~self.is_wild], np.zeros(len(y))
        for share, weight in zip(_SHARES, _SHARE_WEIGHTS, strict=True):
            on_the_way = np.hypot(y + share * (outputs - y), self.floor) ** self.growth
            mean += weight * np.square(spreads / on_the_way)
        return mean

    def applied_to(self, table: Table) -> Table:
        """Returns the rows that are not wild, weighted by this noise."""
        if self.growth:
            table = replace(table, weight=self.weights)
        return table.select(~self.is_wild)

    def is_like(self, other: "Noise", spread: float = _LIKE_SPREADS) -> bool:
        """Returns whether a fit under one would hardly differ from a fit under the other."""
        is_same = self.kind == other.kind and np.array_equal(self.is_wild, other.is_wild)
        return is_same and bool(np.log(self.spreads / other.spreads).std() < spread)


@dataclass(frozen=True)
class Explanation:
    """A formula with a noise, and how well the two account for the rows."""

    noise: Noise
    errors: Floats  # studentised, and in units of the spreads
    deviance: float

    @np.errstate(all="ignore")
    def says_little_of(self, y: Floats) -> bool:
        """Returns whether the targets are likelier as random signs with lognormal sizes."""
        logs, signs = np.log(np.abs(y)), 2 * np.log(len(np.unique(np.sign(y))))
        deviance = len(y) * (np.log(logs.var()) + 2 * logs.mean() + signs)
        return bool(deviance + _PRICE_OF_DECADES < self.deviance)

    @np.errstate(all="ignore")
    def follows_the_decades_of(self, y: Floats) -> bool:
        """Returns whether the signal accounts for the targets' sizes, however skewed the rest."""
        left = np.log(y / self.noise.signal).var() / np.log(np.abs(y)).var()
        return bool(self.noise.growth and len(y) * np.log(left) < -_PRICE_OF_DECADES)


@dataclass(frozen=True)
class Pilot:
    """A first fit, which is moved along its derivatives to suit each noise that is tried."""

    table: Table  # with the columns that the formula reads
    point: Point  # without weights
    is_moving: Bools  # by parameter

    @np.errstate(all="ignore")
    def likeliest(self) -> Explanation:
        """Returns the noise that best explains the residuals. If in doubt, that is even."""
        best = even = self._explained_by("even")
        if np.abs(even.errors[~even.noise.is_wild]).max() <= _EXACT * np.abs(self._y).mean():
            return even
        # Few rows overstate a gain, as the parameters, the scale and the floor use some up.
        share = 1 - (self.is_moving.sum() + 2) / len(self.table)
        for growing in (self._explained_by("counts"), self._explained_by("proportional")):
            gain = share * (even.deviance - growing.deviance) / _design_effect(growing)
            if (deviance := even.deviance - gain + _PRICE_OF_GROWTH) < best.deviance:
                best = replace(growing, deviance=deviance)
        return best

    @property
    @np.errstate(all="ignore")
    def may_follow_a_wild_row(self) -> bool:
        """Returns whether one row alone holds the curve in place, as it would had it bent it."""
        _, leverage = self._refitted(Noise.even(len(self.table)))
        return len(self.table) >= _ROWS_PER_WILD_ROW and leverage.max() > _HIGH_LEVERAGE

    @property
    def _y(self) -> Floats:
        return np.asarray(self.table.y)

    @cached_property
    def _resolution(self) -> float:
        """Returns the step between targets that come in steps, as counts do, and otherwise 0."""
        gaps = np.diff(np.sort(self._y))
        return float(gaps[gaps > 0].min()) if gaps.any() and not gaps.all() else 0.0

    def _explained_by(self, kind: Kind) -> Explanation:
        """Takes turns to find the floor and the wild rows, and to refit under them."""
        residuals = studentised = self.point.residuals
        noise = replace(Noise.even(len(residuals)), kind=kind)
        for _ in range(_REWEIGHTINGS):
            before, noise = noise, replace(noise, signal=self._y - residuals)
            noise = replace(noise, floor=self._floor(noise, studentised) if noise.growth else 0.0)
            noise = replace(noise, is_wild=self._wild_rows(noise, studentised))
            residuals, leverage = self._refitted(noise)
            was_refitted = studentised is not self.point.residuals
            studentised = residuals / np.sqrt(1 - leverage)
            if was_refitted and noise.is_like(before):
                break
        # This is the deviance of each row's prediction from the others.
        squares, rows = self._squares(noise, studentised), len(residuals)
        deviance = rows * np.log(squares[~noise.is_wild].mean()) + 2 * np.log(noise.spreads).sum()
        deviance += _price_of_a_wild_row(rows) * noise.is_wild.sum() - np.log1p(-leverage).sum()
        deviance += self.is_moving.sum() * math.log(rows)
        return Explanation(noise, studentised / noise.spreads, np.nan_to_num(deviance, nan=np.inf))

    def _refitted(self, noise: Noise) -> tuple[Floats, Floats]:
        """Returns the residuals and the leverages of the weighted fit."""
        point, scales = self.point, ~noise.is_wild * (noise.spreads.min() / noise.spreads)
        directions = directions_of(point.jacobian * scales, self.is_moving, point.singular)
        moves = directions.best_step(point.residuals * scales) @ np.nan_to_num(point.jacobian)
        leverage = np.fmin(np.square(directions.outputs).sum(axis=0), _MOST_LEVERAGE)
        return point.residuals - moves, leverage

    def _squares(self, noise: Noise, residuals: Floats) -> Floats:
        """Returns the squared errors, none of which is less than rounding would give."""
        spreads = noise.spreads
        rounding = _EXACT * np.median(np.abs(noise.signal) / spreads)
        squares = np.fmax(np.square(residuals), self._resolution**2 / 12) / np.square(spreads)
        return squares + rounding**2

    def _floor(self, noise: Noise, residuals: Floats) -> float:
        """Returns the size of signal below which the noise stops shrinking."""
        rows = slice(None, None, -(-len(residuals) // _ROWS_FOR_A_FLOOR))
        sample, sizes = Noise.like(noise, noise.signal[rows]), np.abs(noise.signal)
        least = max(self._resolution, sizes[sizes > 0].min(initial=1e300) / 2, 1e-100 * sizes.max())

        def deviance(floor: float) -> float:
            tried = replace(sample, floor=floor)
            own = _deviances_by_wild_rows(np.sort(self._squares(tried, residuals[rows]))).min()
            return float(
                own + 2 * np.log(tried.spreads).sum() + _PRICE_OF_A_FLOOR * (floor > least)
            )

        floors = np.unique(np.fmax(np.quantile(sizes[rows], np.linspace(0, 0.9, 10)), least))
        floors = np.append(least, floors)
        at = int(np.argmin([deviance(each) for each in floors]))
        between = np.geomspace(floors[max(at - 1, 0)], floors[min(at + 1, len(floors) - 1)], 7)
        return float(min([floors[at], *between], key=deviance))

    def _wild_rows(self, noise: Noise, residuals: Floats) -> Bools:
        """Returns the rows that are worth setting aside, unless a neighbour bears them out."""
        squares = self._squares(noise, residuals)
        ordered = np.sort(squares)
        tame = ordered[: _end_of_the_tail(ordered, int(_deviances_by_wild_rows(ordered).argmin()))]
        is_wild = squares > tame[-1]
        if is_wild.any():
            sides = np.sign(residuals) * (squares > _ASTRAY**2 * tame.mean())
            for order in self.table.X.argsort(axis=0, kind="stable").T:
                is_pair = sides[order[1:]] * sides[order[:-1]] > 0
                is_wild[order[1:][is_pair]] = is_wild[order[:-1][is_pair]] = False
        return is_wild


def _price_of_a_wild_row(rows: int) -> float:
    return _PRICE_OF_A_WILD_ROW + 2 * math.log(rows)


def _deviances_by_wild_rows(ordered: Floats) -> Floats:
    """Returns the deviance of sorted squared errors without the largest 0, 1, 2 and so on."""
    rows = len(ordered)
    wild = np.arange(rows // _ROWS_PER_WILD_ROW + 1)
    variances = ordered.cumsum()[rows - 1 - wild] / (rows - wild)
    return np.asarray(rows * np.log(variances) + wild * _price_of_a_wild_row(rows))


def _end_of_the_tail(ordered: Floats, wild: int) -> int:
    """Returns how many sorted squares are tame, where normal noise would make so many wild.

    The residuals of a wrong form have a heavy tail. So a wild row must stand apart from the others,
    and beyond where their tail would reach, if that is Pareto's with the index that Hill estimates.
    """
    first, least = int((1 - _TAIL) * len(ordered)), len(ordered) - wild
    excesses = np.log(ordered[first:] / ordered[first - 1]) / 2
    counts = np.arange(1, len(excesses))
    heaviness = excesses.cumsum()[:-1] / counts
    reach = np.where(heaviness > _HEAVY, heaviness * np.log(counts / _BY_CHANCE), 0)
    is_apart = (excesses[1:] > reach) & (np.diff(excesses) > math.log(_APART))
    return int(min((first + counts)[is_apart & (first + counts >= least)], default=len(ordered)))


def _design_effect(found: Explanation) -> float:
    """Returns how many rows say as much about the noise as one independent row would.

    The residuals of a wrong form run smoothly along the signal, and so say next to nothing.
    """
    errors, signal = (each[~found.noise.is_wild] for each in (found.errors, found.noise.signal))
    steps = min(np.square(np.diff(own)).sum() for own in (errors, errors[signal.argsort()]))
    shared = np.clip(1 - steps / (2 * errors @ errors), 0, 0.999) ** 2
    return float((1 + shared) / (1 - shared))
