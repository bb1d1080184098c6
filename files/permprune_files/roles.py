"""The roles that a sheet's columns can have, and the table that follows from them."""

import itertools
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from permprune_core.trees.arrays import Bools
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import Cells, canonical
from permprune_core.trees.table import Table
from permprune_files.sheet import BadCellsError, Sheet
from permprune_files.sources import FileError

NOT_TO_USE_THEM = "To do without them, give it to --ignore."
COLUMN_LISTS = ("inputs", "categorical")  # fields of a request that are stated as roles
_NAMED_IN_A_NOTE = 8


def _groups(sheet: Sheet, column: int) -> Cells:
    return np.array(list(map(cache(canonical), sheet.every_label(column))), dtype=object)


# Each role that gives every row a value: the table's field for it, and the column's reader.
_VECTORS: dict[str, tuple[str, Callable[[Sheet, int], Any]]] = {
    "weight": ("weight", Sheet.every_number),
    "group": ("groups", _groups),
    "sigma": ("sigma", Sheet.standard_errors),
}


class StatedRoles(BaseModel, frozen=True, extra="forbid"):
    """The columns to which the user has given a role. The flags are made from these fields."""

    target: str | None = Field(
        default=None, description="The column to predict: a formula's left side, or the last."
    )
    weight: str | None = Field(default=None, description="A column of row weights.")
    sigma: str | None = Field(default=None, description="A column of the target's standard errors.")
    group: str | None = Field(
        default=None, description="A column that labels rows which belong together."
    )
    blocks: int | None = Field(
        default=None, ge=1, description="For a series: the rows in each group."
    )
    ignore: list[str] = Field(default=[], description="A column to leave out. May repeat.")
    inputs: list[str] = Field(default=[], description="The only columns to use as inputs.")
    categorical: list[str] = Field(
        default=[], description="For a table alone: columns whose numbers only name categories."
    )

    @property
    def by_role(self) -> dict[str, str]:
        """Returns the target's column and those of the per-row vectors, where they are known."""
        return {role: name for role in ("target", *_VECTORS) if (name := getattr(self, role))}

    @property
    def categories(self) -> list[str]:
        """Returns the columns that a search must take for categories. That of the groups is one."""
        return [
            *self.categorical,
            *([self.group] if self.group and self.group not in self.inputs else []),
        ]

    def other_columns(self, sheet: Sheet) -> list[str]:
        taken = {*self.by_role.values(), *self.ignore}
        return [name for name in sheet.names if name not in taken]

    def as_spelt_in(self, sheet: Sheet) -> tuple["StatedRoles", list[str]]:
        """Returns these roles in the sheet's spelling, and a note on each change of letter case."""
        if self.group and self.blocks:
            raise FileError("Give either --group or --blocks.")
        if self.sigma and self.weight:
            raise FileError("The error bars set the weights, so leave out `sample_weight`.")
        lists = {role: _split(getattr(self, role), sheet) for role in ("ignore", *COLUMN_LISTS)}
        stated = itertools.chain(self.by_role.values(), *lists.values())
        names = {typed: sheet.name_for(typed) for typed in stated}
        notes = [
            f"{quoted(typed)} was read as the column {quoted(name)}, which differs only in case."
            for typed, name in names.items()
            if name not in unicodedata.normalize("NFC", typed)
        ]
        spelt = {role: names[typed] for role, typed in self.by_role.items()}
        roles = self.updated(
            **{r: [names[typed] for typed in own] for r, own in lists.items()}, **spelt
        )
        taken = {*roles.by_role.values(), *roles.ignore} - {roles.group}
        for name in taken.intersection([*roles.inputs, *roles.categorical]):
            raise FileError(f"{quoted(name)} cannot be an input and have another role too.")
        return roles, notes

    def updated(self, **roles: Any) -> "StatedRoles":
        return self.model_copy(update=roles)


def _split(items: list[str], sheet: Sheet) -> list[str]:
    """Returns the names in a flag's values, which commas part unless a column has them."""
    parts = ([item] if item.strip() in sheet.names else item.split(",") for item in items)
    return [name for own in parts for name in own if name.strip()]


