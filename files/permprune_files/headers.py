"""Picks the row that names a table's columns, and tells whether a first row is that or data."""

import bisect
import itertools
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from permprune_core.trees.errors import quoted
from permprune_files import numbers
from permprune_files.pattern import (
    COMMENT_SIGNS,
    Pattern,
    Row,
    column_of,
    filled,
    filled_width,
    is_comment,
    is_unit,
)
from permprune_files.sources import FileError

_ROWS_SAMPLED, _ROWS_THAT_SHOW_A_RANGE = 1000, 5
_GARBLED = re.compile(r"[-+]?[\d.,]+[^\d/]{0,2}[\d.,]*|[OolI][.,]?\d*[.,]\d+|#.*[!?A]")

GapTest = Callable[[Row, Row], bool]  # whether an empty line sets two rows apart


@dataclass(frozen=True)
class HeaderFinder:
    """Finds the row above the units, or else the nearest that names every column."""

    pattern: Pattern
    is_apart: GapTest

    def rows_from(self, above: list[Row], first: Row) -> list[Row]:
        """Returns the header and any data under it, or nothing if `first` starts the table."""
        header = self._header(above, first)
        if header is None:
            return []
        under = [row for row in above if row[0] > header[0] and not is_comment(row[1])]
        return [header, *self._data_among(under)]

    def _data_among(self, under: list[Row]) -> list[Row]:
        """Returns the rows under a header that are neither units nor notes on the columns."""
        pattern = self.pattern
        rows = [row for row in under if not pattern.has_units(row[1])]
        # Further notes, such as `Avg` or a sample's name, come only with units.
        stays = pattern.has_data if len(rows) < len(under) else pattern.may_be_data
        rows = [row for row in rows if stays(row[1])]
        are_settings = len({pattern.label(cells) for _, cells in rows} - {""}) > 1
        return [row for row in rows if not (are_settings and pattern.label(row[1]))]

    def _header(self, above: list[Row], first: Row) -> Row | None:
        stack = self._stack(above)
        naming = [row for row in stack if self._can_name(row[1])]
        naming = [row for row in naming if not _is_remark(row[1])] or naming
        if not naming:
            return self._misfit(stack, first)
        if header := self._over_units(stack, naming, above):
            return header
        # Among named rows or in a lone column, the nearest row of words may be data with a typo.
        is_nearest = _is_remark(naming[0][1]) or (
            self.pattern.starts_with_figure and len(self.pattern.figures) > 1
        )
        in_words = [row for row in naming if not self._has_numbers(row[1])]
        header = (in_words or naming)[-1 if is_nearest else 0]
        below = [row for row in (*stack, first) if row[0] > header[0]]
        return None if self._is_preamble(header, above, below) else header

    def _stack(self, above: list[Row]) -> list[Row]:
        """Returns the rows that lie on the data, as far up as they may belong to its header."""
        stack: list[Row] = []
        has_names = False
        for row in reversed(above):
            cells = row[1]
            can_name = self._can_name(cells)
            is_welcome = can_name or is_comment(cells) or self.pattern.has_units(cells)
            is_foreign = self._has_numbers(cells) or filled_width(cells) > self.pattern.width
            if has_names and (self.is_apart(row, stack[-1]) or not is_welcome):
                break
            if is_foreign and not is_welcome:
                break
            stack.append(row)
            if can_name and self._is_setting(cells) and not is_comment(cells):
                break
            has_names = has_names or (can_name and not _is_remark(cells))
        return stack[::-1]

    def _over_units(self, stack: list[Row], naming: list[Row], above: list[Row]) -> Row | None:
        """Returns the names above a row of units, unless it is likelier that those are names."""
        lines = {line for line, _ in naming}
        for upper, (_, units) in itertools.pairwise(stack):
            if upper[0] not in lines or not self.pattern.has_units(units):
                continue
            may_be_prose = _is_remark(upper[1]) and units[0][:1].isalpha()
            may_be_setting = self._is_setting(upper[1]) or (
                not all(map(is_unit, filled(units))) and self._is_listed(upper, above)
            )
            if not (self._can_name(units) and (may_be_prose or may_be_setting)):
                return upper
        return None

    def _is_preamble(self, row: Row, above: list[Row], below: list[Row]) -> bool:
        """Tells whether a row that could name the columns is rather a title or a last setting.

        `below` has the rows under it, down to the first of the block.
        """
        *between, (_, first) = below
        if self.pattern.label(first) and could_be_names(filled(first)[1:]):
            return self.is_apart(row, below[0])
        has_marker = any(
            len(filled(cells)) == 1 and not is_comment(cells) and any(map(str.isalnum, cells[0]))
            for _, cells in between
        )
        if has_marker and (self._is_setting(row[1]) or filled_width(row[1]) > self.pattern.width):
            return True
        return (has_marker or self._has_numbers(row[1])) and self._is_listed(row, above)

    def _misfit(self, stack: list[Row], first: Row) -> Row | None:
        """Returns a header that does not suit the rows, as that must be reported."""
        rows = [row for row in stack if len(filled(row[1])) > 1 and not is_comment(row[1])]
        rows = [row for row in rows if not self.pattern.has_units(row[1])] or rows
        if not rows or _is_key_and_value(filled(rows[-1][1])):
            return None
        is_own_header = self.pattern.label(first[1]) or not self.pattern.figures
        return None if is_own_header or self.is_apart(stack[-1], first) else rows[-1]

    def _can_name(self, cells: list[str]) -> bool:
        """Tells whether a row could be the header. It need not name a first column, or index."""
        names = (
            cells[1:] if cells[0] in COMMENT_SIGNS and len(cells) > self.pattern.width else cells
        )
        own = filled(names[: self.pattern.width])
        if is_comment(cells) and self._has_numbers(cells) and _starts_with_figure(names):
            return False  # a row of data that is commented out
        is_prose = is_comment(cells) or self._has_numbers(cells)
        return (
            all(at < len(names) and names[at] for at in self.pattern.filled if at)
            and len(set(own)) == len(own) > 0
            and any(character.isalnum() for cell in own for character in cell)
            and not all(map(numbers.is_missing, own[1:] or own))
            and not _is_key_and_value(own)
            and not (is_prose and filled_width(names) > self.pattern.width)
        )

    def _is_setting(self, cells: list[str]) -> bool:
        is_pair = self.pattern.width == 2 and self._has_numbers(cells)
        return is_pair and not self.pattern.has_units(cells)

    def _has_numbers(self, cells: list[str]) -> bool:
        return any(map(numbers.is_number, cells[: self.pattern.width]))

    def _is_listed(self, row: Row, above: list[Row]) -> bool:
        """Tells whether a row ends a list of names and values, which two columns resemble."""
        place = bisect.bisect_left(above, row)
        return self.pattern.width == 2 and any(
            len(filled(own[1])) == 2 and not self.is_apart(own, row)
            for own in above[max(0, place - 1) : place]
        )


