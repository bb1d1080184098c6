"""scikit-learn estimators that split the rows, fit a model, and make it small."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from permprune._adapters import adapt, finish_all
from permprune._adapters.common import Call, Rows
from permprune._adapters.running import Here
from permprune._adapters.sklearn import split_price
from permprune._data import BY_ROW, Data, data_fields
from permprune._drafts import Draft
from permprune._errors import PermpruneError, RequestError, checked
from permprune._requests import OTHER_ROWS
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.errors import notice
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
        has_fit_parameter,
        validate_data,
    )
except ImportError as error:
    raise PermpruneError(
        "This needs scikit-learn 1.6 or later. Run: pip install scikit-learn"
    ) from error

_FEWEST_ROWS, _FEWEST_GROUPS = 40, 5
_LEFT_OUT = "Each row was scored as if left out of the fit. See the suggested formula too."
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
        has_classes = isinstance(self, ClassifierMixin)
        return DecisionTreeClassifier() if has_classes else DecisionTreeRegressor()

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template())
        for name in ("allow_nan", "sparse", "string", "categorical", "positive_only"):
            setattr(tags.input_tags, name, getattr(inner.input_tags, name))
        if tags.classifier_tags and inner.classifier_tags:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, sigma: Any = None
    ) -> Self:
        """Fits a clone to most of the rows, and prunes or refines it on the rest.

        Rows with one label in `groups` stay together. `sigma` has the targets' standard errors.
        """
        self._check_settings()
        given = self._check_rows(
            X, y, {"sample_weight": sample_weight, "groups": groups, "sigma": sigma}
        )
        table = _vectors_of(given).table()
        rng, rows = check_random_state(self.random_state), np.flatnonzero(table.unit_weights())
        codes = table.group_codes[rows]
        if len(rows) < _FEWEST_ROWS or len(np.unique(codes)) < _FEWEST_GROUPS:
            found = [self._without_a_split(given, int(rng.randint(2**31)))]
        else:
            found, labels = [], given["y"][rows]
            classes = np.unique(labels, return_inverse=True)[1] if is_classifier(self) else None
            for seed in rng.randint(2**31, size=self.splits or self._usual_splits()).tolist():
                kept, spared = set_aside(len(rows), self.validation_share, seed, classes, codes)
                if not len(spared):
                    raise RequestError("validation_share: this leaves no row to validate on")
                training, validation = (_take(given, rows[part]) for part in (kept, spared))
                found.append(self._adapt(training, validation, seed))
        self.estimator_, drafts = found[self._best(found, given["X"], given["y"], table.weight)]
        self.result_ = finish_all(drafts)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return self.estimator_.predict(X)

    def _check_settings(self) -> None:
        if not 0 < self.validation_share < 1:
            raise RequestError("validation_share: expected a number between 0 and 1")
        if self.splits is not None and self.splits < 1:
            raise RequestError("splits: expected 1 or more")
        for name in {*OTHER_ROWS, *BY_ROW} & set(self.options or ()):
            raise RequestError(f"options: {name!r} is set by `fit`, from the rows that it is given")

    def _check_rows(self, X: Any, y: Any, vectors: Rows) -> Rows:
        """Checks the rows, but leaves `X` as it is, as a Pipeline may need its frame or text."""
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
        if (weight := vectors["sample_weight"]) is not None:
            vectors["sample_weight"] = _check_sample_weight(weight, X, ensure_non_negative=True)
        data = _vectors_of(vectors | {"y": y})
        return {"X": X, "y": y} | {name: getattr(data, name) for name in BY_ROW}

    def _usual_splits(self) -> int:
        parts = [self._template(), *self._template().get_params().values()]
        is_searched = any(hasattr(part, "cv") for part in parts)
        has_tree = any(isinstance(part, BaseDecisionTree) for part in parts)
        return _SPLITS_FOR_A_TREE if has_tree and not is_searched else 1

    def _fit_clone(self, rows: Rows, seed: int) -> Any:
        model, X, y, weight = clone(self._template()), rows["X"], rows["y"], rows["sample_weight"]
        last, steps = model, []
        while isinstance(last, Pipeline):
            step, last = last.steps[-1]
            steps.append(step)
        if rows["sigma"] is not None and has_fit_parameter(last, "sample_weight"):
            weight = _vectors_of(rows).table().unit_weights()
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, seed))
        if weight is None:
            return model.fit(X, y)
        path = [] if get_config()["enable_metadata_routing"] else steps
        return model.fit(X, y, **{"__".join([*path, "sample_weight"]): weight})

    def _adapt(self, training: Rows, validation: Rows | None, seed: int) -> tuple[Any, Any]:
        """Fits a clone, and makes it small on the validation rows, or else on the same ones."""
        options = {"margin": self.margin, "alpha": self.alpha, "seed": seed, **(self.options or {})}
        rows = {"data": validation, "training": training} if validation else {"data": training}
        if not validation:
            options |= {"training": "same", "strict": None}  # that needs rows to spare
        refits, engine = self.refit and bool(validation), Here("auto")
        call = Call(rows, options, engine, refines=True, from_estimator=True, refits=refits)
        return adapt(self._fit_clone(training, seed), call)

    def _without_a_split(self, rows: Rows, seed: int) -> tuple[Any, Any]:
        model, drafts = self._adapt(rows, None, seed)
        start = (
            f"With fewer than {_FEWEST_ROWS} rows or {_FEWEST_GROUPS} groups, none can be spared "
            "for a test, so the model was fitted to them all."
        )
        for draft in _listed(drafts):
            end = "Only identical edits were made." if "edits" in draft.fields else _LEFT_OUT
            draft.drop_warning("few_rows")
            draft.fields["warnings"].insert(0, notice("few_rows", f"{start} {end}"))
        return model, drafts

    def _best(self, found: list[tuple[Any, Any]], X: Any, y: Any, weight: Floats | None) -> int:
        """Returns the place of the model with the least loss on all the rows plus price on size."""
        if len(found) == 1:
            return 0
        predictions = np.array([model.predict(X) for model, _ in found])
        errors = predictions != y if is_classifier(self) else np.square(predictions - y)
        losses = np.nan_to_num(np.average(errors, axis=1, weights=weight), nan=np.inf)
        price = split_price(len(y), None if is_classifier(self) else float(losses.min()))
        nodes = np.array(
            [sum(each.fields["nodes_after"] for each in _listed(own)) for _, own in found]
        )
        return int(np.argmin(len(y) * losses + price * nodes / 2))


def _vectors_of(rows: Rows) -> Data:
    """Checks what goes by row, but for `X` and `y`, which are the estimator's to read."""
    return checked(Data, data_fields(rows | {"X": np.zeros((len(rows["y"]), 1)), "y": None}))


def _take(rows: Rows, which: Ints) -> Rows:
    return {name: None if own is None else _safe_indexing(own, which) for name, own in rows.items()}


def _listed(drafts: Any) -> list[Draft]:
    return list(filter(None, drafts)) if isinstance(drafts, list) else [drafts]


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
    """Does for classes what `PrunedRegressor` does. Each is split in the same proportion."""

    @property
    def classes_(self) -> NDArray[Any]:
        return self.estimator_.classes_

    @_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)
