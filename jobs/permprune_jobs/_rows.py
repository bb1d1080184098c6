"""A job's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from permprune import RequestError
from permprune._internal import Data, LabelledData, Rows, checked
from permprune._internal import parse_table as _parse
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.losses import Loss
from permprune_core.trees.table import TARGET, Table

Pair = tuple[Any, Any]  # X and y
GivenRows = Sequence[Any] | Mapping[str, Any] | Table  # in any form that `holdout` may have


def parse_like(training: Table, given: GivenRows, columns: Sequence[str] | None) -> Table:
    """Parses further rows into the training rows' columns: by name if both have names."""
    table, width = parse_table("rows", given, columns), training.X.shape[1]
    if not (table.names and training.names):
        if table.X.shape[1] != width:
            raise RequestError(f"X: some rows have {table.X.shape[1]} columns, and some {width}")
        return replace(table, names=training.names)
    if missing := [name for name in training.names if name not in table.names]:
        raise RequestError(f"columns: some rows lack the column {missing[0]!r}")
    order = [table.names.index(name) for name in training.names]
    moves = [*enumerate(order), (TARGET, TARGET)]
    text, numerals = (
        {new: cells[old] for new, old in moves if old in cells}
        for cells in (table.text, table.numerals)
    )
    return replace(table, X=table.X[:, order], names=training.names, text=text, numerals=numerals)


# The rest serves the command, until it passes tables.
Given = Any


@dataclass(frozen=True)
class Dataset:
    X: NDArray[Any]
    y: NDArray[Any]
    columns: list[str] | None = None
    weight: Floats | None = None
    groups: NDArray[Any] | None = None
    sigma: Floats | None = None

    @classmethod
    def of(cls, given: Given, columns: Sequence[str] | None = None, **by_row: Any) -> "Dataset":
        stated = {name: vector for name, vector in by_row.items() if vector is not None}
        data = checked(LabelledData, Rows.of("rows", given)._replace(**stated).fields(columns))
        return cls(data.X, data.y, data.columns, data.sample_weight, data.groups, data.sigma)

    def like(self, other: "Dataset") -> "Dataset":
        """With the other's columns: matched by name if both have names, else by position."""
        if self.columns and other.columns:
            if missing := [name for name in other.columns if name not in self.columns]:
                raise RequestError(f"columns: some rows lack the column {missing[0]!r}")
            order = [self.columns.index(name) for name in other.columns]
            return replace(self, X=self.X[:, order], columns=other.columns)
        if (width := self.X.shape[1]) != other.X.shape[1]:
            raise RequestError(f"X: some rows have {width} columns, and some {other.X.shape[1]}")
        return replace(self, columns=other.columns)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, which: Ints) -> "Dataset":
        X, y, *others = (None if each is None else each[which] for each in self.rows)
        assert X is not None and y is not None
        return Dataset(X, y, self.columns, *others)

    @property
    def pair(self) -> Pair:
        return self.X, self.y

    @property
    def rows(self) -> Rows:
        """As `training` and `holdout` take them."""
        return Rows(self.X, self.y, self.weight, self.groups, self.sigma)

    @property
    def by_row(self) -> dict[str, Any]:
        """The keywords that go with `pair`."""
        return {"sample_weight": self.weight, "groups": self.groups, "sigma": self.sigma}

    def table(self, loss: Loss | None = None) -> Table:
        fields = self.rows._asdict() | {"columns": self.columns}
        return Data.model_construct(None, **fields).table(loss=loss)


def parse_table(name: str, given: Any, columns: Any = None, **vectors: Any) -> Table:
    return _parse(name, given._asdict() if isinstance(given, Rows) else given, columns, **vectors)
