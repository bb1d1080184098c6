"""Reads numbers as people and spreadsheets write them."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

import dateutil.parser

_MISSING = {"", "na", "n/a", "nan", "null", "?"}
_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "infinity": math.inf, "-inf": -math.inf}
_SPELLING = str.maketrans({"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})
_OTHER = {".": ",", ",": "."}
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}([{other} '])\d{{3}}(?:\1\d{{3}})*|\d*)"
        rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER.items()
}
# One separator before three digits may mark either the decimals or the thousands.
_DOUBTFUL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_UNIT = re.compile(r"[-+(]?[$€£¥]?\s?[-+]?[\d.,]*\d\s?[^\d]{0,12}[23]?|#\S+")
_PLAIN = re.compile(r"-?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?")
_FIGURE = re.compile(r"[-+\u2212(<>$€£¥]*[.,]?\d(?!.*[^\W\d]{3})", re.DOTALL)
_QUARTER = re.compile(r"\d{4}\W?[QH]\d")
_DEFAULT_DATES = (datetime(2000, 1, 1), datetime(2000, 3, 1))


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Tells whether a cell is a number, with either decimal mark."""
    if _PLAIN.fullmatch(cell):  # most are, and every row of a file is asked
        return True
    text = cell.translate(_SPELLING)
    return text.lower() in _WORDS or any(pattern.fullmatch(text) for pattern in _PATTERNS.values())


def is_figure(cell: str) -> bool:
    """Tells whether a cell is a number or like one, such as `12:30` or `3 kg` but not `2theta`."""
    return bool(_FIGURE.match(cell)) or cell.lower() in _WORDS


def is_word(cell: str) -> bool:
    """Tells whether a cell holds something other than a figure."""
    return not (is_figure(cell) or is_missing(cell))


def is_spoilt_number(cell: str) -> bool:
    """Tells whether a cell is a number with a unit or a currency, or a spreadsheet's error."""
    return bool(_WITH_UNIT.fullmatch(cell.translate(_SPELLING)))


def are_several(cell: str) -> bool:
    """Tells whether a cell holds numbers between spaces, which do not just group thousands."""
    parts = cell.split()
    return len(parts) > 1 and all(map(is_number, parts)) and not is_number(cell)


def is_date(cell: str) -> bool:
    """Tells whether a cell is a date with a month. `3 m` and `10h` are likelier to have units."""
    if _QUARTER.fullmatch(cell):
        return True
    try:
        months = {dateutil.parser.parse(cell, default=each).month for each in _DEFAULT_DATES}
    except (ValueError, OverflowError):
        return False
    return len(months) == 1


def rough_value(cell: str) -> float:
    """Returns a number's value, by whichever decimal mark suits it."""
    mark = "." if _PATTERNS["."].fullmatch(cell.translate(_SPELLING)) else ","
    return to_number(cell, mark, stated=True)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Returns the mark that most cells are sure of, if any is."""
    votes: Counter[str] = Counter()
    for cell in cells:
        text = cell.translate(_SPELLING)
        readings = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]
        if len(readings) == 1:
            votes.update(readings)
    return votes.most_common(1)[0][0] if votes else None


def to_number(cell: str, mark: str | None, stated: bool) -> float:
    """Parses a cell. `stated` says that the user gave the mark, which settles `1.500`."""
    text = cell.translate(_SPELLING)
    if _DOUBTFUL.fullmatch(text) and not stated and (mark is None or mark not in text):
        among = {",": " among decimal commas", ".": " among decimal points"}.get(mark or "", "")
        raise ValueError(f"is ambiguous{among}. Say which mark the decimals have with --decimal")
    mark = mark or "."
    if _PATTERNS[mark].fullmatch(text):
        return float(re.sub(f"[{_OTHER[mark]} ']", "", text).replace(",", "."))
    if is_missing(text):
        return math.nan
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if is_number(text):
        raise ValueError(
            f"does not have the decimal mark {mark!r} of the other cells (see --decimal)"
        )
    raise ValueError("is not a number")