@dataclass(frozen=True)
class ColumnRoles:
    """Every column's role. They go by name, so that a holdout file may have another order."""

    stated: StatedRoles  # and completed with the target and the error bars that were worked out
    features: list[str]
    labelled: set[str]  # the columns that are read as labels, and not as numbers
    notes: list[str]
    has_names: bool = True  # if not, the trees know the features by position alone
    unread: Collection[str] = ()  # features that may hold anything
    in_formulas: Collection[str] = ()  # features without which some formula has no value
    needless: Collection[str] = ()  # features that no model reads, by name or by position
    is_sigma_guessed: bool = False  # from its column's name
    timed: Collection[str] = ()  # features that hold dates or clock times

    @property
    def target(self) -> str | None:
        return self.stated.target

    def table(self, sheet: Sheet) -> Table:
        """Reads all the rows of a sheet. A labelled column is text, whatever it spells."""
        has_classes = self.target in self.labelled
        target = ("labels", Sheet.every_label) if has_classes else ("y", Sheet.every_number)
        roles = [(*_VECTORS.get(role, target), name) for role, name in self.stated.by_role.items()]
        features = {at: name for at, name in enumerate(self.features) if name not in self.unread}
        readers = [(self._reader_of(name), name) for name in features.values()]
        try:
            columns = sheet.read([*readers, *((read, name) for _, read, name in roles)])
        except BadCellsError as error:
            at_fault = {sheet.names[column] for _, column in error.problems}
            if not (self.is_sigma_guessed and self.stated.sigma in at_fault):
                raise
            guess = f"{quoted(self.stated.sigma)} was taken for the error bars."
            raise FileError(f"{error} {guess} {NOT_TO_USE_THEM}") from None
        X, text = np.full((len(sheet.lines), len(self.features)), np.nan, order="F"), {}
        for at, cells in zip(features, columns, strict=False):
            if cells.dtype == object:
                text[at] = cells
            else:
                X[:, at] = cells
        vectors = {role[0]: own for role, own in zip(roles, columns[len(features) :], strict=True)}
        if size := self.stated.blocks:  # each file's are its own
            blocks = [f"{sheet.source} {row // size}" for row in range(len(X))]
            vectors["groups"] = np.array(blocks, dtype=object)
        names = tuple(self.features) if self.has_names else None
        return Table(X, names=names, text=text, **vectors)

    def _reader_of(self, feature: str) -> Callable[[Sheet, int], Any]:
        if feature in self.timed:
            return Sheet.times
        return Sheet.labels if feature in self.labelled else Sheet.numbers

    def scorable_table(self, sheet: Sheet) -> tuple[Table, list[str]]:
        """Reads only the `scorable_rows`, and returns the note on any others too."""
        is_scorable, notes = self.scorable_rows(sheet)
        return self.table(sheet.select(is_scorable)), notes

    def scorable_rows(self, sheet: Sheet) -> tuple[Bools, list[str]]:
        """Marks the rows that have a target and every formula's value, with a note on others."""
        is_scorable, places = np.ones(len(sheet.lines), dtype=np.bool_), []
        needed = [name for name in self.features if name in self.in_formulas]
        needed += [self.target] if self.target and self.target not in self.labelled else []
        for name in needed:
            is_gap = sheet.gaps(sheet.find(name))
            if is_gap.any() and not is_gap.all():  # an empty column fails its formulas instead
                is_scorable &= ~is_gap
                lines = list(itertools.compress(sheet.lines, is_gap))
                noun = "rows" if len(lines) > 1 else "row"
                places.append(f"{noun} {short_list(lines)}, column {quoted(name)}")
        problem = f"a value that is needed is missing: {short_list(places, '; ')}."
        if not is_scorable.any():
            raise FileError(f"In every row of {sheet.source}, {problem}")
        count = f"{np.sum(~is_scorable):,} of the {len(is_scorable):,} rows of {sheet.source}"
        return is_scorable, [f"Left out {count}, as {problem}"] if places else []


def short_list(items: Sequence[object], separator: str = ", ") -> str:
    """Joins the first few items, and puts dots for the rest."""
    shown = [*items[:_NAMED_IN_A_NOTE], "..."] if len(items) > _NAMED_IN_A_NOTE else items
    return separator.join(map(str, shown))