def _is_remark(cells: list[str]) -> bool:
    """Tells a remark such as `# a`, which is a header only if no other row is, from `#count`."""
    return is_comment(cells) and cells[0][1:2] in ("", " ", "#")


def _is_key_and_value(cells: list[str]) -> bool:
    return [cell.endswith((":", "=")) for cell in cells] == [True, False]


def _starts_with_figure(cells: list[str]) -> bool:
    return numbers.is_figure(cells[0].lstrip("#% "))


def counts_columns(cells: list[str]) -> bool:
    """Tells whether the cells count from 0 or 1, as pandas' and R's names for an array do."""
    named = filled(cells)
    numerals = list(map(str, range(len(named) + 1)))
    return len(named) > 1 and named in (numerals[:-1], numerals[1:])


def could_be_names(cells: list[str]) -> bool:
    """Tells whether the cells are rising whole numbers, as wavelengths and years are."""
    values = [float(cell) for cell in cells if cell.isdecimal()]
    return len(values) == len(cells) > 1 and values == sorted(set(values))


def is_header(name: str, first: Row, body: list[Row]) -> bool:
    """Tells whether the first row is the header, or raises an error if that is in doubt."""
    line, cells = first
    columns = [column_of(body, at) for at in range(len(cells))]
    if (at := _typo_in(cells, columns)) is not None:
        raise FileError(
            f"{name}, row {line}, column {at + 1}: {quoted(cells[at])} is not a number, but the "
            "rest of the row looks like data. Correct it or, if the row names the columns, say so "
            "with --header."
        )
    if (answer := _names_columns(cells, columns)) is None:
        raise FileError(
            f"{name}, row {line}: this could be the header or the first row of data. "
            "Say which with --header or --no-header."
        )
    return answer


