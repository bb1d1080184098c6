"""A job's rows, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from permprune import RequestError
from permprune._internal import LabelledData, checked, data_fields
from permprune_core.trees.arrays import Floats, Ints

Pair = tuple[Any, Any]  # X and y


@dataclass(frozen=True)
class Dataset:
    X: NDArray[Any]
    y: NDArray[Any]
    columns: list[str] | None = None
    weight: Floats | None = None

    @classmethod
    def of(cls, pair: Pair, columns: Sequence[str] | None = None, weight: Any = None) -> "Dataset":
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise RequestError("expected rows as a pair (X, y)")
        data = checked(LabelledData, data_fields(pair[0], pair[1], weight, columns))
        return cls(data.X, data.y, data.columns, data.sample_weight)

    def like(self, other: "Dataset") -> "Dataset":
        """With the other's columns: matched by name if both have names, else by position."""
        if self.columns and other.columns:
            if missing := [name for name in other.columns if name not in self.columns]:
                raise RequestError(f"columns: some rows lack the column {missing[0]!r}")
            order = [self.columns.index(name) for name in other.columns]
            return Dataset(self.X[:, order], self.y, other.columns)
        if (width := self.X.shape[1]) != other.X.shape[1]:
            raise RequestError(f"X: some rows have {width} columns, and some {other.X.shape[1]}")
        return Dataset(self.X, self.y, other.columns)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, which: Ints) -> "Dataset":
        weight = None if self.weight is None else self.weight[which]
        return Dataset(self.X[which], self.y[which], self.columns, weight)

    @property
    def pair(self) -> Pair:
        return self.X, self.y
