"""Splits text into rows of cells."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator

import clevercsv

from permprune_core.trees.errors import quoted
from permprune_files import numbers
from permprune_files.sources import FileError

SPACES = " "  # as a delimiter: any run of spaces and tabs
_DELIMITERS = [",", ";", "\t", "|"]
_RARE_DELIMITERS = [":", "^", "~", "#", "&", "/"]
_LINES_SAMPLED = 200
_END = "\x03"  # a last line, which an unclosed quote swallows

Row = tuple[int, list[str]]  # its first line in the file, and its cells


def split_rows(name: str, text: str, delimiter: str) -> list[Row]:
    """Those that are not empty."""
    *rows, (line, last) = _rows(name, f"{text}\n{_END}", delimiter)
    if last == [_END]:
        line = _runaway_quote(rows, delimiter)
    if line:
        raise FileError(
            f'{name}, row {line}: a quotation mark (") opens a cell but does not close it, so the '
            "rows below would be lost. Close it or remove it."
        )
    return rows


def _rows(name: str, text: str, delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # an equation may be long
    lines: Iterator[str] = io.StringIO(text, newline="")
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise FileError(f"{name}, row {line}: {error}.") from None


def _runaway_quote(rows: list[Row], delimiter: str) -> int:
    """The line of a cell that holds whole rows, because only a later stray quote ends it, or 0."""
    width, sample = usual_width(rows), rows[-_LINES_SAMPLED:]
    numeric = _numbers_in(sample) // max(1, len(sample))
    for line, cells in rows if width > 1 else ():
        for inner in (each for cell in cells if "\n" in cell for each in cell.splitlines()[1:]):
            pieces = [each.strip() for each in inner.split(delimiter)]
            if len(pieces) >= width and sum(map(numbers.is_number, pieces)) >= numeric:
                return line
    return 0


def usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in reversed(rows))
    return widths.most_common(1)[0][0] if rows else 0


def _numbers_in(rows: list[Row]) -> int:
    return sum(numbers.is_number(cell) for _, cells in rows for cell in cells)


def _sample_of(text: str) -> str:
    return "".join(itertools.islice(io.StringIO(text, newline=None), _LINES_SAMPLED))


def _is_table(rows: list[Row], share: float) -> bool:
    width = usual_width(rows)
    return width > 1 and sum(len(cells) == width for _, cells in rows) >= share * len(rows)


def delimiter_of(text: str) -> str:
    sample = _sample_of(text)
    detected = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    delimiter = (detected and detected.delimiter) or ","
    rows, spaced = (list(_rows("", sample, each)) for each in (delimiter, SPACES))
    cells = [cell for _, own in rows for cell in own]
    if usual_width(rows) <= 1:
        is_spaced = 2 * _numbers_in(rows) < len(cells)
    else:
        is_spaced = _numbers_in(spaced) > _numbers_in(rows) and any(map(numbers.are_several, cells))
    return SPACES if is_spaced and _is_table(spaced, 0.6) else delimiter


def advice_on(text: str, delimiter: str) -> str:
    """Only if another delimiter gives a table."""
    sample = _sample_of(text)
    for other in (*_DELIMITERS, *_RARE_DELIMITERS):
        if other != delimiter and _is_table(list(_rows("", sample, other)), 1):
            spelt = "tab" if other == "\t" else quoted(other)
            return f" If its cells are split wrongly, try --delimiter {spelt}."
    return ""