def _typo_in(cells: list[str], columns: list[list[str]]) -> int | None:
    """Returns the place of the one cell that keeps a first row from being like those below."""
    if not any(map(numbers.is_number, cells)):
        return None
    numeric = [at for at, own in enumerate(columns) if cells[at] and _is_of_numbers(own)]
    present = [at for at in numeric if not numbers.is_missing(cells[at])]
    figures = [at for at in present if numbers.is_number(cells[at])]
    odd = [at for at in present if at not in figures]
    if len(odd) != 1 or not figures or cells[odd[0]] in columns[odd[0]]:
        return None
    if not all(_is_like(cells[at], columns[at][:_ROWS_SAMPLED]) for at in figures):
        return None
    # Names such as `a, 2019, 2020` may be in range too, but they are round and follow a word.
    is_measured = len(figures) == 1 or any(
        _decimals(cells[at]) >= _usual_decimals(columns[at]) for at in figures
    )
    has_fractions = any(_decimals(cells[at]) for at in figures)
    is_garbled = bool(_GARBLED.fullmatch(cells[odd[0]]))
    return odd[0] if is_garbled or (is_measured and has_fractions) else None


def _decimals(cell: str) -> int:
    return len(match[1]) if (match := re.search(r"[.,](\d+)", cell)) else 0


def _usual_decimals(cells: list[str]) -> int:
    return statistics.median_low(map(_decimals, cells[:_ROWS_SAMPLED]))


def _names_columns(cells: list[str], columns: list[list[str]]) -> bool | None:
    """Tells whether the cells are names for the columns below them, or None if it is in doubt."""
    pairs = [pair for pair in zip(cells, columns, strict=True) if not numbers.is_missing(pair[0])]
    words = [(cell, own) for cell, own in pairs if not numbers.is_number(cell)]
    figures = [(cell, own[:_ROWS_SAMPLED]) for cell, own in pairs if numbers.is_number(cell)]
    if any(_is_of_numbers(own) and not (figures and cell in own) for cell, own in words):
        return True
    recurring = sum(cell in own for cell, own in words)
    if words and recurring == len(words):
        return False
    if not figures:
        return _by_evidence_of_data(recurring, len(words) // 2 + 1)
    if counts_columns([cell for cell, _ in figures]):
        has_fractions = any(own and not any(map(str.isdigit, own)) for _, own in figures)
        if words or not cells[0] or has_fractions:
            return True
        return None if cells[0] == "0" else False  # 1, 2, 3 is a likely row of data
    if not words:
        return _are_names(figures)
    # A word that does not recur may be a name, or the identifier of a row.
    return _by_evidence_of_data(sum(_is_like(cell, own) for cell, own in figures), len(figures))


def _are_names(figures: list[tuple[str, list[str]]]) -> bool | None:
    """Takes a series of numbers for names if no column comes near its own."""
    if not could_be_names([cell for cell, _ in figures]):
        return False
    if any(len(own) < _ROWS_THAT_SHOW_A_RANGE or _is_like(cell, own) for cell, own in figures):
        return False
    return True if all(_usual_decimals(own) for _, own in figures) else None


def _by_evidence_of_data(found: int, enough: int) -> bool | None:
    if not found:
        return True
    return False if found >= enough else None


def _is_of_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells[:_ROWS_SAMPLED] if not numbers.is_missing(cell)]
    return 2 * sum(map(numbers.is_number, present)) > len(present)


def _is_like(cell: str, others: list[str]) -> bool:
    values = [numbers.rough_value(other) for other in others if numbers.is_number(other)]
    if not values:
        return False
    span = max(values) - min(values)
    return min(values) - span <= numbers.rough_value(cell) <= max(values) + span
