"""Where a new row's target will lie, from a formula's derivatives and the noise."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from permprune_core.backend.steps import Backend, Problem
from permprune_core.fitting.fit import smooth_targets
from permprune_core.fitting.polishing import Lineariser
from permprune_core.trees.arrays import Floats, even_tiles
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, are_constants

_ROWS_AT_A_TIME = 2**16


class Band(NamedTuple):
    prediction: Floats
    lower: Floats
    upper: Floats


class Uncertainty(NamedTuple):
    """As a result's field of that name has it."""

    scale: str
    factor: list[list[float]]
    noise: float | Floats
    degrees_of_freedom: int | None
    growth: float | None = None
    floor: float | None = None


def band(backend: Backend, tree: Batch, X: Floats, known: Uncertainty, level: float) -> Band:
    """Returns the predictions, and the limits within which a new target lies at that level."""
    is_constant = are_constants(tree.nodes)
    factor = np.array(known.factor).reshape(len(known.factor), -1 if known.factor else 0)
    is_free = is_constant.copy()
    is_free[is_constant] = factor.any(axis=1)
    problem, outputs, variances = Problem(tree, is_free), np.empty(len(X)), np.empty(len(X))
    for rows in even_tiles(len(X), _ROWS_AT_A_TIME):
        zeros = smooth_targets(backend, Table(X[rows], np.zeros(len(X[rows]))), "squared")
        point = Lineariser.of(backend, zeros, problem).at(tree.nodes["value"][is_free])
        with np.errstate(all="ignore"):
            outputs[rows] = -point.residuals
            variances[rows] = np.square(point.jacobian.T @ factor[factor.any(axis=1)]).sum(axis=1)
    return _around(outputs, variances, known, half_width(level, known.degrees_of_freedom))


@np.errstate(all="ignore")
def _around(outputs: Floats, variances: Floats, known: Uncertainty, errors: float) -> Band:
    if known.scale == "log":
        ratios = np.exp(errors * np.sqrt(variances / np.square(outputs) + np.square(known.noise)))
        return Band(outputs, *np.sort([outputs / ratios, outputs * ratios], axis=0))
    if known.scale == "root":
        reach = errors * np.sqrt(variances + np.square(known.noise) * np.abs(outputs))
        return Band(outputs, np.maximum(outputs - reach, 0), outputs + reach)
    noise = known.noise * np.hypot(outputs, known.floor or 0) ** (known.growth or 0)
    reach = errors * np.sqrt(variances + np.square(noise))
    found = np.array([outputs, outputs - reach, outputs + reach])
    return Band(*(1 / (1 + np.exp(-found)) if known.scale == "logit" else found))


def half_width(level: float, degrees: int | None) -> float:
    """Returns half of a central interval of Student's t, or without degrees of the normal."""
    if degrees is None:
        return NormalDist().inv_cdf((1 + level) / 2)
    # With t = sqrt(degrees) * tan(angle), the density is a power of the angle's cosine.
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(degrees)), 2**14)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees - 1)
    shares = np.append(0, density.cumsum()) / density.sum()
    return math.sqrt(degrees) * math.tan(np.interp(level, shares, angles))
