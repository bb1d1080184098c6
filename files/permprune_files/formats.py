"""Reads a table in whichever format its content shows."""

import io
import re
import unicodedata
import warnings
from typing import Any

import numpy as np

from permprune_core.errors import quoted
from permprune_core.labels import plain_label
from permprune_files.delimited import advice_on, delimiter_of, split_rows
from permprune_files.layout import tabulate
from permprune_files.sheet import Column, Conventions, Sheet
from permprune_files.sources import FileError, Source, refuse_binary

_FORMATS = "Send CSV or other delimited text, .xlsx, Parquet or ARFF."
_ARFF = re.compile(r"(?i)(?:\s*%[^\n]*\n)*+\s*@relation\s")
_ARFF_TYPE = r"(?im)^(\s*@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+){}\b.*$"


def read_sheet(source: Source, conventions: Conventions) -> Sheet:
    if source.content.startswith(b"PAR1"):
        return _from_parquet(source)
    if source.is_workbook:
        sheet = _from_workbook(source, conventions)
    else:
        text = unicodedata.normalize("NFC", source.text(conventions.encoding))
        refuse_binary(source, text, _FORMATS)
        if _ARFF.match(text):
            return _from_arff(source.name, text)
        if re.match(r'\s*(\[\s*[\[{]|\{\s*"|<[?!a-z])', text):
            raise FileError(f"{source.name} looks like JSON, XML or HTML. {_FORMATS}")
        delimiter = conventions.delimiter or delimiter_of(text)
        rows = split_rows(source.name, text, delimiter)
        sheet = tabulate(
            source.name, rows, conventions.header, delimiter, advice_on(text, delimiter)
        )
        sheet.usual_mark = None if delimiter == ";" else "."
    sheet.stated_mark = conventions.decimal
    return sheet


def _from_parquet(source: Source) -> Sheet:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(source.content)).read()
    except (OSError, pyarrow.ArrowException) as error:
        raise FileError(f"{source.name}: {error}") from None
    if not table.num_rows:
        raise FileError(f"{source.name} has no rows.")
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.drop_columns([name for name in index if isinstance(name, str)])
    names, lines = list(map(_as_text, table.column_names)), range(1, table.num_rows + 1)
    columns = list(map(_from_arrow, table.columns))
    return Sheet(source.name, names, True, lines, columns, ".").without_unnamed_columns()


def _from_arrow(column: Any) -> Column:
    from pyarrow import types

    if types.is_integer(column.type) or types.is_floating(column.type):
        return np.asarray(column.cast("float64", safe=False).to_numpy())
    return ["" if cell is None else str(cell) for cell in column.to_pylist()]


def _from_workbook(source: Source, conventions: Conventions) -> Sheet:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # they are about styles
            book = openpyxl.load_workbook(io.BytesIO(source.content), True, data_only=True)
            title, others = _worksheet(source.name, book, conventions.worksheet)
            book[title].reset_dimensions()  # some programs state them wrongly
            cells = [list(map(_as_text, row)) for row in book[title].iter_rows(values_only=True)]
    except FileError:
        raise
    except Exception as error:  # it has no error class of its own
        raise FileError(f"{source.name} is not a workbook that can be read: {error}") from None
    width = max(map(len, cells), default=0)
    rows = [(at, row + [""] * (width - len(row))) for at, row in enumerate(cells, 1) if any(row)]
    sheet = tabulate(source.name, rows, conventions.header)
    if others:
        sheet.notes.append(f"Read the sheet {quoted(title)}. For {others}, give --sheet.")
    return sheet


def _worksheet(name: str, book: Any, wanted: str | None) -> tuple[str, str]:
    """The one to read, and a list of any others if the user has not chosen."""
    filled = [each.title for each in book.worksheets if any(map(any, each.values))]
    if wanted is None and filled:
        return filled[0], ", ".join(map(quoted, filled[1:]))
    if wanted is None or wanted not in filled:
        listed = ", ".join(map(quoted, filled))
        raise FileError(
            f"{name} has no sheet {quoted(wanted)}, only {listed}."
            if filled
            else f"{name} is empty."
        )
    return wanted, ""


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        cell = plain_label(cell)
    return "" if cell is None else unicodedata.normalize("NFC", str(cell).strip())


def _from_arff(name: str, text: str) -> Sheet:
    import arff

    # The library has no dates, and would cut off an `integer` that Weka reads as any number.
    text = re.sub(_ARFF_TYPE.format("date"), r"\1string", text)
    text = re.sub(_ARFF_TYPE.format("integer"), r"\1numeric", text)
    try:
        document = arff.loads(text.replace("\t", " "))
    except (arff.ArffException, ValueError) as error:
        raise FileError(f"{name}: {error}") from None
    if not document["data"]:
        raise FileError(f"{name} has no rows.")
    names, kinds = zip(*document["attributes"], strict=True)
    columns: list[Column] = [
        np.array(cells, dtype=np.float64)
        if kind in ("NUMERIC", "REAL")
        else [cell or "" for cell in cells]
        for kind, cells in zip(kinds, zip(*document["data"], strict=True), strict=True)
    ]
    nominal = [own for own, kind in document["attributes"] if isinstance(kind, list)]
    lines = range(1, len(document["data"]) + 1)
    return Sheet(name, list(names), True, lines, columns, ".", nominal=nominal)
