"""The job as a scikit-learn regressor."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from permprune import RequestError
from permprune._internal import parse_table
from permprune_core.refining.settings import ROWS_TO_FIT_AND_TEST
from permprune_core.trees.arrays import Floats
from permprune_core.trees.splitting import set_aside
from permprune_jobs._gp.job import GPResult, refit, run_gp
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._service import Address


class GPRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Evolves a formula on most of the rows, refines it on the rest, and refits it to them all.

    The settings are those of `run_gp`, and one that is None is left to its preset `table`. With
    `url`, `fit` computes on that service. After `fit`, `formula_` is the formula in dialect
    `infix`, and `result_` has the front, the suggested formula and the evidence.
    """

    loss: str | None = None  # for a pickle of a release that lacked the setting

    def __init__(
        self,
        *,
        operators: Sequence[str] | str | None = None,
        population: int | None = None,
        evaluations: int | None = None,
        node_limit: int | None = None,
        fit_steps: int | None = None,
        standardise: bool | None = None,
        validation_share: float = 0.2,
        refit: bool = True,
        loss: str | None = None,
        url: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.operators, self.population, self.evaluations = operators, population, evaluations
        self.node_limit, self.fit_steps, self.standardise = node_limit, fit_steps, standardise
        self.validation_share, self.refit = validation_share, refit
        self.loss, self.url, self.random_state = loss, url, random_state

    def fit(self, X: Any, y: Any, *, groups: Any = None, sigma: Any = None) -> Self:
        """Rows with one label in `groups` stay together. `sigma` has the targets' errors."""
        if not 0 < self.validation_share < 1:
            raise RequestError("validation_share: expected a number between 0 and 1")
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        settings = {n: v for n, v in self.get_params().items() if n in GPSettings.model_fields}
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        columns = getattr(self, "feature_names_in_", None)
        table = parse_table("rows", (X, y), columns, groups=groups, sigma=sigma)
        table = table.weighted_by_sigma(GPSettings.from_preset("table", **settings).loss)
        kept, spared = set_aside(len(y), self.validation_share, seed, groups=table.group_codes)
        splits = table.group_count >= ROWS_TO_FIT_AND_TEST and len(spared)
        with Address(self.url).connect() as service:
            self.result_ = run_gp(
                table.take(kept) if splits else table,
                table.take(spared) if splits else "same",
                preset="table",
                service=service,
                seed=seed,
                **settings,
            )
        assert isinstance(self.result_, GPResult)
        if self.refit and splits:
            refit(self.result_, table)
        self.formula_ = self.result_.tree
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.result_.predict(validate_data(self, X, dtype=np.float64, reset=False))
