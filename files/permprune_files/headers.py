"""Whether a table's first row names its columns or is data."""

import re
import statistics

from permprune_core.trees.errors import quoted
from permprune_files import numbers
from permprune_files.rows import Row
from permprune_files.sources import FileError

_ROWS_SAMPLED, _ROWS_THAT_SHOW_A_RANGE = 1000, 5
_GARBLED = re.compile(r"[-+]?[\d.,]+[^\d/]{0,2}[\d.,]*|[OolI][.,]?\d*[.,]\d+|#.*[!?A]")


def counts_columns(cells: list[str]) -> bool:
    """As the names that pandas and R give to the columns of a plain array do."""
    named = [cell for cell in cells if cell]
    return len(named) > 1 and named in (
        [str(first + at) for at in range(len(named))] for first in (0, 1)
    )


def could_be_names(cells: list[str]) -> bool:
    """Tells whether the cells are rising whole numbers, as wavelengths and years are."""
    values = [float(cell) for cell in cells if cell.isdecimal()]
    return len(values) == len(cells) > 1 and values == sorted(set(values))


def is_header(name: str, first: Row, body: list[Row]) -> bool:
    """Raises an error if the file leaves it in doubt."""
    line, cells = first
    columns = [[own[at] for _, own in body if at < len(own)] for at in range(len(cells))]
    if (at := _typo_in(cells, columns)) is not None:
        raise FileError(
            f"{name}, row {line}, column {at + 1}: {quoted(cells[at])} is not a number, but the "
            "rest of the row looks like data. Correct it or, if the row names the columns, say so "
            "with --header."
        )
    verdict = _verdict(cells, columns)
    if verdict is None:
        raise FileError(
            f"{name}, row {line}: this could be the header or the first row of data. "
            "Say which with --header or --no-header."
        )
    return verdict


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


def _verdict(cells: list[str], columns: list[list[str]]) -> bool | None:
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
    """A series of numbers names the columns if no column comes near its own."""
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
    values = [numbers.roughly(other) for other in others if numbers.is_number(other)]
    if not values:
        return False
    span = max(values) - min(values)
    return min(values) - span <= numbers.roughly(cell) <= max(values) + span
