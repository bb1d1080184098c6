"""scikit-learn estimators that split the rows, fit a model, and make it small."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from permprune._adapters import adapted
from permprune._adapters.common import Call
from permprune._adapters.leaves import split_price
from permprune._arguments import OTHER_ROWS, PruneOptions
from permprune._errors import PermpruneError, RequestError
from permprune._results import Notice
from permprune_core.pruning.cautions import caution
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.options import Options
from permprune_core.trees.splitting import set_aside

try:
    from sklearn import get_config
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        MetaEstimatorMixin,
        RegressorMixin,
        clone,
        is_classifier,
    )
    from sklearn.pipeline import Pipeline
    from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
    from sklearn.utils import _safe_indexing, check_random_state, get_tags, indexable
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        _check_sample_weight,
        check_array,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise PermpruneError(
        "This needs scikit-learn 1.6 or later. Run: pip install scikit-learn"
    ) from error

_FEWEST_ROWS = 40
_SPLITS_FOR_A_TREE = 3  # it is quick to grow, and varies much with its rows


class _Pruned(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        estimator: Any = None,
        *,
        validation_share: float = 0.2,
        splits: int | None = None,
        refit: bool = True,
        margin: float = Options.margin,
        alpha: float = Options.alpha,
        options: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator, self.validation_share, self.splits = estimator, validation_share, splits
        self.refit, self.margin, self.alpha = refit, margin, alpha
        self.options, self.random_state = options, random_state

    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        return (
            DecisionTreeClassifier()
            if isinstance(self, ClassifierMixin)
            else DecisionTreeRegressor()
        )

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template())
        for name in ("allow_nan", "sparse", "string", "categorical", "positive_only"):
            setattr(tags.input_tags, name, getattr(inner.input_tags, name))
        if tags.classifier_tags and inner.classifier_tags:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a clone to most of the rows, and prune or refine it on the rest."""
        self._check_settings()
        X, y, weight = self._checked(X, y, sample_weight)
        rng, rows = check_random_state(self.random_state), np.arange(len(y))
        if weight is not None:
            rows = rows[weight > 0]
        if len(rows) < _FEWEST_ROWS:
            self.estimator_, self.result_ = self._without_a_split(
                X, y, weight, int(rng.randint(2**31))
            )
            return self
        classes = np.unique(y[rows], return_inverse=True)[1] if is_classifier(self) else None
        found = []
        for seed in rng.randint(2**31, size=self.splits or self._usual_splits()).tolist():
            kept, spared = set_aside(len(rows), self.validation_share, seed, classes)
            if not len(spared):
                raise RequestError("validation_share: this leaves no row to validate on")
            found.append(self._on_one_split(X, y, weight, rows[kept], rows[spared], seed))
        self.estimator_, self.result_ = found[self._best(found, X, y, weight)]
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return self.estimator_.predict(X)

    def _check_settings(self) -> None:
        if not 0 < self.validation_share < 1:
            raise RequestError("validation_share: expected a number between 0 and 1")
        if self.splits is not None and self.splits < 1:
            raise RequestError("splits: expected 1 or more")
        for name in {*OTHER_ROWS, "sample_weight"} & set(self.options or ()):
            raise RequestError(f"options: {name!r} is set by `fit`, from the rows that it is given")

    def _checked(self, X: Any, y: Any, weight: Any) -> tuple[Any, NDArray[Any], Floats | None]:
        """`X` is left to the estimator, as a Pipeline may need its frame or its text."""
        if not hasattr(X, "iloc"):
            X = check_array(
                X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=self
            )
        validate_data(self, X, y, skip_check_array=True)
        dtype = None if is_classifier(self) else np.float64
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")
        X, y = indexable(X, y)
        if is_classifier(self):
            check_classification_targets(y)
        return (
            X,
            y,
            None if weight is None else _check_sample_weight(weight, X, ensure_non_negative=True),
        )

    def _usual_splits(self) -> int:
        parts = [self._template(), *self._template().get_params().values()]
        is_searched = any(hasattr(part, "cv") for part in parts)
        has_tree = any(isinstance(part, BaseDecisionTree) for part in parts)
        return _SPLITS_FOR_A_TREE if has_tree and not is_searched else 1

    def _fitted(self, X: Any, y: Any, weight: Floats | None, seed: int) -> Any:
        model = clone(self._template())
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, seed))
        if weight is None:
            return model.fit(X, y)
        name, last = "sample_weight", model
        while isinstance(last, Pipeline) and not get_config()["enable_metadata_routing"]:
            step, last = last.steps[-1]
            name = name.removesuffix("sample_weight") + f"{step}__sample_weight"
        return model.fit(X, y, **{name: weight})

    def _options(self, weight: Floats | None, seed: int) -> dict[str, Any]:
        test = {"margin": self.margin, "alpha": self.alpha, "seed": seed, "sample_weight": weight}
        return test | dict(self.options or {})

    def _on_one_split(
        self, X: Any, y: Any, weight: Floats | None, kept: Ints, spared: Ints, seed: int
    ) -> tuple[Any, Any]:
        training, (X, y, weight) = (
            (_safe_indexing(X, rows), y[rows], None if weight is None else weight[rows])
            for rows in (kept, spared)
        )
        call = Call(
            X,
            y,
            self._options(weight, seed),
            "auto",
            None,
            refines=True,
            training=training,
            refits=self.refit,
        )
        return adapted(self._fitted(*training, seed), call)

    def _without_a_split(self, X: Any, y: Any, weight: Floats | None, seed: int) -> tuple[Any, Any]:
        options = {
            n: v
            for n, v in self._options(weight, seed).items()
            if n in PruneOptions.__annotations__
        }
        call = Call(X, y, options | {"rule": "identical"}, "auto", None)
        model, report = adapted(self._fitted(X, y, weight, seed), call)
        message = (
            f"With fewer than {_FEWEST_ROWS} rows, none can be spared for a test. The model was "
            "fitted to them all, and only identical edits were made."
        )
        for result in _listed(report):
            others = [each for each in result.warnings if each.code != "few_rows"]
            result.warnings = [Notice(**caution("few_rows", message)), *others]
        return model, report

    def _best(self, found: list[tuple[Any, Any]], X: Any, y: Any, weight: Floats | None) -> int:
        """By the loss on all the rows, plus a price on size."""
        if len(found) == 1:
            return 0
        predictions = np.array([model.predict(X) for model, _ in found])
        errors = predictions != y if is_classifier(self) else np.square(predictions - y)
        losses = np.nan_to_num(np.average(errors, axis=1, weights=weight), nan=np.inf)
        price = split_price(len(y), None if is_classifier(self) else float(losses.min()))
        nodes = np.array([sum(each.nodes_after for each in _listed(report)) for _, report in found])
        return int(np.argmin(len(y) * losses + price * nodes / 2))


def _listed(report: Any) -> list[Any]:
    return list(filter(None, report)) if isinstance(report, list) else [report]


def _has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self._template()), method))


class PrunedRegressor(RegressorMixin, _Pruned):  # type: ignore[misc]
    """Fits a clone of `estimator` to most of the rows, and makes it small on the rest.

    `estimator` is anything that `prune_model` takes, and a decision tree by default. A tree is
    pruned, and a formula is refined. With `refit`, its leaf values or constants are then fitted to
    all the rows. `splits` is the number of random splits to try, which by default is 3 for a tree
    and otherwise 1. `options` are further ones for `prune` or `refine`, such as `outputs`.

    After `fit`, `estimator_` is the small model, and `result_` has the evidence.
    """


class PrunedClassifier(ClassifierMixin, _Pruned):  # type: ignore[misc]
    """As `PrunedRegressor`, for classes. Each is split in the same proportion."""

    @property
    def classes_(self) -> NDArray[Any]:
        return self.estimator_.classes_

    @_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)
