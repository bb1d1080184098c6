"""One table as a caller gives it: arrays, lists or frames."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from permprune._errors import RequestError

OTHER_ROWS = ("holdout", "training")
BY_ROW = ("sample_weight", "groups", "sigma")


class Rows(NamedTuple):
    """One table, as a caller gave it."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    sigma: Any = None

    @classmethod
    def of(cls, name: str, given: Any) -> "Rows":
        if isinstance(given, Rows):
            return given
        if isinstance(given, tuple | list) and len(given) in (2, 3):
            return cls(*given)
        if isinstance(given, Mapping) and {"X", "y"} <= given.keys() <= set(cls._fields):
            return cls(**given)
        raise RequestError(
            f"{name}: expected a pair (X, y), or (X, y, sample_weight), or a dict with X, y and "
            "any of sample_weight, groups and sigma"
        )

    def fields(self, columns: Any = None) -> dict[str, Any]:
        """Those of a request's data."""
        # A frame's default labels, 0 to n, are not names.
        if columns is None and all(isinstance(n, str) for n in getattr(self.X, "columns", [None])):
            columns = self.X.columns
        fields = {"columns": columns, "X": as_array(self.X), "y": as_vector(self.y)}
        # An older service knows neither of the last two.
        newer = {"groups": as_labels(self.groups), "sigma": as_vector(self.sigma)}
        given = {name: vector for name, vector in newer.items() if vector is not None}
        return fields | {"sample_weight": as_vector(self.sample_weight)} | given


def other_rows(options: Mapping[str, Any]) -> dict[str, Rows]:
    """The further tables among the options. The request checks a word such as `same`."""
    given = {name: options.get(name) for name in OTHER_ROWS}
    return {n: Rows.of(n, rows) for n, rows in given.items() if not isinstance(rows, str | None)}


def as_array(value: Any) -> Any:
    if hasattr(value, "iloc"):  # pandas, whose nullable columns have a missing value of their own
        array = value.to_numpy()
        return np.where(value.isna(), np.array(None), array) if array.dtype == object else array
    if isinstance(value, list | tuple) and value and np.ma.isMaskedArray(value[0]):
        return list(map(as_array, value))
    if np.ma.is_masked(value):
        cells = np.asarray(value, dtype=np.float64 if value.dtype.kind in "biuf" else object)
        return np.where(np.ma.getmaskarray(value), np.nan, cells)
    if hasattr(value, "toarray"):
        return value.toarray()
    return np.asarray(value) if hasattr(value, "__array__") else value


def as_vector(value: Any) -> Any:
    array = as_array(value)
    is_column = isinstance(array, np.ndarray) and array.shape[1:] == (1,)
    return array[:, 0] if is_column else array


def as_one_column(X: Any) -> Any:
    """A vector, as `curve_fit` takes its one variable, becomes a table. A series keeps its name."""
    if hasattr(X, "to_frame") and getattr(X, "ndim", 0) == 1:
        return X.to_frame()
    if isinstance(X, list | tuple) and X and not hasattr(X[0], "__len__"):
        return [[cell] for cell in X]
    return np.reshape(X, (-1, 1)) if getattr(X, "ndim", 2) < 2 or isinstance(X, int | float) else X


def as_labels(groups: Any) -> Any:
    """Dates, and whole numbers too long for a float, are told apart by their text."""
    labels = as_vector(groups)
    if not isinstance(labels, np.ndarray | list | tuple) or getattr(labels, "ndim", 1) != 1:
        return labels
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "fU":
        return labels
    return [_label(each) for each in labels]


def _label(label: Any) -> Any:
    if label is None or label != label:
        return None
    is_short = isinstance(label, int | np.integer) and abs(int(label)) < 2**53
    return label if is_short or isinstance(label, str | float) else str(label)
