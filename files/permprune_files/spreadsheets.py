"""Writes CSV and TSV in which a spreadsheet takes no text for a formula, and reads it back."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from permprune_files.numbers import is_number

_SUFFIXES = {".csv", ".tsv"}
_SIGNED = re.compile(r"'*\s*[-=+@]")
_OPERAND = r'(?:[\d.]+(?:[eE][-+]?\d+)?|[^\W\d][\w.$]*|\$[\w$]+|"[^"]*")%?'
_FORMULA = re.compile(
    rf"=.+|[-+@](?:.*[(|!\[{{].*|[-+\s]*{_OPERAND}(?:\s*[-+*/^&=<>:,]+\s*{_OPERAND})*)", re.DOTALL
)
# Whichever of them the file uses, a spreadsheet may be set to split at another.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')
_ONE_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')


class TableText(str):
    """Text that is already laid out in cells, and so is saved as it is."""


def is_for_a_spreadsheet(path: PurePath) -> bool:
    """Tells whether a file's name makes a spreadsheet open it."""
    return path.suffix.lower() in _SUFFIXES


def table_text(rows: Iterable[Iterable[object]], delimiter: str = ",") -> TableText:
    """Lays out rows of numbers and labels, where None is an empty cell."""
    lines = (delimiter.join(_quoted(inert(cell)) for cell in row) or '""' for row in rows)
    return TableText("".join(f"{line}\n" for line in lines))


def inert(cell: object) -> object:
    """Puts an apostrophe before a label that a spreadsheet would run: `-2+3` but not `-1 to 5`."""
    is_risky = isinstance(cell, str) and _FORMULA.fullmatch(cell.strip()) and not is_number(cell)
    return f"'{cell}" if is_risky else cell


def lines_as_cells(text: str) -> str:
    """Makes each line one cell, with an apostrophe before any that starts as a formula does."""
    return "\n".join(
        _quoted(f"'{line}" if _SIGNED.match(line) and not is_number(line) else line)
        for line in text.split("\n")
    )


def cells_as_lines(text: str) -> str:
    """Undoes `lines_as_cells`. A line of several cells stays as it is."""

    def restored(line: str) -> str:
        if cell := _ONE_QUOTED_CELL.fullmatch(line):
            line = cell[1].replace('""', '"')
        return line.removeprefix("'") if _SIGNED.match(line) else line

    return "\n".join(map(restored, re.split(r"\r\n?|\n", text)))


def _quoted(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
