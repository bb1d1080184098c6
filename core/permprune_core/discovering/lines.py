"""Straight lines in a table's columns: the yardstick, which has them all, and the sparser ones."""

import math
from collections.abc import Sequence

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, number
from permprune_core.fitting.goals import price_of_a_node
from permprune_core.searching.products import call
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import LOSSES, Metric
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.table import Table

_MOST_TERMS, _MOST_CELLS = 500, 2**25
_COLLINEAR = 1e-12  # of a column's variance


def straight_lines(table: Table, columns: Sequence[int], loss: Metric) -> list[Expression]:
    """Returns the constant, the best few sparse lines, and last the line in all the columns.

    Where the output must keep the targets' sign, they are lines for the logarithm.
    """
    y, weights, link = np.asarray(table.y), table.unit_weights(), LOSSES[loss].link
    if link == "logit":  # near 0, a probability rises a quarter as fast as its logit
        return least_squares_lines(table.X, columns, 4 * y - 2, weights)
    if link == "linear":
        return least_squares_lines(table.X, columns, y, weights)
    sizes = np.abs(y) if link == "log" else np.square(LOSSES[loss].error_unit(y))  # never 0
    weights = weights if link == "log" else weights * sizes
    lines = [
        call("exp", each) for each in least_squares_lines(table.X, columns, np.log(sizes), weights)
    ]
    lines[0] = number(math.exp(lines[0].operands[0].head.value))
    return [call("mul", number(-1.0), each) for each in lines] if y[0] < 0 else lines


@np.errstate(all="ignore")
def least_squares_lines(
    X: Floats, columns: Sequence[int], y: Floats, weights: Floats
) -> list[Expression]:
    """Solves in centred and scaled columns, so that no unit looks like rounding."""
    shares = weights / weights.sum()
    means, mean = shares @ X[:, columns], float(shares @ y)
    design, target = ((own.T * np.sqrt(shares)).T for own in (X[:, columns] - means, y - mean))
    sizes = np.hypot.reduce(design, axis=0)
    design /= np.where(sizes > 0, sizes, 1)

    def line(kept: list[int]) -> Expression:
        slopes = np.linalg.lstsq(design[:, kept], target)[0] / sizes[kept]
        found = number(float(mean - slopes @ means[kept]))
        for at, slope in zip(kept, slopes.tolist(), strict=True):
            term = call("mul", number(slope), Expression(Head(VARIABLE, column=columns[at])))
            found = call("add", found, term)
        return found

    # With more columns than rows, a line in half as many still leaves something to judge it by.
    most = len(columns) if len(columns) < len(y) - 1 else max(len(y) // 2, 1)
    order = _most_telling(design, target, min(most, _MOST_TERMS, _MOST_CELLS // len(y)))
    order, best = _by_worth(design, target, order)
    counts = sorted({0, 1, best - 1, best, best + 1, len(order)} & {*range(len(order) + 1)})
    return [line(sorted(order[:count])) for count in counts]


@np.errstate(all="ignore")
def _most_telling(design: Floats, y: Floats, most: int) -> list[int]:
    """Returns so many independent columns, each of which explains most of what is still left."""
    chosen, basis = list[int](), np.empty((most, len(y)))
    products, squares = y @ design, np.square(design).sum(axis=0)
    while len(chosen) < most and squares.max(initial=0) > _COLLINEAR:
        gains = np.where(squares > _COLLINEAR, np.square(products) / squares, -1)
        chosen.append(best := int(gains.argmax()))
        known, new = basis[: len(chosen) - 1], design[:, best]
        for _ in range(2):  # once is not enough for nearly collinear columns
            new = new - known @ new @ known
        new = basis[len(chosen) - 1] = new / np.linalg.norm(new)
        overlaps = new @ design
        products, squares = products - (new @ y) * overlaps, squares - np.square(overlaps)
        squares[best] = 0
    return chosen


@np.errstate(all="ignore")
def _by_worth(design: Floats, y: Floats, columns: list[int]) -> tuple[list[int], int]:
    """Orders the columns by backward elimination, and returns how many of them score best."""
    inverse = np.linalg.pinv(design[:, columns])
    slopes, covariance, dropped = inverse @ y, inverse @ inverse.T, list[int]()
    errors = [np.square(y - design[:, columns] @ slopes).sum() + 1e-26 * (y @ y)]
    for _ in columns:
        rises = np.square(slopes) / covariance.diagonal()
        rises[dropped] = np.inf
        dropped.append(at := int(np.nan_to_num(rises, posinf=np.inf).argmin()))
        errors.append(errors[-1] + rises[at])
        along = covariance[at] / covariance[at, at]
        slopes, covariance = (
            slopes - along * slopes[at],
            covariance - np.outer(along, covariance[at]),
        )
    counts, gains = np.arange(len(errors)), np.log(np.divide(errors[::-1], errors[-1]))
    scores = (len(y) - 1 - counts) * np.nan_to_num(gains) + 2 * counts * price_of_a_node(len(y))
    return [columns[at] for at in reversed(dropped)], int(scores.argmin())
