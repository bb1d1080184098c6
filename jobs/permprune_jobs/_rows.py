"""A job's rows, checked once and divided by a seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from permprune import RequestError
from permprune._internal import LabelledData, checked, data_fields
from permprune_core.arrays import Ints

Pair = tuple[Any, Any]  # X and y


@dataclass(frozen=True)
class Dataset:
    X: NDArray[Any]
    y: NDArray[Any]
    columns: list[str] | None = None

    @classmethod
    def of(cls, pair: Pair, columns: Sequence[str] | None = None) -> "Dataset":
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise RequestError("expected rows as a pair (X, y)")
        data = checked(LabelledData, data_fields(*pair, columns=columns))
        return cls(data.X, data.y, data.columns)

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
        return Dataset(self.X[which], self.y[which], self.columns)

    @property
    def pair(self) -> Pair:
        return self.X, self.y


def set_aside(
    count: int, share: float, seed: int, classes: Ints | None = None
) -> tuple[Ints, Ints]:
    """The rows that are kept, and a random share of them. Every class keeps a row."""
    order = np.random.default_rng(seed).permutation(count)
    starts = np.zeros(count, dtype=np.bool_)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
        starts[1:] = classes[order][1:] != classes[order][:-1]
    starts[0] = True
    # Evenly spaced picks take the same share of each class.
    taken = (np.diff(np.floor(np.arange(count + 1) * share + 1e-9)) > 0) & ~starts
    return np.sort(order[~taken]), np.sort(order[taken])
