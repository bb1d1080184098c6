"""What the rows of data in a file look like, so that other rows can be told from them."""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass

from permprune_files import numbers

Row = tuple[int, list[str]]  # its first line in the file, and its cells
COMMENT_SIGNS = ("#", "%")

# Instruments write a row of units or types under the names.
_PREFIXED = (
    "[fpnuμmcdhkMGT]?(?:m|s|g|A|K|mol|Hz|N|Pa|J|W|C|V|F|Ω|[Oo]hms?|S|Wb|T|H|lm|lx|Bq|Gy|Sv|L|l|M"
    "|eV|bar|rad|Da|Wh|Ah|cal|AU|Torr|Oe|VA|Sa|B|P|sec)|[mk]U|h|d|G"
)
_SPELT = (
    "(?:nano|micro|milli|centi|kilo|mega)?(?:second|sec|minute|min|hour|hr|day|week|month|year|yr"
    "|met(?:er|re)|micron|gram|lit(?:er|re)|volt|amp|ampere|watt|ohm|newton|pascal|joule|hertz"
    "|kelvin|celsius|fahrenheit|tesla|gauss|mole|bar|degree|deg ?[cfk]?|radian|percent|pct"
    "|inch(?:es)?|in|ft|feet|mile|mi|lbf?|pound|tonne|knot|kt|count|ct|cell|pixel|px|bit|byte|rev"
    "|unit|arb|rel|angstrom|å|psi|ksi|kgf|atm|mmhg|inhg|rpm|mph|kph|pp[mbt]|db[amv]?|cp[sm]|lux|mag|jy"
    "|[kmg]?pc|au|a\\.u|abs|od|r[fl]u|adu|ntu|psu|ph|rh|cfu|iu|emu|sccm|wt|vol|usd|eur|mo|dy|mn|utc"
    "|v[ad]c|vrms|vpp|vs|ref|per|north|east|sequence|ts|rn|none|avg|smp|float|double|int|string|text)s?"
)
_UNIT = re.compile(rf"{_PREFIXED}|(?i:{_SPELT})|°[CFK]?|%T?")
_WORD = re.compile(r"(?i:a\.u)|[°%]?[^\W\d_]+|[°%]")
_BRACKETED = re.compile(r"\((?![\d.,]{2,}\)).*\)|\[.*\]")
_NO_UNIT = ("-", "--", "1", "#")
_CLOCK = re.compile(r"(?i)([ymdhs]{1,4}[-/.: ])+[ymdhs]{1,4}")

_ROWS_SAMPLED, _CELLS_SAMPLED = 1000, 20_000
_FEWEST_ROWS_SAMPLED = 50
_DECORATED = re.compile(r"[-=*<>_~+]{2}|\[.*\]$")
_CALENDAR_DATE = re.compile(r"\d+([-/.])\d+\1\d+([ T].*)?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]+[!?])")


def filled(cells: list[str]) -> list[str]:
    """Returns the cells that are not empty."""
    return [cell for cell in cells if cell]


def filled_width(cells: list[str]) -> int:
    """Counts the cells up to the last that is not empty."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def column_of(rows: list[Row], at: int) -> list[str]:
    """Returns the cells in one place, of the rows that reach so far."""
    return [cells[at] for _, cells in rows if at < len(cells)]


def lines_between(one: Row, other: Row) -> int:
    """Counts the lines of the file that lie between two rows, in either order."""
    (line, cells), (later, _) = sorted((one, other))
    return max(0, later - line - 1 - sum(cell.count("\n") for cell in cells))


def is_unit(cell: str) -> bool:
    """Tells whether a cell is in brackets, or is made of units, as `mg/L` and `m s-1` are."""
    text = unicodedata.normalize("NFKC", cell.replace("º", "°"))
    if text in _NO_UNIT or _BRACKETED.fullmatch(text) or _CLOCK.fullmatch(text):
        return True
    if re.match(r"[-+.]?\d(?!/|0\^)|[A-Z]\d+$", text):  # a quantity, or a well such as A1
        return False
    words = _WORD.findall(text)
    return bool(words) and all(map(_UNIT.fullmatch, words))


def _are_units(cells: list[str]) -> bool:
    """Tells whether most cells are units. At half, the first decides, as `t, V` are names."""
    own = filled(cells)
    if own == cells[:1] and own[0].startswith("["):  # a section's title
        return False
    known = [is_unit(cell) for cell in own]
    return 2 * sum(known) + known[0] > len(own)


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
            and _are_units(cells)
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
    """Weighs a row as evidence of data. Settings may outnumber it, so they count for little."""
    own = filled(cells)
    figures = sum(map(numbers.is_figure, own))
    if len(own) <= 2 and not numbers.is_figure(own[0]):
        return 1 + figures
    return 4 + 8 * min(figures, 2)


def is_comment(cells: list[str]) -> bool:
    """Tells whether a row starts with a comment sign. `#DIV/0!` is a spoilt number instead."""
    return cells[0].startswith(COMMENT_SIGNS) and not _SPREADSHEET_ERROR.fullmatch(cells[0])


def without_comments(rows: list[Row]) -> list[Row]:
    """Leaves out the comments, unless the sign belongs to the rows' names, such as `#12`."""
    comments = [row for row in rows if is_comment(row[1])]
    if len(comments) in (0, len(rows)):
        return rows
    others = [row for row in rows if not is_comment(row[1])]
    signed, plain = pattern_of(comments), pattern_of(others)
    are_names = (
        signed.weight > plain.weight
        and not plain.starts_with_figure
        and (signed.width == plain.width or not (plain.weight or plain.figures))
    )
    return rows if are_names else others
