"""A table of any format, as named columns whose cells can be read as numbers or as labels."""

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import plain_label
from permprune_files import numbers
from permprune_files.sources import FileError

_CELLS_SAMPLED = 1000
_INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")
_DATE_NAME = re.compile(r"(?i)(\b|_)(date|datum|day|datetime|timestamp)(\b|_)")
_DATE_NUMBER = re.compile(r"([2-6]\d{4}|(19|20)\d{6})([.,]\d+)?")

Column = list[str] | Floats  # as typed, or as a format with types stores it


@dataclass(frozen=True)
class Conventions:
    """What the user has stated about the files. The rest is worked out."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    worksheet: str | None = None


@dataclass
class Sheet:
    source: str
    names: list[str]
    has_header: bool  # if not, the names are only the columns' numbers
    lines: Sequence[int]
    columns: list[Column]
    stated_mark: str | None = None
    usual_mark: str | None = "."  # if no cell is sure of one
    notes: list[str] = field(default_factory=list)
    nominal: Sequence[str] = ()  # the columns that the file declares to hold categories
    advice: str = ""  # for when it has too few columns

    def find(self, name: str) -> int:
        name = unicodedata.normalize("NFC", name.strip())
        if name not in self._places:
            known = ", ".join(map(quoted, self.names[:30]))
            raise FileError(f"{self.source} has no column {quoted(name)}. Its columns are {known}.")
        return self._places[name]

    def name_for(self, typed: str) -> str:
        """The column of that name, or else the one that differs from it only in letter case."""
        typed = unicodedata.normalize("NFC", typed.strip())
        alike = [name for name in self.names if name.casefold() == typed.casefold()]
        return alike[0] if len(alike) == 1 else self.names[self.find(typed)]

    def fault(self, row: int, column: int, problem: str) -> FileError:
        place = f"{self.source}, row {self.lines[row]}, column {quoted(self.names[column])}"
        return FileError(f"{place}: {quoted(str(self.columns[column][row]))} {problem}.")

    def numbers(self, column: int) -> Floats:
        cells = self.columns[column]
        if isinstance(cells, np.ndarray):
            return cells
        values = np.empty(len(self.lines))
        for row, cell in enumerate(cells):
            try:
                values[row] = numbers.to_number(cell, self._mark, self.stated_mark is not None)
            except ValueError as problem:
                raise self.fault(row, column, str(problem)) from None
        return values

    def labels(self, column: int) -> list[float | str | None]:
        """Classes or categories, as they were typed. Among numbers, `NA` is a missing one."""
        cells = self.columns[column]
        if isinstance(cells, np.ndarray):
            return [None if math.isnan(cell) else plain_label(cell) for cell in cells.tolist()]
        among_numbers = self.is_all_numbers(column)
        return [
            None if not cell or (among_numbers and numbers.is_missing(cell)) else cell
            for cell in cells
        ]

    def is_all_numbers(self, column: int) -> bool:
        return all(map(numbers.is_number, self._present(column)))

    def is_numeric(self, column: int) -> bool:
        """Most cells decide, so that a stray word is reported and does not hide the column."""
        present = self._present(column)
        return 2 * sum(map(numbers.is_number, present)) >= len(present)

    def is_spoilt(self, column: int) -> bool:
        present = self._present(column)
        is_mostly = 2 * sum(map(numbers.is_spoilt_number, present)) > len(present)
        return is_mostly and not all(map(numbers.is_date, present[:20]))

    def is_text(self, column: int) -> bool:
        return self.is_empty(column) or not (self.is_numeric(column) or self.is_spoilt(column))

    def has_dates_as_numbers(self, column: int) -> bool:
        """Named as a date, with a spreadsheet's day counts or with numbers such as 20240131."""
        cells = self.columns[column][:_CELLS_SAMPLED]
        return bool(_DATE_NAME.search(self.names[column])) and all(
            _DATE_NUMBER.fullmatch(str(cell)) for cell in cells if cell
        )

    def is_empty(self, column: int) -> bool:
        cells = self.columns[column]
        return bool(np.isnan(cells).all()) if isinstance(cells, np.ndarray) else not any(cells)

    def select(self, rows: Bools) -> "Sheet":
        if rows.all():
            return self
        columns = [
            cells[rows] if isinstance(cells, np.ndarray) else list(itertools.compress(cells, rows))
            for cells in self.columns
        ]
        lines = list(itertools.compress(self.lines, rows))
        return replace(self, lines=lines, columns=columns, usual_mark=self._mark)

    def without_unnamed_columns(self) -> "Sheet":
        """Such as a saved row index."""
        for at in reversed(range(len(self.names))):
            if self.names[at] in _INDEX_NAMES:
                if not self.is_empty(at):
                    self.notes.append(
                        f"Left out column {at + 1} of {self.source}, which has no name."
                    )
                del self.names[at], self.columns[at]
        for name, uses in Counter(self.names).most_common(1):
            if uses > 1:
                raise FileError(f"{self.source} has {uses} columns called {quoted(name)}.")
        if not self.names:
            raise FileError(f"{self.source} has no named column.")
        return self

    def _present(self, column: int) -> list[str]:
        """The first cells that are text and are not missing."""
        cells = self.columns[column]
        present = (
            ()
            if isinstance(cells, np.ndarray)
            else itertools.filterfalse(numbers.is_missing, cells)
        )
        return list(itertools.islice(present, _CELLS_SAMPLED))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _mark(self) -> str | None:
        cells = (cell for at in range(len(self.names)) for cell in self._present(at))
        return self.stated_mark or numbers.decimal_mark(cells) or self.usual_mark
