"""Holds a table of any format, as named columns that can be read as numbers or as labels."""

import heapq
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, field_validator

from permprune_core.text.dates import read_times
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import Cells, plain_label
from permprune_files import numbers
from permprune_files.sources import FileError

_CELLS_SAMPLED = 1000
_INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")
_DATE_NAME = re.compile(r"(?i)(\b|_)(date|datum|day|datetime|timestamp)(\b|_)")
_DATE_NUMBER = re.compile(r"([2-6]\d{4}|(19|20)\d{6})([.,]\d+)?")
_PACKED_DATE = re.compile(r"^((?:19|20)\d\d)(\d\d)(\d\d)$")
_NEEDED = "is missing or not finite, but every row needs this value"

_MOST_FAULTS = 20  # in one message

Column = list[str] | Floats  # as typed, or as a format with types stores it


class BadCellsError(FileError):
    """Names the cells that cannot be read, from the top."""

    def __init__(self, sheet: "Sheet", problems: Mapping[tuple[int, int], str]) -> None:
        self.problems = problems  # by row and column
        lines = [
            f"{sheet.source}, row {sheet.lines[row]}, column {quoted(sheet.names[column])}: "
            f"{quoted(str(sheet.columns[column][row]))} {problems[row, column]}."
            for row, column in heapq.nsmallest(_MOST_FAULTS, problems)
        ]
        if more := len(problems) - len(lines):
            lines.append(f"Further cells that are at fault: {more:,}.")
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[Any, ...]:
        return FileError, self.args


class Conventions(BaseModel, frozen=True, extra="forbid"):
    """What the user has stated about the files. The rest is worked out."""

    delimiter: str | None = Field(default=None, description="One character, `tab` or `space`.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    encoding: str | None = Field(default=None, description="Of every text file, such as cp1250.")
    header: bool | None = Field(
        default=None, description="Whether the first row names the columns."
    )
    sheet: str | None = Field(default=None, description="Of a workbook. The first by default.")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, typed: str | None) -> str | None:
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(typed or "", typed)
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError("expected one character, `tab` or `space`")
        return delimiter


