"""What `prune`, `refine` and `fit` share: their flags, their files, and giving their results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import typer
from typer import Argument

from permprune import Client
from permprune._internal import (
    Answering,
    BackendName,
    FitResponse,
    JudgedRequest,
    PruneResponse,
    RefineResponse,
    answered,
    checked,
    choose_backend,
    recommendation,
    tree_count,
)
from permprune_cli import display
from permprune_cli.flags import in_panel
from permprune_cli.tables import read_noted
from permprune_core.text.dialects import DialectName
from permprune_core.trees.losses import Loss
from permprune_core.trees.options import Correction
from permprune_files.binding import bind_columns
from permprune_files.formats import read_sheet
from permprune_files.mappings import mapping_of
from permprune_files.models import Layout, Models, read_models
from permprune_files.roles import ColumnRoles, StatedRoles
from permprune_files.sheet import Conventions, Sheet
from permprune_files.sources import load

ABOUT_MODELS = "Models as text, JSON, a table or a tool's log."
ABOUT_DATA = "Validation rows as CSV, .xlsx, Parquet or ARFF. - for standard input."
ABOUT_DIALECT = "The tool that printed the models."
ModelsFile = Annotated[Path, Argument(help=ABOUT_MODELS)]
DataFile = Annotated[Path, Argument(help=ABOUT_DATA)]
DialectFlag = Annotated[DialectName, in_panel("Models", ABOUT_DIALECT)]
Operators = Annotated[
    list[str] | None, in_panel("Models", "NAME=OPERATOR, 'f(x)=FORMULA', or JSON. May repeat.")
]
Constants = Annotated[list[str] | None, in_panel("Models", "NAME=VALUE, or JSON. May repeat.")]
FirstIndex = Annotated[
    int | None, in_panel("Models", "Of the first column: 1 for Julia's x1.", min=0, max=1)
]
Expected = Annotated[Path | None, in_panel("Models", "Their own predictions: a column per model.")]
ExpectedTolerance = Annotated[float | None, in_panel("Models", "Relative, for --expected.")]
Holdout = Annotated[Path | None, in_panel("Data", "Other rows, for one final test.")]
LossFlag = Annotated[
    Loss | None,
    in_panel(
        "Method", "squared, or zero-one for a tree with classes. relative suits many decades."
    ),
]
Margin = Annotated[float, in_panel("Method", "The share by which the loss may rise.")]
Alpha = Annotated[float, in_panel("Method", "The false-discovery rate.")]
Permutations = Annotated[int, in_panel("Method", "Sign flips per test.")]
CorrectionFlag = Annotated[Correction, in_panel("Method", "For many tests.")]
TestSeed = Annotated[int, in_panel("Method", "Of the sign flips and the probe rows.")]
Out = Annotated[Path | None, in_panel("Results", "Save the resulting models.")]
Outputs = Annotated[
    list[str] | None, in_panel("Results", "infix, latex, sympy, excel, rules, json, python or c.")
]
Digits = Annotated[int | None, in_panel("Results", "Round the constants in --outputs to so many.")]
ResponseOnly = Annotated[bool, in_panel("Results", "Print only the HTTP response.", "--json")]

_Request = TypeVar("_Request", bound=JudgedRequest)
_Response = TypeVar("_Response", PruneResponse, RefineResponse, FitResponse)


@dataclass(frozen=True)
class Submission:
    models: Models
    roles: ColumnRoles
    conventions: Conventions
    fields: dict[str, Any]  # of the request
    sheet: Sheet

    @property
    def found(self) -> Models:
        """Stands for the one formula that a table alone gives."""
        roles, width = self.roles, len(self.sheet.names)
        layout = None if roles.has_names else Layout(width, roles.features, str(roles.target))
        return Models([""], layout=layout)

    def request(self, model: type[_Request], fields: dict[str, Any]) -> _Request:
        request = checked(model, self.fields | fields)
        request._target = str(self.roles.target) if self.sheet.has_header else ""
        return request

    def rows(self, path: Path | None) -> dict[str, Any] | None:
        """Of a further file, with the same columns."""
        return _whole_data(self.roles, read_noted(path, self.conventions)) if path else None

    def predictions(self, path: Path | None) -> list[list[Any]] | None:
        if path is None:
            return None
        # The flags for the header and the sheet are about the tables of rows.
        conventions = self.conventions.model_copy(update={"header": None, "sheet": None})
        sheet = read_sheet(load(path), conventions)
        is_whole, _ = self.roles.scorable_rows(self.sheet)
        extra = np.ones(max(0, len(sheet.lines) - len(is_whole)), dtype=np.bool_)
        sheet = sheet.select(np.append(is_whole, extra)[: len(sheet.lines)])
        has_classes = self.roles.target in self.roles.labelled
        columns = range(len(sheet.names))
        return [sheet.labels(at) if has_classes else sheet.numbers(at).tolist() for at in columns]


def reading_of(
    dialect: str, operators: list[str] | None, constants: list[str] | None, first_index: int | None
) -> dict[str, Any]:
    reading = {
        "dialect": dialect,
        "operators": mapping_of("--operators", operators),
        "constants": mapping_of("--constants", constants),
    }
    # An older service does not know the field.
    return reading if first_index is None else reading | {"first_index": first_index}


def read_submission(
    models: Path | Models | None,
    data: Path,
    reading: dict[str, Any],
    conventions: Conventions,
    stated: StatedRoles,
    needs_target: bool = True,
) -> Submission:
    """Without models, every column of numbers may end up in a formula."""
    submitted = models or Models([])
    if isinstance(submitted, Path):
        submitted = read_models(load(submitted), reading["dialect"], conventions.encoding)
    sheet = read_noted(data, conventions)
    submitted, roles = bind_columns(sheet, submitted, reading, stated, needs_target)
    if roles.notes:
        display.say(" ".join(roles.notes))
    fields = reading | {"trees": submitted.trees or None, "data": _whole_data(roles, sheet)}
    return Submission(submitted, roles, conventions, fields, sheet)


def _whole_data(roles: ColumnRoles, sheet: Sheet) -> dict[str, Any]:
    fields, notes = roles.whole_data(sheet)
    for note in notes:
        display.say(note, "yellow")
    return fields


def forms_of(outputs: list[str] | None) -> list[str] | None:
    return outputs and [name for item in outputs for name in item.split(",")]


def response_to(
    request: _Request,
    title: str,
    here: Answering[_Request, _Response],
    by_service: Callable[[Client, _Request], _Response],
    url: str | None,
    backend: BackendName,
) -> _Response:
    if url:
        with Client(url, timeout=None) as client, display.err.status("Waiting for the service"):
            return by_service(client, request)
    choice = choose_backend(backend, request)
    display.say(str(choice))
    with display.showing_progress(title, tree_count(request)):
        return answered(here, choice.backend, request)


def print_response(response: PruneResponse | RefineResponse | FitResponse) -> None:
    typer.echo(response.model_dump_json(ensure_ascii=True))


def show_recommendation(results: Sequence[Any]) -> None:
    if found := recommendation(results):
        display.show(found.reason)
