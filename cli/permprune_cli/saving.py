"""The command's files. Neither a slip nor a failure may cost the user one."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from permprune._plots import FIGURE_KINDS
from permprune._recommending import recommendation
from permprune_cli.display import say
from permprune_cli.flags import in_panel
from permprune_files.formats import read_sheet
from permprune_files.sheet import Conventions, Sheet
from permprune_files.sources import STANDARD_INPUT, FileError, read_file, write_whole
from permprune_files.spreadsheets import TableText, is_for_a_spreadsheet, lines_as_cells


def open_sheet(path: Path, conventions: Conventions) -> Sheet:
    """Reads a table, and says what was read."""
    sheet = read_sheet(read_file(path), conventions)
    for note in (*sheet.notes, f"Read {len(sheet.lines)} rows from {sheet.source}."):
        say(note)
    return sheet


def check_files(destinations: list[Path | None], sources: list[Path | None]) -> None:
    """Checks, before the work starts, that each destination can be written and is no input."""
    if sources.count(STANDARD_INPUT) > 1:
        raise FileError("Only one file can come from standard input.")
    taken = [path for path in sources if path and path != STANDARD_INPUT]
    for path in filter(None, destinations):
        if any(_is_same_file(path, other) for other in taken):
            raise FileError(f"{path} is also an input or another output, and would be overwritten.")
        if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
            raise FileError(f"{path} cannot be written: it is a folder, or is read-only.")
        if not _is_device(path):
            try:
                tempfile.TemporaryFile(dir=path.resolve().parent).close()
            except OSError as error:
                raise FileError(f"{path} cannot be written: {error.strerror}.") from None
        taken.append(path)


def _is_same_file(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


def save(path: Path, text: str | bytes) -> None:
    """Writes a file. In one that a spreadsheet would open, no text is left to run as a formula."""
    if is_for_a_spreadsheet(path) and not isinstance(text, TableText | bytes):
        text = lines_as_cells(text)
    content = text.encode() if isinstance(text, str) else text
    try:
        if _is_device(path):
            path.write_bytes(content)
        else:
            write_whole(path, content)
    except OSError as error:
        raise FileError(f"{path} could not be written: {error.strerror}.") from None


@dataclass(frozen=True)
class FigureFlags:
    plot: Annotated[Path | None, in_panel("Results", "Save a figure, as PDF, SVG or PNG.")] = None
    plot_submitted: Annotated[
        bool, in_panel("Results", "Show the submitted model in it too.", "--plot-submitted")
    ] = False

    def __post_init__(self) -> None:
        if self.plot and self.plot.suffix.lower()[1:] not in FIGURE_KINDS:
            raise FileError(f"{self.plot}: the name of a figure must end in .pdf, .svg or .png.")

    def save(self, results: Sequence[Any]) -> None:
        """Saves any figure that is wanted, of the recommended result or else the first."""
        usable = [number for number, each in enumerate(results, 1) if not each.error]
        if not (self.plot and usable):
            return
        from permprune._figures import figure_file  # Matplotlib takes long to load

        number = best.number if (best := recommendation(results)) else usable[0]
        kind, model = self.plot.suffix.lower()[1:], results[number - 1]._model
        save(self.plot, figure_file(model, kind, self.plot_submitted))
        if len(results) > 1:
            say(f"The figure shows model {number}.")
