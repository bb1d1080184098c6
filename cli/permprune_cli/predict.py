"""`permprune predict`: a saved model's output on new rows."""

import csv
import io
import json
from pathlib import Path
from typing import Annotated

import typer

from permprune import EvaluateResult
from permprune_cli import display
from permprune_cli import submission as flag
from permprune_cli.flags import (
    Backend,
    Decimal,
    Delimiter,
    Encoding,
    Header,
    Ignore,
    Json,
    Url,
    Worksheet,
    conventions_of,
    in_panel,
    reported_errors,
)
from permprune_cli.saving import check_files, inert, save
from permprune_cli.submission import read_submission, reading_of
from permprune_core.text.dialects import DialectName
from permprune_files.roles import Stated
from permprune_files.sources import FileError
from permprune_jobs._service import Address


def predict(
    models: Annotated[Path, typer.Argument(help="A file that --out saved.")],
    data: Annotated[
        Path, typer.Argument(help="Rows as CSV, .xlsx, Parquet or ARFF. No target is needed.")
    ],
    dialect: Annotated[DialectName, typer.Option(help="The gp job saves infix.")] = "json",
    operators: flag.Operators = None,
    constants: flag.Constants = None,
    first_index: flag.FirstIndex = None,
    target: Annotated[
        str | None, in_panel("Data", "The column that the models predict, if the file has it.")
    ] = None,
    ignore: Ignore = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet_name: Worksheet = None,
    out: Annotated[Path | None, in_panel("Results", "Save the CSV, and do not print it.")] = None,
    as_json: Json = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Print predictions as CSV: a line for each row, and a column for each model."""
    with reported_errors():
        check_files([out], [models, data])
        reading = reading_of(dialect, operators, constants, first_index)
        conventions = conventions_of(delimiter, decimal, encoding, header, sheet_name)
        stated = Stated(target, None, ignore or ())
        given = read_submission(models, data, reading, conventions, stated, needs_target=False)
        rows = given.fields["data"]
        with Address(url, backend).connect() as service:
            results = service.evaluate(
                given.models.trees, rows["X"], columns=rows["columns"], predictions=True, **reading
            )
        for number, result in enumerate(results, 1):
            if result.error:
                raise FileError(f"{models}, model {number}: {result.error.message}")
        if out:
            save(out, _as_csv(results))
        if as_json:
            typer.echo(json.dumps({"results": [result.model_dump() for result in results]}))
        elif not out:
            typer.echo(display.plain(_as_csv(results)).plain, nl=False)


def _as_csv(results: list[EvaluateResult]) -> str:
    text, numbers = io.StringIO(), range(1, len(results) + 1)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([f"prediction {n}" for n in numbers] if len(numbers) > 1 else ["prediction"])
    for row in zip(*(result.predictions or () for result in results), strict=True):
        writer.writerow(map(inert, row))
    return text.getvalue()
