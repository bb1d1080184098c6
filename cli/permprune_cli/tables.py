"""Reads a data file, and says what was read."""

from pathlib import Path

from permprune_cli import display
from permprune_files.formats import read_sheet
from permprune_files.sheet import Conventions, Sheet
from permprune_files.sources import load


def read_noted(path: Path, conventions: Conventions) -> Sheet:
    sheet = read_sheet(load(path), conventions)
    for note in (*sheet.notes, f"Read {len(sheet.lines)} rows from {sheet.source}."):
        display.say(note)
    return sheet
