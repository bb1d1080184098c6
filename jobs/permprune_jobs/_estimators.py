"""The jobs as scikit-learn estimators."""

from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_is_fitted,
    check_random_state,
    check_X_y,
    validate_data,
)

from permprune import RequestError, evaluate
from permprune._data import as_array
from permprune._requests import parse_table
from permprune_core.refining.options import ROWS_TO_FIT_AND_TEST
from permprune_core.trees.arrays import Floats
from permprune_core.trees.labels import canonical
from permprune_core.trees.options import Rule
from permprune_core.trees.splitting import set_aside
from permprune_jobs._gp.job import GPResult, refit, run_gp
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gpdt.fitness import FitnessName, bits_saved
from permprune_jobs._gpdt.job import run_gpdt
from permprune_jobs._gpdt.settings import GPDTSettings, PresetName
from permprune_jobs._inputs import Address


class _JobEstimator(BaseEstimator):  # type: ignore[misc]
    def _columns(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _settings(self, names: Collection[str]) -> dict[str, Any]:
        """Returns the parameters that have these names, and a seed."""
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        return {n: value for n, value in self.get_params().items() if n in names} | {"seed": seed}


class GPRegressor(RegressorMixin, _JobEstimator):  # type: ignore[misc]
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
        """Evolves the formula. Rows with one label in `groups` stay together.

        `sigma` has the targets' standard errors.
        """
        if not 0 < self.validation_share < 1:
            raise RequestError("validation_share: expected a number between 0 and 1")
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        settings = self._settings(GPSettings.model_fields)
        table = parse_table("rows", (X, y), self._columns(), groups=groups, sigma=sigma)
        table = table.weighted_by_sigma(GPSettings.from_preset("table", **settings).loss)
        parts = set_aside(len(y), self.validation_share, settings["seed"], groups=table.group_codes)
        splits = table.group_count >= ROWS_TO_FIT_AND_TEST and len(parts[1])
        training, validation = map(table.take, parts) if splits else (table, "same")
        with Address(self.url).connect() as service:
            self.result_ = run_gp(training, validation, preset="table", service=service, **settings)
        assert isinstance(self.result_, GPResult)
        if self.refit and splits:
            self.result_ = refit(self.result_, table)
        self.formula_ = self.result_.tree
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.result_.predict(validate_data(self, X, dtype=np.float64, reset=False))


class GPDTClassifier(ClassifierMixin, _JobEstimator):  # type: ignore[misc]
    """Evolves and prunes a decision tree. `X` may hold text and missing cells.

    The settings are those of `run_gpdt`, and one that is None is left to the `preset`. With `url`,
    `fit` computes on that service. After `fit`, `tree_` is the tree in dialect `json`, `rules_` is
    its text, and `result_` has the evidence for the pruning.
    """

    def __init__(
        self,
        *,
        preset: PresetName = "default",
        fitness: FitnessName | None = None,
        data_weight: float | None = None,
        population: int | None = None,
        batch: int | None = None,
        evaluations: int | None = None,
        patience: int | None = None,
        crossover: float | None = None,
        mutation: float | None = None,
        x: float | None = None,
        duplicates: bool | None = None,
        node_limit: int | None = None,
        validation_share: float | None = None,
        rule: Rule | None = None,
        keep: Collection[str | int] = (),
        categorical: Collection[str | int] = (),
        url: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.preset, self.fitness, self.data_weight = preset, fitness, data_weight
        self.population, self.batch, self.evaluations = population, batch, evaluations
        self.patience, self.crossover, self.mutation, self.x = patience, crossover, mutation, x
        self.duplicates, self.node_limit, self.rule = duplicates, node_limit, rule
        self.validation_share, self.keep, self.categorical = validation_share, keep, categorical
        self.url, self.random_state = url, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        validate_data(self, X, y, skip_check_array=True)
        X, y = check_X_y(_cells(X), y, dtype=None, ensure_all_finite=False, estimator=self)
        check_classification_targets(y)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(
                sample_weight, X, dtype=np.float64, ensure_non_negative=True
            )
        self.classes_, codes = np.unique(y, return_inverse=True)
        labels = np.array(self._labels(), dtype=object)[codes]
        rows = {"X": X, "y": labels, "sample_weight": sample_weight, "groups": groups}
        settings = self._settings([*GPDTSettings.model_fields, "preset", "keep", "categorical"])
        with Address(self.url).connect() as service:
            self.result_ = run_gpdt(rows, columns=self._columns(), service=service, **settings)
        self.tree_: Any = self.result_.tree
        self.rules_ = (self.result_.outputs or {})["rules"]
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> Floats:
        """Returns the shares of the classes among the training rows of each row's leaf."""
        check_is_fitted(self)
        cells = check_array(_cells(X), dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=False, skip_check_array=True)
        nodes = self.tree_["nodes"]
        # A tree that predicts its own node numbers tells the leaves.
        numbered = [
            {name: field for name, field in node.items() if name != "shares"} | {"value": number}
            for number, node in enumerate(nodes)
        ]
        tree = {"version": self.tree_["version"], "nodes": numbered}
        [result] = evaluate(
            tree, cells, dialect="json", backend="cpu", columns=self._columns(), predictions=True
        )
        if result.error:
            raise RequestError(result.error.message)
        place = {canonical(label): at for at, label in enumerate(self.tree_["classes"])}
        # A class whose rows all had no weight is not in the tree, and gets the 0 after its shares.
        order = [place.get(canonical(label), -1) for label in self._labels()]
        shares = np.array([[*node["shares"], 0] for node in nodes])[:, order]
        return shares[np.array(result.predictions, dtype=np.int64)]

    @property
    def feature_importances_(self) -> Floats:
        """Returns each column's share in the entropy that the splits remove, or 0 for a leaf."""
        check_is_fitted(self)
        saved = bits_saved(self.tree_)
        names = [name.strip() for name in self._columns() or ()] or range(self.n_features_in_)
        found = np.array([saved[name] for name in names], dtype=np.float64)
        return found / (found.sum() or 1)

    def _labels(self) -> list[Any]:
        """Returns the classes as the tree spells them. `1` and `01` would be one, so get a mark."""
        labels = [c if isinstance(c, int | float) else str(c) for c in self.classes_.tolist()]
        if len(set(map(canonical, labels))) < len(labels):
            return [f"class {label!r}" for label in labels]
        return labels


def _cells(X: Any) -> Any:
    """Keeps numbers as numbers, where NumPy would make text of a list that has some."""
    if isinstance(X, list | tuple):
        return np.array(X, dtype=object)
    return as_array(X) if hasattr(X, "iloc") else X
