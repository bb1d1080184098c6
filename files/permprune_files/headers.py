"""Whether a table's first row names its columns or is data."""

from permprune_files import numbers
from permprune_files.delimited import Row
from permprune_files.sources import FileError

_ROWS_SAMPLED = 1000


def counts_columns(cells: list[str]) -> bool:
    """As the names that pandas and R give to the columns of a plain array do."""
    named = [cell for cell in cells if cell]
    return len(named) > 1 and named in (
        [str(first + at) for at in range(len(named))] for first in (0, 1)
    )


def is_header(name: str, first: Row, body: list[Row]) -> bool:
    """Raises an error if the file leaves it in doubt."""
    line, cells = first
    columns = [[own[at] for _, own in body if at < len(own)] for at in range(len(cells))]
    verdict = _verdict(cells, columns)
    if verdict is None:
        raise FileError(
            f"{name}, row {line}: this could be the header or the first row of data. "
            "Say which with --header or --no-header."
        )
    return verdict


def _verdict(cells: list[str], columns: list[list[str]]) -> bool | None:
    pairs = [pair for pair in zip(cells, columns, strict=True) if not numbers.is_missing(pair[0])]
    words = [(cell, own) for cell, own in pairs if not numbers.is_number(cell)]
    figures = [(cell, own[:_ROWS_SAMPLED]) for cell, own in pairs if numbers.is_number(cell)]
    if any(_is_of_numbers(own) for _, own in words):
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
        return False
    # A word that does not recur may be a name, or the identifier of a row.
    return _by_evidence_of_data(sum(_is_like(cell, own) for cell, own in figures), len(figures))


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
