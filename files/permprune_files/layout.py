"""From rows of cells to a sheet: finds the header, and leaves out what is not data."""

from collections import Counter

from permprune_core.trees.errors import quoted
from permprune_files import numbers
from permprune_files.delimited import Row
from permprune_files.headers import counts_columns, is_header
from permprune_files.sheet import Column, Sheet
from permprune_files.sources import FileError
from permprune_files.totals import summary_rows


def tabulate(
    name: str, rows: list[Row], header: bool | None, delimiter: str = "", advice: str = ""
) -> Sheet:
    """`advice` goes with an error about the number of cells."""
    if not rows:
        raise FileError(f"{name} is empty.")
    top = _top(rows)
    stop = len(rows) - summary_rows(rows[top + 1 :])
    notes = [f"Skipped row {line} of {name}, above the header." for line, _ in rows[:top]]
    notes += [f"Skipped row {line} of {name}, which sums up the others." for line, _ in rows[stop:]]

    (line, first), *body = rows[top:stop]
    names = _without_comment_sign(first, body)
    names = ["", *names] if _has_row_names(names, body, delimiter) else names
    if is_header(name, (line, names), body) if header is None else header:
        names = names[: _filled_width(names)]
    else:
        body = rows[top:stop]
        width = min(len(first), max(_filled_width(cells) for _, cells in body))
        names = [str(at + 1) for at in range(width)]
    if not body:
        raise FileError(f"{name} has a header but no rows.")
    has_names = names != ["1"] and not counts_columns(names)
    if not has_names:
        notes.append(f"{name} does not name its columns, so they are known by position.")

    _check_widths(name, (line, names), has_names, body, advice)
    columns: list[Column] = [[cells[at] for _, cells in body] for at in range(len(names))]
    lines = [own for own, _ in body]
    sheet = Sheet(name, names, has_names, lines, columns, notes=notes, advice=advice)
    return sheet.without_unnamed_columns()


def _filled_width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells) if cell) + 1


def _is_comment(cells: list[str]) -> bool:
    return (
        bool(cells)
        and cells[0].startswith(("#", "%"))
        and not any(map(numbers.is_number, cells[1:2]))
    )


def _top(rows: list[Row]) -> int:
    """The first row with about as many cells filled as the rows below it have."""
    [(usual, _)] = Counter(sum(map(bool, cells)) for _, cells in reversed(rows)).most_common(1)
    for at, (_, cells) in enumerate(rows):
        filled, below = sum(map(bool, cells)), rows[at + 1][1] if at + 1 < len(rows) else []
        if _is_comment(cells) and _is_comment(below):
            continue
        if (
            filled >= max(min(2, usual), usual - (not cells[0]))
            or all(map(numbers.is_number, filter(None, cells)))
            or (filled > 1 and any(map(numbers.is_number, below)))
        ):
            return at
    return 0


def _without_comment_sign(names: list[str], body: list[Row]) -> list[str]:
    """NumPy puts a `#` before its header."""
    if names[0] == "#" and body and len(names) == len(body[0][1]) + 1:
        return names[1:]
    return [names[0].removeprefix("# "), *names[1:]] if names[0][2:].isidentifier() else names


def _has_row_names(names: list[str], body: list[Row], delimiter: str) -> bool:
    """R gives them no cell in the header."""
    if not body or any(len(cells) != len(names) + 1 for _, cells in body):
        return False
    if all(map(numbers.is_number, names)) or not any(cells[-1] for _, cells in body):
        return False
    if delimiter == "," and not any("." in cell for _, cells in body for cell in cells):
        return False  # a decimal comma may have split a cell in two
    keys = {cells[0] for _, cells in body}
    return len(keys) == len(body) and all(
        key.isdigit() or not numbers.is_number(key) for key in keys
    )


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
