"""What the derivatives say about a fit: its constants' errors, and each row's leverage."""

from collections.abc import Iterator

import numpy as np

from permprune_core.backend.steps import LEADING_VECTORS, Backend, Problem, Targets
from permprune_core.fitting.descent import MOST_FREE, normalised, problem_of
from permprune_core.fitting.goals import load_targets
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.losses import CLASS_LOSSES, Metric
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_LEAST_CLASS_VARIANCE = 1e-12
_SINGULAR = 1e-12  # an eigenvalue, of equations with a unit diagonal, that rounding could give
_MOST_LEVERAGE = 0.99
_NORMAL_POINTS, _NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_NORMAL_WEIGHTS /= _NORMAL_WEIGHTS.sum()


def plain_targets(backend: Backend, table: Table, loss: Metric) -> Targets:
    """With weights of about 1. The absolute loss counts as squared."""
    assert table.y is not None
    loss = "log" if loss in CLASS_LOSSES else "squared" if loss == "absolute" else loss
    given = (table.y[None], table.unit_weights()[None], np.array([_LEAST_CLASS_VARIANCE]))
    return load_targets(backend, table.X, loss, *given)


def _linearised(
    backend: Backend, table: Table, loss: Metric, batch: Batch, is_held: Bools | bool = False
) -> Iterator[tuple[Problem, Floats, Floats]]:
    """Each tree's problem, inner products and vectors."""
    targets = plain_targets(backend, table, loss)
    problem = problem_of(
        batch.with_trees(batch.nodes, batch.offsets, np.zeros_like(batch.ids)), is_held
    )
    prepared, trees = backend.fitting.prepare(targets, problem), np.arange(len(batch))
    constants = problem.constants(min(MOST_FREE, int(problem.counts.max()) + 1))
    grams = backend.fitting.gram(targets.rows, prepared, trees, constants)
    vectors = np.split(backend.fitting.vectors(targets.rows, prepared), problem.first_vectors[1:-1])
    return (
        (problem.take(trees[at : at + 1]), grams[at, : len(own), : len(own)], own)
        for at, own in enumerate(vectors)
    )


def _inverse(matrix: Floats) -> tuple[Floats, Floats]:
    """The pseudo-inverse, and each constant's share in the directions that the rows leave open."""
    eigenvalues, directions = np.linalg.eigh(matrix)
    is_open = eigenvalues < _SINGULAR
    known = directions[:, ~is_open]
    return known / eigenvalues[~is_open] @ known.T, np.square(directions[:, is_open]).sum(axis=1)


def leave_one_out_shifts(backend: Backend, table: Table, loss: Metric, batch: Batch) -> Floats:
    """For each tree and row, how the output would move had the fit not seen that row's group.

    Under the relative loss, it is the logarithm of the output that moves.
    """
    shifts = np.zeros((len(batch), len(table)))
    for at, (_, gram, vectors) in enumerate(_linearised(backend, table, loss, batch)):
        with np.errstate(all="ignore"):
            matrix, _, factors = normalised(gram)
            slopes, inverse = vectors[LEADING_VECTORS:] * factors[:, None], _inverse(matrix)[0]
        shifts[at] = output_shifts(inverse, slopes, vectors[1], table, loss)
        checkpoint()
    return shifts


def expected_logit_shifts(backend: Backend, table: Table, batch: Batch) -> Floats:
    """Returns shifts that give each left-out row its mean log loss over all likely constants.

    Where the classes are nearly separable, the best constants give every row a loss near 0, left
    out or not. But the rows then hardly fix them, and many that are as likely do far worse.
    """
    assert table.y is not None
    rows, signs = backend.tests.load(table), 2 * table.y - 1
    outputs = backend.tests.predictions(rows, backend.formulas.outputs(rows, batch))
    shifts = np.empty(outputs.shape)
    for at, (_, gram, vectors) in enumerate(_linearised(backend, table, "log", batch)):
        with np.errstate(all="ignore"):
            matrix, _, factors = normalised(gram)
            slopes, inverse = vectors[LEADING_VECTORS:] * factors[:, None], _inverse(matrix)[0]
            logits = outputs[at]
            leverage = np.fmin((inverse @ slopes * slopes).sum(axis=0), _MOST_LEVERAGE)
            variance = np.fmax(0.5 / (1 + np.cosh(logits)), _LEAST_CLASS_VARIANCE)
            spreads = np.sqrt(
                np.fmax(leverage / (1 - leverage) / variance / table.unit_weights(), 0)
            )
            margins = signs * (logits + output_shifts(inverse, slopes, vectors[1], table, "log"))
            losses = _NORMAL_WEIGHTS @ np.logaddexp(0, np.outer(_NORMAL_POINTS, spreads) - margins)
            # This is the logit that has that loss.
            shifts[at] = -signs * (losses + np.log(-np.expm1(-np.fmax(losses, 1e-300)))) - logits
        checkpoint()
    return np.nan_to_num(shifts)


