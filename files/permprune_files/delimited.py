"""Splits text into rows of cells."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

import clevercsv

from permprune_files import numbers
from permprune_files.pattern import COMMENT_SIGNS, Row, pattern_of, without_comments
from permprune_files.sources import FileError

SPACES = " "  # as a delimiter: any run of spaces and tabs
_DELIMITERS = [",", ";", "\t", "|"]
_LINES_SAMPLED, _LINES_SEARCHED = 200, 2000
_GAPS_BETWEEN_NAMES = [re.compile(r"\s{2,}|\t"), re.compile(r"\s++(?![(\[])")]
_END = "\x03"  # a last line, which an unclosed quote swallows


def split_rows(name: str, text: str, delimiter: str) -> list[Row]:
    """Returns the rows that are not empty, and refuses a quotation mark that swallows some."""
    *rows, (line, last) = _rows(f"{text}\n{_END}", delimiter)
    if last == [_END]:
        line = _runaway_quote(rows, delimiter)
    if line:
        raise FileError(
            f'{name}, row {line}: a quotation mark (") opens a cell but does not close it, so the '
            "rows below would be lost. Close it or remove it."
        )
    return _with_whole_names(rows, text) if delimiter == SPACES else rows


def _with_whole_names(rows: list[Row], text: str) -> list[Row]:
    """Splits anew the rows of words that spaces cut too finely, as in `Time (s)  Peak load`."""
    lines = list(itertools.islice(io.StringIO(text, newline=""), _LINES_SEARCHED))
    width = pattern_of(rows).width if rows else 0
    for line, cells in itertools.takewhile(lambda row: row[0] <= len(lines), rows):
        if len(cells) > width > 1 and not any(map(numbers.is_number, cells)):
            sign = cells[:1] if cells[0] in COMMENT_SIGNS else []
            written = lines[line - 1].strip().removeprefix("".join(sign)).strip()
            splits = (gap.split(written) for gap in _GAPS_BETWEEN_NAMES)
            cells[:] = next(([*sign, *own] for own in splits if len(own) == width), cells)
    return rows


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # an equation may be long
    lines: Iterator[str] = io.StringIO(text, newline="")
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        if any(stripped := list(map(str.strip, cells))):
            yield line, stripped
        line = reader.line_num + 1


def _runaway_quote(rows: list[Row], delimiter: str) -> int:
    """Returns the line of a cell that holds whole rows, up to a later stray quote, or else 0."""
    width, sample = _usual_width(rows), rows[-_LINES_SAMPLED:]
    numeric = _numbers_in(sample) // max(1, len(sample))
    for line, cells in rows if width > 1 else ():
        for inner in (each for cell in cells if "\n" in cell for each in cell.splitlines()[1:]):
            pieces = [each.strip() for each in inner.split(delimiter)]
            if len(pieces) >= width and sum(map(numbers.is_number, pieces)) >= numeric:
                return line
    return 0


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in reversed(rows))
    return widths.most_common(1)[0][0] if rows else 0


def _numbers_in(rows: list[Row]) -> int:
    return sum(numbers.is_number(cell) for _, cells in rows for cell in cells)


def delimiter_of(text: str) -> str:
    """Works out the delimiter of the data, which the lines around it need not share."""
    lines = itertools.islice(io.StringIO(text, newline=None), _LINES_SEARCHED)
    written = list(filter(str.strip, lines))
    samples = filter(None, ["".join(written[:_LINES_SAMPLED]), _lines_of_figures(written)])
    guesses = list(dict.fromkeys(map(_guess_delimiter, dict.fromkeys(samples)))) or [","]
    if len(guesses) == 1:
        return guesses[0]
    return max(guesses, key=lambda guess: _weight_of_table("".join(written), guess))


def _lines_of_figures(lines: list[str]) -> str:
    """Returns the start of the longest run of lines that are mostly digits, and the line above."""

    def is_mostly_digits(at: int) -> bool:
        start = lines[at][:100]
        return sum(map(str.isdigit, start)) > sum(map(str.isalpha, start))

    groups = itertools.groupby(range(len(lines)), is_mostly_digits)
    run = max((list(own) for are_so, own in groups if are_so), key=len, default=[])
    return "".join(lines[max(0, run[0] - 1) : run[-1] + 1][:_LINES_SAMPLED]) if run else ""


def _weight_of_table(text: str, delimiter: str) -> float:
    """Scores a delimiter. Figures that are no numbers count against it, as `5;2` in `1,5;2,5`."""
    rows = list(_rows(text, delimiter))
    if not rows or (pattern := pattern_of(without_comments(rows))).width == 1:
        return -1
    return pattern.weight / (1 + len(pattern.figures) - len(pattern.numeric))


def _guess_delimiter(sample: str) -> str:
    """Returns the library's guess, unless runs of spaces, which it does not know, do better."""
    detected = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    delimiter = (detected and detected.delimiter) or ","
    rows, spaced = (list(_rows(sample, each)) for each in (delimiter, SPACES))
    cells = [cell for _, own in rows for cell in own]
    if _usual_width(rows) <= 1:
        is_spaced = 2 * _numbers_in(rows) < len(cells)
    else:
        is_spaced = _numbers_in(spaced) > _numbers_in(rows) and any(map(numbers.are_several, cells))
    width = _usual_width(spaced)
    is_table = width > 1 and sum(len(own) == width for _, own in spaced) >= 0.6 * len(spaced)
    return SPACES if is_spaced and is_table else delimiter
