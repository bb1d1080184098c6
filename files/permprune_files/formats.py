"""Reads a table in whichever format its content shows."""

import io
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import plain_label
from permprune_files.block import tabulate
from permprune_files.delimited import delimiter_of, split_rows
from permprune_files.sheet import Column, Conventions, Sheet
from permprune_files.sources import MOST_UNPACKED_BYTES, FileError, Source

_FORMATS = "Send CSV or other delimited text, .xlsx, Parquet or ARFF."
_LEAST_CELL_BYTES = 2  # as in delimited text
_ARFF = re.compile(r"(?i)(?:\s*%[^\n]*\n)*+\s*@relation\s")
_ARFF_TYPE = r"(?im)^(\s*@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+){}\b.*$"


def read_sheet(
    source: Source, conventions: Conventions, most_bytes: int = MOST_UNPACKED_BYTES
) -> Sheet:
    """Reads a table. `most_bytes` bounds the formats that can describe far more than they hold."""
    if source.content.startswith(b"PAR1"):
        return _from_parquet(source, most_bytes)
    if source.is_workbook:
        sheet = _from_workbook(source, conventions, most_bytes)
    else:
        text = source.text(conventions.encoding, _FORMATS)
        if _ARFF.match(text):
            return _from_arff(source, text, most_bytes)
        if re.match(r'\s*(\[\s*[\[{]|\{\s*"|<[?!a-z])', text):
            raise FileError(f"{source.name} looks like JSON, XML or HTML. {_FORMATS}")
        delimiter = conventions.delimiter or delimiter_of(text)
        rows = split_rows(source.name, text, delimiter)
        sheet = tabulate(source.name, rows, conventions.header, delimiter)
        sheet.usual_mark = None if delimiter == ";" else "."
    sheet.stated_mark = conventions.decimal
    return sheet


def _from_parquet(source: Source, most_bytes: int) -> Sheet:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(source.content))
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
        values = sum(g.column(at).num_values for g in groups for at in range(g.num_columns))
        source.check_size(_LEAST_CELL_BYTES * values, most_bytes)
        source.check_size(sum(group.total_byte_size for group in groups), most_bytes)
        table = file.read()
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


@contextmanager
def _workbook(source: Source) -> Iterator[dict[str, Any]]:
    """Yields the worksheets that are not empty, by their titles."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # they are about styles
            book = openpyxl.load_workbook(io.BytesIO(source.content), True, data_only=True)
            yield {each.title: each for each in book.worksheets if any(map(any, each.values))}
    except FileError:
        raise
    except Exception as error:  # it has no error class of its own
        raise FileError(f"{source.name} is not a workbook that can be read: {error}") from None


def worksheets_of(source: Source) -> list[str]:
    """Lists the worksheets that are not empty. A file that is no sound workbook has none."""
    with suppress(FileError), _workbook(source) as worksheets:
        return list(worksheets)
    return []


def _from_workbook(source: Source, conventions: Conventions, most_bytes: int) -> Sheet:
    with _workbook(source) as worksheets:
        if not worksheets:
            raise FileError(f"{source.name} is empty.")
        title = next(iter(worksheets)) if conventions.sheet is None else conventions.sheet
        others = ", ".join(quoted(each) for each in worksheets if each != title)
        if title not in worksheets:
            raise FileError(f"{source.name} has no sheet {quoted(title)}, only {others}.")
        worksheets[title].reset_dimensions()  # some programs state them wrongly
        cells, width = [], 0
        for row in worksheets[title].values:
            cells.append(list(map(_as_text, row)))
            width = max(width, len(row))
            source.check_size(_LEAST_CELL_BYTES * width * len(cells), most_bytes)
    rows = [(at, row + [""] * (width - len(row))) for at, row in enumerate(cells, 1) if any(row)]
    sheet = tabulate(source.name, rows, conventions.header)
    if others and conventions.sheet is None:
        sheet.notes.append(f"Read the sheet {quoted(title)}. For {others}, give --sheet.")
    return sheet


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        cell = plain_label(cell)
    return "" if cell is None else unicodedata.normalize("NFC", str(cell).strip())


def _from_arff(source: Source, text: str, most_bytes: int) -> Sheet:
    import arff

    name, sparse_rows = source.name, len(re.findall(r"(?m)^[ \t]*\{", text))
    source.check_size(
        _LEAST_CELL_BYTES * sparse_rows * text.lower().count("@attribute"), most_bytes
    )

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
