"""`permprune predict`: a saved model's output on new rows."""

import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from permprune._internal import EvaluateRequest, band_of, checked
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
from permprune_cli.saving import check_files, save
from permprune_cli.submission import read_submission, reading_of
from permprune_core.text.dialects import DialectName
from permprune_core.trees.arrays import finite_lists
from permprune_files.models import read_models, read_response
from permprune_files.roles import StatedRoles
from permprune_files.sources import FileError, load
from permprune_files.spreadsheets import table_text
from permprune_jobs._service import Address

_COLUMNS = {"predictions": "prediction", "lower": "lower", "upper": "upper"}


def predict(
    models: Annotated[Path, typer.Argument(help="A file that --out saved, or --json printed.")],
    data: Annotated[
        Path, typer.Argument(help="Rows as CSV, .xlsx, Parquet or ARFF. No target is needed.")
    ],
    dialect: Annotated[
        DialectName | None, typer.Option(help="That of a saved result, or json. gp saves infix.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(help="Add the bounds that hold this share of new targets.")
    ] = None,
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
        conventions = conventions_of(delimiter, decimal, encoding, header, sheet_name)
        source = load(models)
        saved = read_response(source, encoding)
        if interval is not None and not saved:
            raise FileError(
                f"--interval needs a whole result, but {source.name} holds only models. Save what "
                "`fit` or `refine` prints with --json."
            )
        dialect = dialect or (saved.dialect if saved else "json")
        reading = reading_of(dialect, operators, constants, first_index)
        stated = StatedRoles(target=target, ignore=ignore or [])
        trees = read_models(source, dialect, encoding)
        given = read_submission(trees, data, reading, conventions, stated, needs_target=False)
        rows = given.fields["data"]
        with Address(url, backend).connect() as service:
            results = service.evaluate(
                given.models.trees, rows["X"], columns=rows["columns"], predictions=True, **reading
            )
        for number, result in enumerate(results, 1):
            if result.error:
                raise FileError(f"{models}, model {number}: {result.error.message}")
        dumps = [result.model_dump() for result in results]
        if saved and interval is not None:
            request = checked(EvaluateRequest, given.fields)
            for dump, tree, own in zip(dumps, request.trees, saved.results, strict=True):
                read = request.notation().read(tree)
                band = band_of(request.scope, read, request.data.table(), own.uncertainty, interval)
                dump |= zip(_COLUMNS, finite_lists(np.array(band)), strict=True)
        if out:
            save(out, _as_table(dumps, "\t" if out.suffix.lower() == ".tsv" else ","))
        if as_json:
            typer.echo(json.dumps({"results": dumps}))
        elif not out:
            typer.echo(display.plain(_as_table(dumps, ",")).plain, nl=False)


def _as_table(dumps: list[dict[str, Any]], delimiter: str) -> str:
    columns = {
        f"{title} {number}" if len(dumps) > 1 else title: dump[field]
        for number, dump in enumerate(dumps, 1)
        for field, title in _COLUMNS.items()
        if field in dump
    }
    return table_text([columns, *zip(*columns.values(), strict=True)], delimiter)
