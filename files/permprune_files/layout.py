"""From rows of cells to a sheet: finds the header, and leaves out what is not data."""

import re
from collections import Counter

from permprune_core.trees.errors import quoted
from permprune_files import numbers
from permprune_files.block import find_block
from permprune_files.comments import SIGNS, without_comments
from permprune_files.headers import counts_columns, is_header
from permprune_files.margins import own_columns
from permprune_files.omissions import omission_notes
from permprune_files.rows import Row, filled_width
from permprune_files.sheet import Column, Sheet
from permprune_files.sources import FileError
from permprune_files.totals import summary_rows

_REMARKS = re.compile(r"(?i)(comment|remark|note|event)s?")


def tabulate(
    name: str, rows: list[Row], header: bool | None, delimiter: str = "", advice: str = ""
) -> Sheet:
    """`advice` goes with an error about the number of cells."""
    if not rows:
        raise FileError(f"{name} is empty.")
    block, notes = _table_in(name, rows, header)
    (line, first), *body = block
    names = _without_comment_sign(first, body)
    names = ["", *names] if _has_row_names(names, body, delimiter) else names
    if is_header(name, (line, names), body) if header is None else header:
        names, body = _with_remarks(names[: filled_width(names)], body)
    else:
        body = block
        width = min(len(first), max(filled_width(cells) for _, cells in body))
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


def _table_in(name: str, rows: list[Row], header: bool | None) -> tuple[list[Row], list[str]]:
    """Returns the table's rows, and a note on all that lies around them."""
    block, beside = find_block(name, rows, header is not False), ""
    columns = own_columns(rows, block)
    if columns is not None:
        # A comment would lose its sign with the columns on the left.
        uncut = without_comments(rows) if columns.start else rows
        cut = ((line, cells[columns.start : columns.stop]) for line, cells in uncut)
        block = find_block(name, [row for row in cut if any(row[1])], header is not False)
        beside = f"the cells beside columns {columns.start + 1} to {columns.stop}"
    block = block[: len(block) - summary_rows(block[1:])]
    return block, omission_notes(name, rows, block, beside)


def _without_comment_sign(names: list[str], body: list[Row]) -> list[str]:
    """NumPy puts a `#` before its header."""
    if names[0] in SIGNS and body and len(names) == len(body[0][1]) + 1:
        return names[1:]
    return [names[0].removeprefix("# "), *names[1:]] if names[0][2:].isidentifier() else names


def _with_remarks(names: list[str], body: list[Row]) -> tuple[list[str], list[Row]]:
    """A last column of remarks, as LabVIEW writes, has a cell only in the rows that have one."""
    if not _REMARKS.fullmatch(names[-1]):
        return names, body
    return names, [(line, [*own, ""] if len(own) == len(names) - 1 else own) for line, own in body]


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
            or any(cells[width:])
            or (len(cells) != length and not cells[width - 1])
        ):
            count = len(cells)
            column = quoted(names[count]) if count < width and has_names else min(count, width) + 1
            raise FileError(
                f"{name}, row {line}, column {column}: the row has {count} cells, but row "
                f"{first_line} has {width}.{advice}"
            )
