"""Which of a rounded formula's constants count as fitted, for its standard errors and its band."""

from collections.abc import Iterator

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.descent import MOST_FREE, exponents, problem_of
from permprune_core.fitting.fit import Fit, fits_of
from permprune_core.searching.score import are_simple
from permprune_core.trees.arrays import Bools
from permprune_core.trees.losses import Metric
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch


def fits_with_errors(
    backend: Backend,
    table: Table,
    loss: Metric,
    batch: Batch,
    is_held: Bools,
    is_found: Bools,
    most: int = MOST_FREE,
) -> Iterator[Fit]:
    """Yields for each formula the fit in which most of its constants have an error.

    Simple constants are held too, if they would only share a scale with others. An exponent that
    `is_found` came from the rows, however round it is.
    """
    holds = [is_held]
    if (is_simple := are_simple(batch) & ~exponents(batch) & ~is_held).any():
        holds.append(is_held | is_simple)
    frees: list[Bools | bool] = [False, is_found] if is_found.any() else [False]
    problems = (problem_of(batch, held, most, free) for free in frees for held in holds)
    for fits in zip(*(fits_of(backend, table, loss, each) for each in problems), strict=True):
        yield min(fits, key=lambda fit: np.isnan(fit.constant_errors()).sum())
