"""Rows of data on the host."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from permprune_core.trees.arrays import Bools, Floats, Ints, offsets_of
from permprune_core.trees.labels import Cells
from permprune_core.trees.losses import LOSSES, Metric, least_loss
from permprune_core.trees.times import Times

TARGET = -1  # in place of a column
_BY_ROW = {"by_row": True}
Ranges = Mapping[int, tuple[float, float]]  # by column: the least value and the greatest


@dataclass(frozen=True)
class Table:
    """The columns `X`, and the vectors that go with their rows.

    A field that is marked as going by row is carried along when rows are taken or joined.
    """

    X: Floats  # rows by columns; NaN is a missing value
    y: Floats | None = field(default=None, metadata=_BY_ROW)
    weight: Floats | None = field(default=None, metadata=_BY_ROW)
    names: tuple[str, ...] | None = None
    # The cells of each column that holds text, and of `y` if it does. X has their `number_for`.
    text: Mapping[int, Cells] = field(default_factory=dict)
    labels: Cells | None = field(default=None, metadata=_BY_ROW)
    # The cells of each column of numbers that would lose their spelling, as `007` and `1.10` do.
    numerals: Mapping[int, Cells] = field(default_factory=dict)
    times: Mapping[int, Times] = field(default_factory=dict)  # of the columns of text
    numbers: Ints | None = None  # of its columns, if they are some of a wider table's
    # Rows with the same label are not independent.
    groups: Cells | Floats | None = field(default=None, metadata=_BY_ROW)
    # Each target's standard error, from which the weights follow.
    sigma: Floats | None = field(default=None, metadata=_BY_ROW)
    is_in_blocks: bool = False  # whether the groups are only runs of a series' rows

    def __len__(self) -> int:
        return len(self.X)

    @property
    def vectors(self) -> dict[str, Any]:
        """Returns the vectors that this table has, by the names of their fields."""
        return {name: found for name in _VECTORS if (found := getattr(self, name)) is not None}

    @staticmethod
    def joined(*tables: "Table") -> "Table":
        """Returns the rows of all the tables, with the vectors that all of them have.

        Each table's weights keep a mean of 1. Rows without a group are groups of their own.
        """
        shared = set.intersection(*(set(table.vectors) for table in tables))
        vectors: dict[str, Any] = {
            name: np.concatenate([t.vectors[name] for t in tables]) for name in shared
        }
        if any(table.weight is not None for table in tables):
            vectors["weight"] = np.concatenate([table.unit_weights() for table in tables])
        if any(table.groups is not None for table in tables):
            labels = [t.groups if t.groups is not None else [object() for _ in t.X] for t in tables]
            vectors["groups"] = np.concatenate([np.asarray(each, dtype=object) for each in labels])
        first = tables[0]
        X = np.vstack([table.X for table in tables])
        text = {
            column: np.concatenate(
                [np.asarray(each.cells(column), dtype=object) for each in tables]
            )
            for column in {column for table in tables for column in table.text}
        }
        times = {column: own for table in tables for column, own in table.times.items()}
        return Table(X, names=first.names, numbers=first.numbers, text=text, times=times, **vectors)

    @cached_property
    def is_constant(self) -> Bools:
        """Returns whether each column has one value, missing ones aside."""
        return np.asarray(np.fmin.reduce(self.X) == np.fmax.reduce(self.X))

    @property
    def column_numbers(self) -> Ints:
        """Returns the numbers that seed each column's draws, so that other columns change none."""
        return np.arange(self.X.shape[1]) if self.numbers is None else self.numbers

    def narrowed(self, columns: Ints) -> "Table":
        """Returns the table with only these columns, and only as numbers."""
        return Table(self.X[:, columns], numbers=self.column_numbers[columns], **self.vectors)

    @cached_property
    def group_codes(self) -> Ints:
        """Numbers each row's group, in the order of first rows. Without labels, each row is one."""
        if self.groups is None:
            return np.arange(len(self))
        codes: dict[object, int] = {}
        return np.array([codes.setdefault(each, len(codes)) for each in self.groups.tolist()])

    @cached_property
    def group_count(self) -> int:
        return len(self) if self.groups is None else int(self.group_codes.max(initial=-1)) + 1

    @property
    def is_grouped(self) -> bool:
        return self.group_count < len(self)

    @cached_property
    def members(self) -> tuple[Ints, Ints]:
        """Returns the rows group by group, and where each group starts among them."""
        return self.group_codes.argsort(kind="stable"), offsets_of(np.bincount(self.group_codes))

    def as_left_out(self, columns: Collection[int]) -> "Table":
        """Returns the table with the groups to leave out, for constants that go by these columns.

        A category that lies in one group, or mostly in one block of a series, cannot be judged
        without that. Then single rows are left out.
        """
        if not (columns and self.is_grouped):
            return self
        categories = np.unique(self.X[:, list(columns)], axis=0, return_inverse=True)[1]
        pairs, rows = np.unique(categories * len(self) + self.group_codes, return_counts=True)
        shares = rows / np.bincount(categories)[pairs // len(self)]
        is_alone = shares.max() > 0.5 if self.is_in_blocks else shares.max() == 1
        return replace(self, groups=None, is_in_blocks=False) if is_alone else self

    def in_blocks(self, rows: int) -> "Table":
        """Returns the table with each run of so many rows as a group."""
        if rows <= 1:
            return self
        return replace(self, groups=np.floor(np.arange(len(self)) / rows), is_in_blocks=True)

    @property
    def pieces_of_evidence(self) -> int:
        """Returns the number of the user's groups, or else of rows."""
        return len(self) if self.is_in_blocks else self.group_count

    def noise(self, loss: Metric) -> Floats:
        """Returns the error bars, on the scale on which that loss takes errors."""
        assert self.sigma is not None
        return self.sigma if self.y is None else self.sigma / LOSSES[loss].error_unit(self.y)

    @np.errstate(all="ignore")
    def noise_variance(self, loss: Metric) -> float | None:
        """Returns the variance of a row of the mean weight, if error bars or counting fix it."""
        if self.sigma is not None:
            noise, power = self.noise(loss), LOSSES[loss].power
            precision = np.mean((noise.min() / noise) ** power) ** (2 / power)
            return float(np.square(noise.min()) / precision)
        if not LOSSES[loss].is_counted:
            return None
        # Weights on rows of 0 and 1 that are not whole only balance the classes.
        if self.weight is None or (self.is_binary and (self.weight % 1).any()):
            return 1.0
        return float(1 / self.weight.mean())

    def least_loss(self, loss: Metric) -> float:
        """Returns the mean loss below which losses differ only by rounding."""
        weights = 1.0 if self.weight is None else self.unit_weights()
        return least_loss(np.asarray(self.y), loss, weights)

    @property
    def trials(self) -> float:
        """Returns how many outcomes the rows of a classifier stand for, as proportions or alone."""
        return len(self) if self.weight is None or self.is_binary else float(self.weight.sum())

    @cached_property
    def is_binary(self) -> bool:
        """Returns whether every target is 0 or 1."""
        return self.y is not None and bool(np.isin(self.y, (0, 1)).all())

    def weighted_by_sigma(self, loss: Metric) -> "Table":
        if self.sigma is None:
            return self
        noise = self.noise(loss)
        return replace(self, weight=(np.nanmin(noise) / noise) ** (LOSSES[loss].power or 2))

    @cached_property
    def limits(self) -> Floats:
        """Returns each column's least finite value and its greatest, or NaN if it has none."""
        X = self.X if not np.isinf(self.X).any() else np.where(np.isinf(self.X), np.nan, self.X)
        return np.array([np.fmin.reduce(X), np.fmax.reduce(X)])

    def unit_weights(self) -> Floats:
        """Returns the weights scaled to a mean of 1."""
        if self.weight is None:
            return np.ones(len(self))
        relative: Floats = self.weight / self.weight.max()
        return relative / relative.mean()

    def are_complete(self, columns: Iterable[int]) -> Bools:
        """Returns whether each row has its target, and a value in each of these columns."""
        has_values = ~np.isnan(self.X[:, list(columns)]).any(axis=1)
        return np.asarray(has_values if self.y is None else has_values & ~np.isnan(self.y))

    def without_weightless_rows(self) -> "Table":
        return self if self.weight is None else self.select(self.weight > 0)

    def select(self, kept: Bools) -> "Table":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def take(self, rows: Ints) -> "Table":
        return replace(
            self,
            X=self.X[rows],
            **{name: vector[rows] for name, vector in self.vectors.items()},
            text={column: cells[rows] for column, cells in self.text.items()},
            numerals={column: cells[rows] for column, cells in self.numerals.items()},
        )

    def cells(self, column: int) -> Cells | Floats:
        return self.text.get(column, self.numerals.get(column, self.X[:, column]))

    @property
    def target(self) -> Cells | Floats | None:
        return self.labels if self.y is None else self.numerals.get(TARGET, self.y)


_VECTORS = [each.name for each in fields(Table) if each.metadata == _BY_ROW]


def ranges_of(*tables: Table | None) -> Ranges:
    """Returns each column's range over all the tables, if it has a finite value."""
    limits = np.array([table.without_weightless_rows().limits for table in tables if table])
    lows, highs = np.fmin.reduce(limits[:, 0]).tolist(), np.fmax.reduce(limits[:, 1]).tolist()
    words = {column for table in tables if table for column in table.text.keys() - table.times}
    pairs = enumerate(zip(lows, highs, strict=True))
    return {
        column: (low, high) for column, (low, high) in pairs if low <= high and column not in words
    }


@np.errstate(all="ignore")
def best_constant_loss(table: Table, loss: Metric) -> float:
    """Returns the mean loss of the constant that does best on these rows."""
    assert table.y is not None
    return float(LOSSES[loss].best_constant(table.y, table.unit_weights()))
