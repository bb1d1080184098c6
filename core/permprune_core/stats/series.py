"""How far neighbouring rows err alike, taking their noise to be a first-order autoregression."""

from typing import NamedTuple

import numpy as np

from permprune_core.trees.arrays import Floats
from permprune_core.trees.table import Table

_CORRELATIONS = 1 - np.geomspace(1, 0.005, 48)  # from 0, and ever closer to 1
_EVIDENCE = 6.6  # in twice the log-likelihood. Independent rows pass it once in 200 tables
_LEAST_CORRELATION, _FEWEST_SPARE_ROWS = 0.1, 10
_BLOCK = 3  # in design effects
_FEWEST_BLOCKS = 10  # so that a test can still reach a p of 0.001


class Series(NamedTuple):
    correlation: float  # of neighbours
    covariances: Floats  # of two rows' noise, by their distance

    @property
    def block_rows(self) -> int:
        """Returns how long runs of rows must be to be nearly independent, as far as rows allow."""
        design_effect = (1 + self.correlation) / (1 - self.correlation)
        return min(round(_BLOCK * design_effect), len(self.covariances) // _FEWEST_BLOCKS)

    def covariance_along(self, directions: Floats) -> Floats:
        """Returns the covariance of the noise's projections on these vectors."""
        around = np.concatenate([self.covariances, [0], self.covariances[:0:-1]])
        spectra = np.fft.rfft(directions, len(around)) * np.fft.rfft(around).real
        return np.fft.irfft(spectra, len(around))[:, : directions.shape[1]] @ directions.T


def in_blocks(table: Table, series: Series | None) -> Table:
    """Returns the table with the series' runs of rows as its groups, if it is one."""
    return table.in_blocks(series.block_rows) if series else table


@np.errstate(all="ignore")
def series_of(residuals: Floats, directions: Floats) -> Series | None:
    """Returns the series, if the residuals of a fit along orthonormal `directions` show one.

    A fit takes up the slowest part of the noise, so the likelihood is the restricted one. Few rows
    hardly fix the correlation, so the covariances are averaged over all that are likely.
    """
    rows, spare, size = len(residuals), len(residuals) - len(directions), np.linalg.norm(residuals)
    if spare < _FEWEST_SPARE_ROWS or not 0 < size < np.inf:
        return None
    # The inverse of the noise's correlation matrix has only three diagonals.
    vectors, r = np.vstack([directions, residuals / size]), _CORRELATIONS[:, None, None]
    lagged, inner = vectors[:, 1:] @ vectors[:, :-1].T, vectors[:, 1:-1] @ vectors[:, 1:-1].T
    grams = (vectors @ vectors.T - r * (lagged + lagged.T) + r * r * inner) / (1 - r * r)
    fitted = np.linalg.slogdet(grams[:, :-1, :-1])[1]
    log_squares = np.linalg.slogdet(grams)[1] - fitted
    deviances = spare * log_squares + fitted + (rows - 1) * np.log1p(-(_CORRELATIONS**2))
    correlation = float(_CORRELATIONS[deviances.argmin()])
    if not (deviances[0] - deviances.min() > _EVIDENCE and correlation >= _LEAST_CORRELATION):
        return None
    shares = np.exp((deviances.min() - deviances) / 2) * (1 - _CORRELATIONS)  # as the grid thickens
    variances = shares / shares.sum() * np.exp(log_squares) * size**2 / spare
    covariances, lags = np.zeros(rows), np.arange(min(rows, 4096))
    covariances[lags] = variances @ _CORRELATIONS[:, None] ** lags
    return Series(correlation, covariances)
