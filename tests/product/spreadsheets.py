"""Has Gnumeric work out the formulas of cells."""

import csv
import subprocess
import tempfile
from pathlib import Path

import openpyxl
from openpyxl.workbook.defined_name import DefinedName


def in_gnumeric(formulas, names, rows):
    """Give each formula's cell on each row, as text. A name stands for the cell in its own row."""
    book = openpyxl.Workbook()
    for number, name in enumerate(names, 1):
        column = openpyxl.utils.get_column_letter(number)
        cell = f"INDEX(Sheet!${column}$1:${column}${len(rows)}, ROW())"
        book.defined_names[name] = DefinedName(name, attr_text=cell)
    for row in rows:
        book.active.append([*row, *formulas])
    with tempfile.TemporaryDirectory() as folder:
        given, worked_out = Path(folder, "in.xlsx"), Path(folder, "out.csv")
        book.save(given)
        subprocess.run(
            ["ssconvert", "--recalc", given, worked_out], check=True, capture_output=True
        )
        columns = zip(*csv.reader(worked_out.read_text().splitlines()), strict=True)
        return [list(column) for column in columns][len(names) :]
