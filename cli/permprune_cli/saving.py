"""Writes results so that neither a slip nor a failure costs the user a file."""

import os
import tempfile
from pathlib import Path

from permprune_files.sources import STANDARD_INPUT, FileError, write_whole
from permprune_files.spreadsheets import TableText, is_for_a_spreadsheet, lines_as_cells


def check_files(destinations: list[Path | None], sources: list[Path | None]) -> None:
    """Before the work starts."""
    if sources.count(STANDARD_INPUT) > 1:
        raise FileError("Only one file can come from standard input.")
    taken = [path for path in sources if path and path != STANDARD_INPUT]
    for path in filter(None, destinations):
        if any(_are_one(path, other) for other in taken):
            raise FileError(f"{path} is also an input or another output, and would be overwritten.")
        if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
            raise FileError(f"{path} cannot be written: it is a folder, or is read-only.")
        if not _is_device(path):
            try:
                tempfile.TemporaryFile(dir=path.resolve().parent).close()
            except OSError as error:
                raise FileError(f"{path} cannot be written: {error.strerror}.") from None
        taken.append(path)


def _are_one(path: Path, other: Path) -> bool:
    return (
        path.samefile(other)
        if path.exists() and other.exists()
        else path.resolve() == other.resolve()
    )


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


def save(path: Path, text: str) -> None:
    """Writes a file. In one that a spreadsheet would open, no text is left to run as a formula."""
    if is_for_a_spreadsheet(path) and not isinstance(text, TableText):
        text = lines_as_cells(text)
    try:
        if _is_device(path):
            path.write_text(text, encoding="utf-8")
        else:
            write_whole(path, text.encode())
    except OSError as error:
        raise FileError(f"{path} could not be written: {error.strerror}.") from None
