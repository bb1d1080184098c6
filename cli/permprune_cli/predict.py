"""`permprune predict`: a saved model's output on new rows."""

import csv
import io
import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from permprune import EvaluateResult
from permprune_cli import display
from permprune_cli.flags import (
    Backend,
    Decimal,
    Delimiter,
    Encoding,
    Json,
    Url,
    conventions_of,
    in_panel,
    reported_errors,
)
from permprune_cli.tables import read_noted
from permprune_core.text.dialects import DialectName
from permprune_files.models import read_models
from permprune_files.roles import matrix_of, needs_of, scope_for
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError, check_destinations
from permprune_jobs._service import Address

_FORMULA_SIGNS = ("=", "+", "-", "@")


def predict(
    models: Annotated[Path, typer.Argument(help="A file that --out saved.")],
    data: Annotated[Path, typer.Argument(help="Rows as CSV, TSV or Parquet. No target is needed.")],
    dialect: Annotated[DialectName, typer.Option(help="The gp job saves infix.")] = "json",
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    out: Annotated[Path | None, in_panel("Results", "Save the CSV, and do not print it.")] = None,
    as_json: Json = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Print predictions as CSV: a line for each row, and a column for each model."""
    with reported_errors():
        check_destinations([out], [models, data])
        trees = read_models(models, dialect, encoding).trees
        sheet = read_noted(data, conventions_of(delimiter, decimal, encoding))
        with Address(url, backend).connect() as service:
            results = service.evaluate(
                trees, dialect=dialect, predictions=True, **_features(sheet, trees, dialect)
            )
        for number, result in enumerate(results, 1):
            if result.error:
                raise FileError(f"{models}, model {number}: {result.error.message}")
        if out:
            out.write_text(_as_csv(results), encoding="utf-8")
        if as_json:
            typer.echo(json.dumps({"results": [result.model_dump() for result in results]}))
        elif not out:
            typer.echo(display.plain(_as_csv(results)).plain, nl=False)


def _features(sheet: Sheet, trees: list[Any], dialect: str) -> dict[str, Any]:
    """A column that no model reads may hold anything."""
    named = sheet.has_header or dialect == "json"  # gpdt calls the columns 1, 2 and so on
    needs = needs_of(trees, scope_for({"dialect": dialect}, sheet.names, named))
    read = sorted(needs.numbers | needs.categories)
    X = np.full((len(sheet.lines), len(sheet.names)), np.nan, dtype=object)
    if read:
        categories = {sheet.names[at] for at in needs.categories}
        X[:, read] = matrix_of(sheet, [sheet.names[at] for at in read], categories)
    return {"X": X, "columns": sheet.names if named else None}


def _as_csv(results: list[EvaluateResult]) -> str:
    text, numbers = io.StringIO(), range(1, len(results) + 1)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([f"prediction {n}" for n in numbers] if len(numbers) > 1 else ["prediction"])
    for row in zip(*(result.predictions or () for result in results), strict=True):
        writer.writerow(map(_inert, row))
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run a label such as `=A1` as a formula."""
    is_risky = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS) and len(cell) > 1
    return f"'{cell}" if is_risky else cell
