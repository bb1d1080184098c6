"""From rows of cells to a sheet: finds the header, and leaves out what is not data."""

from collections import Counter

from permprune_core.errors import quoted
from permprune_files import numbers
from permprune_files.delimited import Row
from permprune_files.headers import counts_columns, is_header
from permprune_files.sheet import Column, Sheet
from permprune_files.sources import FileError
from permprune_files.totals import summary_rows


def tabulate(name: str, rows: list[Row], header: bool | None, advice: str = "") -> Sheet:
    """`advice` goes with an error about the number of cells."""
    if not rows:
        raise FileError(f"{name} is empty.")
    top = _top(rows)
    notes = [f"Skipped row {line} of {name}, above the header." for line, _ in rows[:top]]
    (line, first), body = rows[top], rows[top + 1 :]
    if count := summary_rows(body):
        notes += [
            f"Skipped row {own} of {name}, which sums up the others." for own, _ in body[-count:]
        ]
        body = body[:-count]
    if header is not False:
        first = _aligned(first, body)
    if not (is_header(name, (line, first), body) if header is None else header):
        first, body = [str(at + 1) for at in range(_filled_width(rows[top][1]))], [rows[top], *body]
        first += [str(at + 1) for at in range(len(first), _usual_filled_width(body))]
        has_names = False
    else:
        has_names = not counts_columns(first)
    if not has_names:
        notes.append(f"{name} does not name its columns, so they are known by position.")
    if not body:
        raise FileError(f"{name} has a header but no rows.")

    names = first[: _filled_width(first)]
    _check_widths(name, (line, names), has_names, body, advice)
    columns: list[Column] = [[cells[at] for _, cells in body] for at in range(len(names))]
    lines = [own for own, _ in body]
    return Sheet(
        name, names, has_names, lines, columns, notes=notes, advice=advice
    ).without_unnamed_columns()


def _filled_width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells) if cell) + 1


def _usual_filled_width(rows: list[Row]) -> int:
    """But no more than the first row has cells, be they empty."""
    return min(len(rows[0][1]), max(_filled_width(cells) for _, cells in rows))


def _top(rows: list[Row]) -> int:
    """The first row with about as many cells filled as the rows below it have."""
    [(usual, _)] = Counter(sum(map(bool, cells)) for _, cells in reversed(rows)).most_common(1)
    for at, (_, cells) in enumerate(rows):
        filled, below = sum(map(bool, cells)), rows[at + 1][1] if at + 1 < len(rows) else []
        is_comment = (
            cells[0].startswith(("#", "%"))
            and below[:1] != []
            and not any(map(numbers.is_number, below))
        )
        if not (is_comment and below[0].startswith(("#", "%"))) and (
            filled >= max(min(2, usual), usual - (not cells[0]))
            or all(map(numbers.is_number, filter(None, cells)))
            or (filled > 1 and any(map(numbers.is_number, below)))
        ):
            return at
    return 0


def _aligned(first: list[str], body: list[Row]) -> list[str]:
    """NumPy puts a `#` before its header, and R gives its row names no header cell."""
    if first[0] == "#" and body and len(first) == len(body[0][1]) + 1:
        return first[1:]
    if first[0].startswith("# ") and "." not in first[0] and not any(map(numbers.is_number, first)):
        first = [first[0].removeprefix("# "), *first[1:]]
    if not body or any(
        _filled_width(cells) > len(first) + 1 or len(cells) != len(first) + 1 for _, cells in body
    ):
        return first
    keys = [cells[0] for _, cells in body]
    are_row_names = len(set(keys)) == len(keys) and all(
        key.isdigit() or not numbers.is_number(key) for key in keys
    )
    has_last_cells = any(cells[-1] for _, cells in body)
    is_named = not all(map(numbers.is_number, first))
    return ["", *first] if are_row_names and has_last_cells and is_named else first


def _check_widths(name: str, header: Row, has_names: bool, body: list[Row], advice: str) -> None:
    """A row that is longer or shorter than the rest has lost or gained a cell somewhere."""
    (first_line, names), width = header, len(header[1])
    [(length, _)] = Counter(len(cells) for _, cells in body).most_common(1)
    for line, cells in body:
        if (
            len(cells) < width
            or _filled_width(cells) > width
            or (len(cells) != length and not cells[width - 1])
        ):
            count = len(cells)
            column = quoted(names[count]) if count < width and has_names else min(count, width) + 1
            raise FileError(
                f"{name}, row {line}, column {column}: the row has {count} cells, but row "
                f"{first_line} has {width}.{advice}"
            )
