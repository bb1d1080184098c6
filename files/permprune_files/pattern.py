"""What the rows of data in a file look like, so that other rows can be told from them."""

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from permprune_files import numbers
from permprune_files.rows import Row, filled, filled_width
from permprune_files.units import are_units, is_unit

_ROWS_SAMPLED, _CELLS_SAMPLED = 1000, 20_000
_FEWEST_ROWS_SAMPLED = 50
_DECORATED = re.compile(r"[-=*<>_~+]{2}|\[.*\]$")
_CALENDAR_DATE = re.compile(r"\d+([-/.])\d+\1\d+([ T].*)?")


@dataclass(frozen=True)
class Pattern:
    """The shape that most rows share. A figure is a number, a date or the like."""

    width: int
    filled: list[int]  # the columns that hold something
    figures: list[int]  # of those, the ones that hold figures
    numeric: set[int]  # of those, the ones that hold plain numbers
    words: set[tuple[int, str]]  # each word that recurs in a column
    weight: int  # how much speaks for these rows being the data

    @property
    def starts_with_figure(self) -> bool:
        """Tells whether a word at the start of a row sets it apart from the data."""
        return self.filled[:1] == self.figures[:1]

    def is_usual(self, cells: list[str]) -> bool:
        """Tells whether a row is plainly data. It looks at one cell, as it sees every row."""
        if len(cells) != self.width:
            return False
        if self.figures:
            return self._is_its_figure(self.figures[0], cells[self.figures[0]])
        return len(filled(cells)) >= len(self.filled)

    def has_data(self, cells: list[str]) -> bool:
        """Tells whether any cell is like its column, or the row is all spoilt or run together."""
        return (
            any(itertools.starmap(self._is_its_figure, enumerate(cells)))
            or not self.words.isdisjoint(enumerate(cells))
            or self._lacks_only_figures(cells)
            or not any(numbers.is_word(own) or _CALENDAR_DATE.fullmatch(own) for own in cells)
        )

    def has_units(self, cells: list[str]) -> bool:
        """Tells whether a row gives units, where the data has figures."""
        over_figures = [cells[at] for at in self.figures if at < len(cells)]
        return (
            any(is_unit(cell) and not numbers.is_number(cell) for cell in over_figures)
            and all(is_unit(cell) for cell in over_figures if numbers.is_number(cell))
            and self.words.isdisjoint(zip(self.figures, over_figures, strict=False))
            and are_units(cells)
        )

    def may_be_data(self, cells: list[str]) -> bool:
        """Tells whether a row would be missed if it were left out from among the others."""
        if self.has_data(cells):
            return True
        if _DECORATED.match(filled(cells)[0]):
            return False
        has_its_name = not self.starts_with_figure and len(cells) == self.width
        return has_its_name or self.is_full(cells)

    def is_full(self, cells: list[str]) -> bool:
        """Tells whether a row fills just the columns that the data does."""
        return self.filled[-1] < filled_width(cells) <= self.width and all(
            cells[at] for at in self.filled
        )

    def label(self, cells: list[str]) -> str:
        """Returns the word that starts a row in place of a figure, as in `Gain, 3`, or nothing."""
        at, cell = next((at, cell) for at, cell in enumerate(cells) if cell)
        is_label = cell[0].isalpha() and numbers.is_word(cell) and (at, cell) not in self.words
        return cell if is_label and at in self.figures else ""

    def is_one_slip_away(self, cells: list[str]) -> bool:
        """Tells whether one mistyped cell would explain a row that has a label."""
        words_allowed = 1 + self.width - len(self.figures)
        return (
            filled_width(cells) > self.figures[-1]
            and sum(map(numbers.is_word, cells[: self.width])) <= words_allowed
            and not any(map(is_unit, cells[self.width :]))
        )

    def _lacks_only_figures(self, cells: list[str]) -> bool:
        is_a_row = len(cells) == self.width and any(cells[1:])
        gaps = [numbers.is_missing(cells[at]) for at in self.figures] if is_a_row else []
        return bool(gaps) and all(gaps)

    def _is_its_figure(self, at: int, cell: str) -> bool:
        if at in self.numeric:
            return numbers.is_number(cell)
        return at in self.figures and numbers.is_figure(cell)


def pattern_of(rows: list[Row]) -> Pattern:
    """Finds the shape with the most weight in a sample of the rows, and of equals the last."""
    middle_width = len(rows[len(rows) // 2][1])
    count = max(_FEWEST_ROWS_SAMPLED, min(_ROWS_SAMPLED, _CELLS_SAMPLED // middle_width))
    sample = [cells for _, cells in rows[:: 1 + len(rows) // count]]
    shapes: defaultdict[tuple[bool, ...], list[int]] = defaultdict(list)
    for place, cells in enumerate(sample):
        shapes[tuple(map(numbers.is_figure, cells))].append(place)

    def rank(shape: tuple[bool, ...]) -> tuple[int, ...]:
        places = shapes[shape]
        each = _weight(sample[places[-1]])
        is_below_a_header = places[-1] > 0 and len(filled(sample[places[-1]])) > 1
        return (len(places) - 1) * each, is_below_a_header, each, sum(shape), places[-1]

    shape = max(shapes, key=rank)
    places, width = shapes[shape], len(shape)
    columns = list(zip(*(sample[place] for place in places), strict=True))
    figures = [at for at in range(width) if shape[at]]
    uses = Counter(
        (at, cell)
        for cells in sample[places[0] : places[-1] + 1]
        if len(cells) == width
        for at, cell in enumerate(cells)
        if numbers.is_word(cell)
    )
    usually_filled = [at for at, own in enumerate(columns) if 2 * sum(map(bool, own)) >= len(own)]
    return Pattern(
        width,
        usually_filled or list(range(width)),
        figures,
        {at for at in figures if 2 * sum(map(numbers.is_number, columns[at])) > len(places)},
        {word for word, times in uses.items() if times > 1},
        rank(shape)[0],
    )


def _weight(cells: list[str]) -> int:
    """Settings may outnumber the data, so a name and its value count for little."""
    own = filled(cells)
    figures = sum(map(numbers.is_figure, own))
    if len(own) <= 2 and not numbers.is_figure(own[0]):
        return 1 + figures
    return 4 + 8 * min(figures, 2)
