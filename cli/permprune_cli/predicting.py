"""The command that applies saved models to new rows."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from permprune._errors import checked
from permprune._requests import EvaluateRequest
from permprune_cli import display
from permprune_cli.flags import AddressFlags, ConventionFlags, Flags, Json, in_panel
from permprune_cli.saving import check_files, open_sheet, save
from permprune_cli.submitting import bind
from permprune_core.text.dialects import DialectName
from permprune_files.models import read_models
from permprune_files.roles import StatedRoles
from permprune_files.saved import predicted, predicted_columns, read_response
from permprune_files.sources import FileError, read_file
from permprune_files.spreadsheets import table_text

_PREDICT_HELPS = {"target": "The column that the models predict, if the file has it."}


def predict(
    *,
    models: Annotated[Path, Argument(help="A file that --out saved, or --json printed.")],
    data: Annotated[
        Path, Argument(help="Rows as CSV, .xlsx, Parquet or ARFF. No target is needed.")
    ],
    dialect: Annotated[
        DialectName | None, in_panel("Models", "That of a saved result, or json. gp saves infix.")
    ] = None,
    options: Annotated[
        dict[str, Any], Flags(EvaluateRequest, only=["operators", "constants", "first_index"])
    ],
    stated: Annotated[
        StatedRoles, Flags(StatedRoles, "Data", only=["target", "ignore"], helps=_PREDICT_HELPS)
    ],
    conventions: ConventionFlags,
    interval: Annotated[
        float | None, in_panel("Results", "Add the bounds that hold this share of new targets.")
    ] = None,
    out: Annotated[Path | None, in_panel("Results", "Save the CSV, and do not print it.")] = None,
    as_json: Json = False,
    address: AddressFlags,
) -> None:
    """Print predictions as CSV: a line for each row, and a column for each model."""
    check_files([out], [models, data])
    source = read_file(models)
    saved = read_response(source, conventions.encoding)
    if interval is not None and not saved:
        raise FileError(
            f"--interval needs a whole result, but {source.name} holds only models. Give `fit` or "
            "`refine` a .json file in --out."
        )
    given = {name: own for name, own in (options | {"dialect": dialect}).items() if own is not None}
    options = (saved.reading if saved else {"dialect": "json"}) | given
    submitted = read_models(source, options["dialect"], conventions.encoding)
    submission = bind(submitted, open_sheet(data, conventions), options, stated, needs_target=False)
    request = checked(EvaluateRequest, submission.fields)
    with address.connect() as service:
        evaluated = service.evaluate(
            request.trees, request.data.table(), predictions=True, **options
        )
    for number, result in enumerate(evaluated, 1):
        if result.error:
            raise FileError(f"{models}, model {number}: {result.error.message}")
    dumps = predicted(request, evaluated, saved, interval)
    columns = predicted_columns(dumps)
    rows = [columns, *zip(*columns.values(), strict=True)]
    if out:
        save(out, table_text(rows, "\t" if out.suffix.lower() == ".tsv" else ","))
    if as_json:
        typer.echo(json.dumps({"results": dumps}))
    elif not out:
        typer.echo(display.plain(table_text(rows)).plain, nl=False)