@dataclass
class Sheet:
    """A file's table, before any column has a role. `lines` has each row's line in the file."""

    source: str
    names: list[str]
    has_header: bool  # if not, the names are only the columns' numbers
    lines: Sequence[int]
    columns: list[Column]
    stated_mark: str | None = None
    usual_mark: str | None = "."  # if no cell is sure of one
    notes: list[str] = field(default_factory=list)
    nominal: Sequence[str] = ()  # the columns that the file declares to hold categories

    def find(self, name: str) -> int:
        """Returns the place of the column that has this name."""
        name = unicodedata.normalize("NFC", name.strip())
        if name not in self._places:
            known = ", ".join(map(quoted, self.names[:30]))
            raise FileError(f"{self.source} has no column {quoted(name)}. Its columns are {known}.")
        return self._places[name]

    def name_for(self, typed: str) -> str:
        """Returns the name of the column that is meant, which may differ in letter case."""
        typed = unicodedata.normalize("NFC", typed.strip())
        alike = [name for name in self.names if name.casefold() == typed.casefold()]
        return alike[0] if len(alike) == 1 else self.names[self.find(typed)]

    def read(self, readers: Iterable[tuple[Callable[["Sheet", int], Any], str]]) -> list[Any]:
        """Reads each named column with its reader, or names the bad cells of them all."""
        columns, problems = [], dict[tuple[int, int], str]()
        for reader, name in readers:
            try:
                columns.append(reader(self, self.find(name)))
            except BadCellsError as error:
                problems |= error.problems
        if problems:
            raise BadCellsError(self, problems)
        return columns

    def too_few_columns(self, problem: str = "needs a feature and a target") -> FileError:
        """Returns the error, which suggests a delimiter if each row was left in one piece."""
        first = str(self.columns[0][0])
        advice = delimiter_advice(self.names if self.has_header else [first], first)
        return FileError(f"{self.source} {problem}.{advice if len(self.names) == 1 else ''}")

    def numbers(self, column: int, *rules: tuple[Callable[[Floats], Bools], str]) -> Floats:
        """Returns a column's numbers. A rule is a test of them, and what is wrong if it fails."""
        cells, problems = self.columns[column], dict[tuple[int, int], str]()
        values = cells if isinstance(cells, np.ndarray) else np.empty(len(cells))
        for row, cell in enumerate(cells) if isinstance(cells, list) else ():
            try:
                values[row] = numbers.to_number(cell, self._mark, self.stated_mark is not None)
            except ValueError as problem:
                values[row], problems[row, column] = np.nan, str(problem)
        for holds, wrong in rules:
            for row in np.flatnonzero(~holds(values)).tolist():
                problems.setdefault((row, column), wrong)
        if problems:
            raise BadCellsError(self, problems)
        return values

    def gaps(self, column: int) -> Bools:
        """Marks the missing cells of a column of numbers."""
        if isinstance(cells := self.columns[column], np.ndarray):
            return np.isnan(cells)
        return np.fromiter(map(numbers.is_missing, cells), np.bool_, len(cells))

    def labels(self, column: int) -> Cells:
        """Returns classes or categories as they were typed. Among numbers, `NA` is missing."""
        cells = self.columns[column]
        if isinstance(cells, np.ndarray):
            labels = [None if math.isnan(cell) else plain_label(cell) for cell in cells.tolist()]
        elif self.is_all_numbers(column):
            labels = [None if numbers.is_missing(cell) else cell for cell in cells]
        else:
            labels = [cell or None for cell in cells]
        return np.array(labels, dtype=object)

    def times(self, column: int) -> Cells:
        """Returns dates or clock times as they were typed, but 20240131 as 2024-01-31."""
        texts = [None if cell is None else str(cell) for cell in self.labels(column).tolist()]
        known = (None if text is None or numbers.is_missing(text) else text for text in texts)
        return np.array([t and _PACKED_DATE.sub(r"\1-\2-\3", t) for t in known], dtype=object)

    def holds_times(self, column: int) -> bool:
        """Tells whether a column has dates or clock times, and not numbers that count such."""
        if not (self.is_text(column) or self.has_dates_as_numbers(column)):
            return False
        first = Sheet(self.source, [""], False, [], [self.columns[column][:_CELLS_SAMPLED]])
        return read_times(first.times(0)) is not None

    def every_number(self, column: int) -> Floats:
        """Returns the numbers of a column that may lack none."""
        return self.numbers(column, (np.isfinite, _NEEDED))

    def standard_errors(self, column: int) -> Floats:
        is_positive = (lambda errors: errors > 0), "is not above 0, as a standard error must be"
        return self.numbers(column, (np.isfinite, _NEEDED), is_positive)

    def every_label(self, column: int) -> Cells:
        """Returns the labels of a column that may lack none."""
        labels = self.labels(column)
        if gaps := {(row, column): _NEEDED for row, each in enumerate(labels) if each is None}:
            raise BadCellsError(self, gaps)
        return labels

    def is_all_numbers(self, column: int) -> bool:
        return all(map(numbers.is_number, self._present(column)))

    def is_numeric(self, column: int) -> bool:
        """Tells whether most cells are numbers, so that a stray word does not hide the column."""
        present = self._present(column)
        return 2 * sum(map(numbers.is_number, present)) >= len(present)

    def is_text(self, column: int) -> bool:
        """Tells whether a column holds words, dates or nothing. `3 kg` is a spoilt number."""
        if self.is_numeric(column):
            return self.is_empty(column)
        present = self._present(column)
        is_spoilt = 2 * sum(map(numbers.is_spoilt_number, present)) > len(present)
        return not is_spoilt or all(map(numbers.is_date, present[:20]))

    def has_dates_as_numbers(self, column: int) -> bool:
        """Tells whether a column is named as a date, and holds day counts or such as 20240131."""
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
        """Drops the columns that have no name, such as a saved row index, and checks the rest."""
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
        """Returns the first cells that are text and are not missing."""
        if isinstance(cells := self.columns[column], np.ndarray):
            return []
        present = itertools.filterfalse(numbers.is_missing, cells)
        return list(itertools.islice(present, _CELLS_SAMPLED))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _mark(self) -> str | None:
        cells = (cell for at in range(len(self.names)) for cell in self._present(at))
        return self.stated_mark or numbers.decimal_mark(cells) or self.usual_mark


def delimiter_advice(header: list[str], row: str) -> str:
    """Suggests a sign that is found both inside a header of one cell and in a row."""
    signs = [
        sign for sign in ";\t|:^~#&/," if len(header) == 1 and sign in header[0] and sign in row
    ]
    if not signs:
        return ""
    spelt = "tab" if signs[0] == "\t" else quoted(signs[0])
    return f" If its cells are split wrongly, try --delimiter {spelt}."
