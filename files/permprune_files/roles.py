"""The roles that a sheet's columns can have, and the rows of a request that follow from them."""

import itertools
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from permprune_core.trees.arrays import Bools
from permprune_core.trees.errors import quoted
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError

_NAMED_IN_A_NOTE = 8
NOT_TO_USE_THEM = "To do without them, give it to --ignore."


@dataclass(frozen=True)
class Measuring:
    """How the rows were measured: the columns of their groups and their error bars."""

    group: str | None = None
    sigma: str | None = None
    blocks: int | None = None  # so many consecutive rows make a group
    is_sigma_stated: bool = True  # or else its column was picked by its name

    def with_error_bars(self, column: str | None) -> "Measuring":
        return replace(self, sigma=column, is_sigma_stated=False)

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.group, self.sigma) if name]

    def fields(self, sheet: Sheet) -> dict[str, Any]:
        found = {}
        if self.group:
            found["groups"] = complete(sheet, self.group, sheet.labels(sheet.find(self.group)))
        if self.blocks:  # each file's are its own
            rows = range(len(sheet.lines))
            found["groups"] = [f"{sheet.source} {row // self.blocks}" for row in rows]
        if self.sigma:
            try:
                found["sigma"] = _standard_errors(sheet, self.sigma)
            except FileError as error:
                advice = f" {quoted(self.sigma)} was taken for the error bars. {NOT_TO_USE_THEM}"
                raise FileError(f"{error}{advice * (not self.is_sigma_stated)}") from None
        return found


def _standard_errors(sheet: Sheet, name: str) -> Any:
    column = sheet.find(name)
    errors = complete(sheet, name, sheet.numbers(column))
    for row in np.flatnonzero(errors <= 0)[:1]:
        raise sheet.fault(row, column, "is not above 0, as a standard error must be")
    return errors


@dataclass(frozen=True)
class Roles:
    """By name, so that a holdout file may order its columns differently."""

    target: str | None
    weight: str | None
    features: list[str]
    has_names: bool  # if not, the trees know the features by position alone
    labelled: set[str]  # the columns that are read as labels, and not as numbers
    notes: list[str]
    unread: Collection[str] = ()  # features that may hold anything
    in_formulas: Collection[str] = ()  # features without which some formula has no value
    measuring: Measuring = Measuring()

    def whole_rows(self, sheet: Sheet) -> tuple[Bools, list[str]]:
        """The rows on which every formula can be scored, and a note on any others.

        A column that is all empty is left to fail the formulas that read it.
        """
        gaps = {
            name: np.isnan(sheet.numbers(sheet.find(name)))
            for name in self.features
            if name in self.in_formulas
        }
        gaps = {name: own for name, own in gaps.items() if own.any() and not own.all()}
        if not gaps:
            return np.ones(len(sheet.lines), dtype=np.bool_), []
        is_whole = ~np.any(list(gaps.values()), axis=0)
        places = []
        for name, own in gaps.items():
            lines = list(itertools.compress(sheet.lines, own))
            places.append(f"row{'s' * (len(lines) > 1)} {some(lines)}, column {quoted(name)}")
        problem = f"a formula reads a missing value: {some(places, '; ')}."
        if not is_whole.any():
            raise FileError(f"In every row of {sheet.source}, {problem}")
        count = f"{np.sum(~is_whole):,} of the {len(is_whole):,} rows of {sheet.source}"
        return is_whole, [f"Left out {count} for all the models, as {problem}"]

    def whole_data(self, sheet: Sheet) -> tuple[dict[str, Any], list[str]]:
        """As `data` but with only the `whole_rows`, and the note on any others."""
        is_whole, notes = self.whole_rows(sheet)
        return self.data(sheet.select(is_whole)), notes

    def data(self, sheet: Sheet) -> dict[str, Any]:
        """The fields of a request's rows."""
        columns = [self._cells(sheet, name) for name in self.features]
        X = np.array(columns, dtype=object if self.labelled & {*self.features} else np.float64).T
        y, weight = (
            name and complete(sheet, name, self._cells(sheet, name))
            for name in (self.target, self.weight)
        )
        names = self.features if self.has_names else None
        return {"columns": names, "X": X, "y": y, "sample_weight": weight} | self.measuring.fields(
            sheet
        )

    def _cells(self, sheet: Sheet, name: str) -> Any:
        if name in self.unread:
            return np.full(len(sheet.lines), np.nan)
        return (sheet.labels if name in self.labelled else sheet.numbers)(sheet.find(name))


def some(items: Sequence[object], separator: str = ", ") -> str:
    listed = separator.join(map(str, items[:_NAMED_IN_A_NOTE]))
    return listed + f"{separator}..." * (len(items) > _NAMED_IN_A_NOTE)


def complete(sheet: Sheet, name: str, cells: Any) -> Any:
    is_absent = (
        ~np.isfinite(cells) if isinstance(cells, np.ndarray) else [cell is None for cell in cells]
    )
    for row in np.flatnonzero(is_absent)[:1]:
        raise sheet.fault(
            row, sheet.find(name), "is missing or not finite, but every row needs this value"
        )
    return cells


def too_few_columns(sheet: Sheet) -> FileError:
    return FileError(f"{sheet.source} needs a feature and a target.{sheet.advice}")


@dataclass(frozen=True)
class Stated:
    """The roles that the user has given to columns."""

    target: str | None = None
    weight: str | None = None
    ignored: Sequence[str] = ()
    measuring: Measuring = Measuring()

    def as_spelt_in(self, sheet: Sheet) -> tuple["Stated", list[str]]:
        """With the sheet's own names, and a note on each that was typed in another letter case."""
        if self.measuring.group and self.measuring.blocks:
            raise FileError("Give either --group or --blocks.")
        typed = [self.target, self.weight, self.measuring.group, self.measuring.sigma]
        names = {each: sheet.name_for(each) for each in (*typed, *self.ignored) if each}
        target, weight, group, sigma = (names.get(each or "") for each in typed)
        notes = [
            f"{quoted(each)} was read as the column {quoted(name)}, which differs only in case."
            for each, name in names.items()
            if name not in unicodedata.normalize("NFC", each)
        ]
        measuring = Measuring(group, sigma, self.measuring.blocks)
        return Stated(target, weight, [names[n] for n in self.ignored if n], measuring), notes