@np.errstate(all="ignore")
def output_shifts(
    inverse: Floats,
    slopes: Floats,
    residuals: Floats,
    table: Table,
    loss: Metric,
    most_leverage: float = _MOST_LEVERAGE,
) -> Floats:
    """Of one tree. `inverse` is that of its slopes' inner products."""
    if table.is_grouped:
        steps = steps_without_each_group(inverse, slopes, residuals, table, most_leverage)
        moves = (steps[table.group_codes].T * slopes).sum(axis=0)
    else:
        leverage = np.fmin((inverse @ slopes * slopes).sum(axis=0), most_leverage)
        moves = -residuals * leverage / (1 - leverage)
    root_weights = np.sqrt(table.unit_weights())
    shifts = moves / root_weights
    if loss in CLASS_LOSSES:  # a residual is (y - p) / sqrt(v), with v = p * (1 - p)
        odds = np.abs(residuals) / root_weights
        shifts *= odds + np.fmin(1 / odds, _LEAST_CLASS_VARIANCE**-0.5)
    return np.nan_to_num(shifts)


def grams_by_group(slopes: Floats, table: Table) -> Floats:
    members, offsets = table.members
    slopes = np.nan_to_num(slopes[:, members])
    grams = np.empty((table.group_count, len(slopes), len(slopes)))
    for at, own in enumerate(slopes):
        grams[:, at] = np.add.reduceat(own * slopes, offsets[:-1], axis=1).T
    return grams


def steps_without_each_group(
    inverse: Floats,
    slopes: Floats,
    residuals: Floats,
    table: Table,
    most_leverage: float = _MOST_LEVERAGE,
) -> Floats:
    """For each group, how the constants would move without it."""
    members, offsets = table.members
    products = np.nan_to_num(slopes[:, members]) * residuals[members]
    pulls = inverse @ np.add.reduceat(products, offsets[:-1], axis=1)
    rest = np.eye(len(slopes)) - most_leverage * inverse @ grams_by_group(slopes, table)
    return -np.asarray(np.linalg.solve(rest, pulls.T[:, :, None])[:, :, 0], dtype=np.float64)


def standard_errors(
    backend: Backend, table: Table, loss: Metric, batch: Batch, is_held: Bools | bool = False
) -> list[Floats]:
    """For each tree, one for each constant, or NaN.

    The distance from the best-fitting value counts too, as rounding adds it to the error.
    With groups, an error is at least the jackknife's, which leaves out each group in turn.
    """
    found, table = [], table.weighted_by_sigma("squared" if loss == "absolute" else loss)
    for problem, gram, vectors in _linearised(backend, table, loss, batch, is_held):
        errors = np.full(len(problem.is_free), np.nan)
        with np.errstate(all="ignore"):
            matrix, side, factors = normalised(gram)
            inverse, openness = _inverse(matrix)
            step, slopes = inverse @ side, vectors[LEADING_VECTORS:] * factors[:, None]
            residuals = vectors[1] - step @ slopes
            variance = noise_variance(residuals, len(step), table, loss) * inverse.diagonal()
            if table.is_grouped:
                variance = np.maximum(variance, _jackknife(inverse, slopes, residuals, table))
            if loss != "absolute":  # its best fit is not that of least squares
                variance += np.square(step)
            errors[problem.free] = np.where(openness > 1e-6, np.nan, np.sqrt(variance) * factors)
        found.append(errors[problem.batch.nodes["op"] == CONSTANT])
    return found


def _jackknife(inverse: Floats, slopes: Floats, residuals: Floats, table: Table) -> Floats:
    steps = steps_without_each_group(inverse, slopes, residuals, table)
    share = 1 - 1 / len(steps) if len(steps) > 1 else np.nan
    return np.asarray(share * np.square(steps).sum(axis=0))


def noise_variance(residuals: Floats, constants: int, table: Table, loss: Metric) -> float:
    rows = len(residuals)
    if table.sigma is not None:  # a median varies pi / 2 times as much as a mean
        return table.noise_variance(loss) * (np.pi / 2 if loss == "absolute" else 1)
    if rows <= constants:
        return np.nan
    if loss in CLASS_LOSSES:
        return 1.0
    if loss == "absolute":  # that of a median: 1 / (2 * density)^2, from the residuals around it
        reach = min(0.45, rows ** (-1 / 3))
        low, high = np.quantile(residuals, [0.5 - reach, 0.5 + reach])
        return float(np.square((high - low) / (4 * reach)) * rows / (rows - constants))
    return float(residuals @ residuals / (rows - constants))
