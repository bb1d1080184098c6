"""A data file as a header and rows of text cells."""

import csv
import io
import itertools
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import clevercsv
import numpy as np

from permprune_core.arrays import Floats
from permprune_core.errors import quoted
from permprune_files import numbers
from permprune_files.sources import FileError, read_text

_DELIMITERS = [",", ";", "\t", "|"]
_LINES_SAMPLED = 200

Row = tuple[int, list[str]]  # its line in the file, and its cells


@dataclass(frozen=True)
class Conventions:
    """What the user has stated about the files. The rest is worked out."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None


@dataclass
class Sheet:
    path: Path
    names: list[str]
    has_header: bool
    lines: list[int]
    columns: list[list[str]]
    stated_mark: str | None = None
    usual_mark: str | None = "."  # if no cell is sure of one
    notes: list[str] = field(default_factory=list)

    def find(self, name: str) -> int:
        name = unicodedata.normalize("NFC", name.strip())
        if name not in self.names:
            known = ", ".join(map(quoted, self.names[:30]))
            raise FileError(f"{self.path} has no column {quoted(name)}. Its columns are {known}.")
        return self.names.index(name)

    def fault(self, row: int, column: int, problem: str) -> FileError:
        place = f"{self.path}, row {self.lines[row]}, column {quoted(self.names[column])}"
        return FileError(f"{place}: {quoted(self.columns[column][row])} {problem}.")

    def numbers(self, column: int) -> Floats:
        values = np.empty(len(self.lines))
        for row, cell in enumerate(self.columns[column]):
            try:
                values[row] = numbers.to_number(cell, self._mark, self.stated_mark is not None)
            except ValueError as problem:
                raise self.fault(row, column, str(problem)) from None
        return values

    def cells(self, column: int) -> list[float | str | None]:
        """For classes and categories, which may be numbers or text."""
        if all(map(numbers.is_number, self._present(column))):
            return self.numbers(column).tolist()
        return [cell or None for cell in self.columns[column]]

    def is_numeric(self, column: int) -> bool:
        """Most cells decide, so that a stray word is reported and does not hide the column."""
        present = self._present(column)
        return 2 * sum(map(numbers.is_number, present)) >= len(present)

    def is_spoilt(self, column: int) -> bool:
        present = self._present(column)
        return 2 * sum(map(numbers.is_spoilt_number, present)) > len(present)

    def is_text(self, column: int) -> bool:
        return self.is_empty(column) or not (self.is_numeric(column) or self.is_spoilt(column))

    def is_empty(self, column: int) -> bool:
        return not any(self.columns[column])

    def _present(self, column: int) -> list[str]:
        cells = (cell for cell in self.columns[column] if not numbers.is_missing(cell))
        return list(itertools.islice(cells, 5 * _LINES_SAMPLED))

    @cached_property
    def _mark(self) -> str | None:
        cells = (cell for at in range(len(self.names)) for cell in self._present(at))
        return self.stated_mark or numbers.decimal_mark(cells) or self.usual_mark


def read_sheet(path: Path, conventions: Conventions) -> Sheet:
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    delimiter, rows = split_rows(path, read_text(path, conventions.encoding), conventions.delimiter)
    sheet = _tabulate(path, rows)
    sheet.stated_mark, sheet.usual_mark = conventions.decimal, None if delimiter == ";" else "."
    return sheet


def split_rows(path: Path, text: str, delimiter: str | None) -> tuple[str, list[Row]]:
    """The delimiter, and the rows that are not empty."""
    text = unicodedata.normalize("NFC", text)
    if (nul := text.find("\0")) >= 0:
        row = text.count("\n", 0, nul) + 1
        raise FileError(
            f"{path}, row {row}: a NUL character. The file is damaged, or needs --encoding."
        )
    if delimiter is None:
        sample = "".join(itertools.islice(io.StringIO(text, newline=None), _LINES_SAMPLED))
        detected = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
        delimiter = (detected and detected.delimiter) or ","
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # an equation may be long
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise FileError(f"{path}, row {reader.line_num}: {error}.") from None
    return delimiter, [row for row in rows if any(row[1])]


def _filled_width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells) if cell) + 1


def _tabulate(path: Path, rows: list[Row]) -> Sheet:
    if not rows:
        raise FileError(f"{path} is empty.")
    # The header is the first row with about as many cells filled as the rows below it have.
    [(usual, _)] = Counter(sum(map(bool, cells)) for _, cells in reversed(rows)).most_common(1)
    top = next(
        at
        for at, (_, cells) in enumerate(rows)
        if sum(map(bool, cells)) >= max(min(2, usual), usual - (not cells[0]))
        or all(map(numbers.is_number, filter(None, cells)))
        or (
            sum(map(bool, cells)) > 1
            and at + 1 < len(rows)
            and any(map(numbers.is_number, rows[at + 1][1]))
        )
    )
    notes = [f"Skipped row {line} of {path}, above the header." for line, _ in rows[:top]]
    (first_line, first), body = rows[top], rows[top + 1 :]
    has_header = not _is_data(first, body)
    if not has_header:
        body = rows[top:]
        notes.append(f"{path} has no header, so its columns are known by position.")
    if not body:
        raise FileError(f"{path} has a header but no rows.")

    width = _filled_width(first)
    [(length, _)] = Counter(len(cells) for _, cells in body).most_common(1)
    for line, cells in body:
        # A row that is longer or shorter than the rest has lost or gained a cell somewhere.
        if (
            len(cells) < width
            or _filled_width(cells) > width
            or (len(cells) != length and not cells[width - 1])
        ):
            count = len(cells) if len(cells) < width else max(_filled_width(cells), len(cells))
            column = quoted(first[count]) if count < width and has_header else width + 1
            raise FileError(
                f"{path}, row {line}, column {column}: the row has {count} cells, but row "
                f"{first_line} has {width}. If the cells are split wrongly, give the --delimiter."
            )
    names = first[:width] if has_header else [str(at + 1) for at in range(width)]
    columns = [[cells[at] for _, cells in body] for at in range(width)]
    return _named(Sheet(path, names, has_header, [line for line, _ in body], columns, notes=notes))


def _is_data(first: list[str], body: list[Row]) -> bool:
    """Whether the first row has numbers, and only such words as recur below it."""
    words = [
        (at, c)
        for at, c in enumerate(first)
        if not numbers.is_number(c) and not numbers.is_missing(c)
    ]
    return any(map(numbers.is_number, first)) and all(
        any(cells[at : at + 1] == [word] for _, cells in body) for at, word in words
    )


def _named(sheet: Sheet) -> Sheet:
    """Drop columns without a name, such as a saved row index."""
    for at in reversed(range(len(sheet.names))):
        if sheet.names[at] in ("", "Unnamed: 0", "__index_level_0__"):
            if not sheet.is_empty(at):
                sheet.notes.append(f"Left out column {at + 1} of {sheet.path}, which has no name.")
            del sheet.names[at], sheet.columns[at]
    for name, uses in Counter(sheet.names).most_common(1):
        if uses > 1:
            raise FileError(f"{sheet.path} has {uses} columns called {quoted(name)}.")
    if not sheet.names:
        raise FileError(f"{sheet.path} has no named column.")
    return sheet


def _read_parquet(path: Path) -> Sheet:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(path).read()
    except (OSError, pyarrow.ArrowException) as error:
        raise FileError(f"{path}: {error}") from None
    if not table.num_rows:
        raise FileError(f"{path} has no rows.")
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.drop_columns([name for name in index if isinstance(name, str)])
    columns = [
        ["" if c is None else str(c) for c in column.to_pylist()] for column in table.columns
    ]
    lines = list(range(1, table.num_rows + 1))
    return _named(Sheet(path, list(table.column_names), True, lines, columns, stated_mark="."))
