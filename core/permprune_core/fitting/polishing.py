"""Takes one fit to full precision, within its bounds. The host steers, by singular values."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from permprune_core.backend.steps import LEADING_VECTORS, Backend, Problem, Stored, Targets
from permprune_core.fitting.form import Form
from permprune_core.trees.arrays import Bools, Floats

_STEPS, _LAST_STEPS = 300, 20
SINGULAR = 1e-10  # a singular value, of derivatives of unit length, that rounding could give
_UNSEEN = 1e-11  # the loss itself cannot show that it falls by this share
_SETTLED = 0.01  # the square of a step, in standard errors, that is no longer worth a word
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-6, 1e-20, 1e8


class Directions(NamedTuple):
    """Those in which parameters move the weighted outputs, each by a unit length."""

    outputs: Floats  # by direction and row; orthonormal
    parameters: Floats  # by parameter and direction
    strengths: Floats  # the singular values
    is_open: Bools  # whether a parameter can change without moving the outputs

    def best_step(self, residuals: Floats) -> Floats:
        """Returns the change in the parameters that least squares on these residuals gives."""
        return self.parameters @ (self.outputs @ residuals)


@np.errstate(all="ignore")
def directions_of(jacobian: Floats, is_moving: Bools, singular: float) -> Directions:
    """Returns the directions that the rows determine, from the derivatives by each parameter."""
    peaks = np.abs(jacobian).max(axis=1)
    factors = is_moving / (peaks * np.linalg.norm(jacobian / peaks[:, None], axis=1))
    factors[~np.isfinite(factors)] = 0
    scaled = np.nan_to_num(jacobian * factors[:, None], posinf=0, neginf=0)
    mixes, strengths, outputs = np.linalg.svd(scaled, full_matrices=False)
    kept = strengths > singular
    is_open = np.square(mixes[:, kept]).sum(axis=1) < 1 - 1e-8
    parameters = factors[:, None] * mixes[:, kept] / strengths[kept]
    return Directions(outputs[kept], parameters, strengths[kept], is_open)


@dataclass(frozen=True)
class Point:
    """A formula, linearised at some values of its parameters."""

    values: Floats
    loss: float  # infinite if it is not finite
    residuals: Floats
    jacobian: Floats  # by parameter and row
    singular: float = SINGULAR

    def resolving(self, is_moving: Bools, rank: int) -> Self:
        """Returns the point with so many directions, which are known to be more than rounding."""
        strengths = replace(self, singular=0).directions(is_moving).strengths[:rank]
        return replace(self, singular=min(SINGULAR, strengths.min(initial=1) / 3))

    def directions(self, is_moving: Bools) -> Directions:
        return directions_of(self.jacobian, is_moving, self.singular)


@dataclass(frozen=True)
class Lineariser:
    backend: Backend
    targets: Targets
    prepared: Stored
    singular: float

    @classmethod
    def of(
        cls, backend: Backend, targets: Targets, problem: Problem, singular: float = SINGULAR
    ) -> Self:
        return cls(backend, targets, backend.fitting.prepare(targets, problem), singular)

    @np.errstate(all="ignore")
    def at(self, values: Floats) -> Point:
        steps, rows = self.backend.fitting, self.targets.rows
        padded = np.append(values, 0.0)[None]  # no array on a device is empty
        vectors = steps.vectors(rows, self.prepared, padded)
        loss = float(np.square(vectors[0]).sum())
        loss = loss if loss < np.inf and np.isfinite(values).all() else np.inf
        return Point(values, loss, vectors[1], vectors[LEADING_VECTORS:], self.singular)


class _Step:
    """Gauss and Newton's, from a point. A parameter that presses against its bound stays there."""

    @np.errstate(all="ignore")
    def __init__(self, form: Form, point: Point, is_wanted: Bools | bool = True) -> None:
        push = point.jacobian @ point.residuals
        is_stuck = np.where(push < 0, point.values <= form.lows, point.values >= form.highs)
        self._form, self._values = form, point.values
        self._directions = point.directions(is_wanted & ~is_stuck)
        self._pull = self._directions.outputs @ point.residuals
        self.promise = float(self._pull @ self._pull)  # about how far the loss would fall

    @np.errstate(all="ignore")
    def taken(self, damping: float = 0.0) -> Floats:
        shares = 1 / (1 + damping / np.square(self._directions.strengths))
        change = self._directions.parameters @ (shares * self._pull)
        return self._form.within_bounds(self._values + change)


def polish(form: Form, linearise: Lineariser, start: Floats, slack: float) -> tuple[Point, bool]:
    """Returns the optimum near the start, and whether it converged. `slack` is rounding's loss."""
    point = linearise.at(start)
    if point.loss == np.inf or not len(form):
        return point, point.loss < np.inf
    step, damping = _Step(form, point), _FIRST_DAMPING
    for _ in range(_STEPS):
        if step.promise <= _UNSEEN * point.loss or damping > _MOST_DAMPING:
            break
        trial = _with_best_linear_part(form, linearise, step.taken(damping))
        if trial.loss < point.loss:
            point, step, damping = trial, _Step(form, trial), max(damping / 10, _LEAST_DAMPING)
        else:
            damping *= 30
    for _ in range(_LAST_STEPS):  # the derivatives still show the way where the loss does not
        trial = linearise.at(step.taken())
        if trial.loss > (1 + 100 * _UNSEEN) * point.loss:
            break
        if not (following := _Step(form, trial)).promise < step.promise / 2:
            break
        point, step = trial, following
    return point, step.promise <= _SETTLED * point.loss / len(point.residuals) + slack


def _with_best_linear_part(form: Form, linearise: Lineariser, values: Floats) -> Point:
    """Solves for the linear parameters, which straightens the valley that they make with others."""
    point = linearise.at(values)
    if point.loss == np.inf or form.linear in (0, len(form)):
        return point
    other = linearise.at(_Step(form, point, np.arange(len(form)) < form.linear).taken())
    return other if other.loss < point.loss else point
