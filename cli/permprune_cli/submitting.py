"""The commands that take the user's models: `prune`, `refine` and `fit`."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer
from typer import Argument

from permprune import Client, RequestError, html_report
from permprune._calls import choose_backend, run_request
from permprune._errors import checked
from permprune._recommending import recommendation
from permprune._requests import (
    FitRequest,
    JudgedRequest,
    PruneRequest,
    RefineRequest,
    tree_count,
)
from permprune_cli import display, results
from permprune_cli.flags import (
    SOME_TREES_FAILED,
    AddressFlags,
    ConventionFlags,
    Flags,
    Report,
    RoleFlags,
    in_panel,
)
from permprune_cli.saving import FigureFlags, check_files, open_sheet, save
from permprune_core.laws.naming import law_named
from permprune_core.text.dialects import DialectName
from permprune_core.trees.progress import at_checkpoints
from permprune_files.formats import read_sheet
from permprune_files.laws import read_laws
from permprune_files.models import ModelFile, models_text, read_models
from permprune_files.roles import COLUMN_LISTS, ColumnRoles, StatedRoles
from permprune_files.saved import saved_fields
from permprune_files.sheet import Conventions, Sheet
from permprune_files.sources import FileError, read_file
from permprune_files.submission import Submission

_MODELS = Argument(help="Models as text, JSON, a table or a tool's log.")
_DATA = Argument(help="Validation rows as CSV, .xlsx, Parquet or ARFF. - for standard input.")
_LawFile = Annotated[Path | None, in_panel("Method", "A TOML file of laws of your own.")]
_Expected = Annotated[Path | None, in_panel("Models", "Their own predictions: a column per model.")]
_FIT_HELPS = {"alpha": "The risk of ruling out the truth."}
_TITLES = {"prune": "Pruning", "refine": "Refining", "fit": "Fitting"}


@dataclass(frozen=True)
class _SharedFlags:
    """The flags of `prune`, `refine` and `fit` that are no options of a request."""

    stated: RoleFlags
    conventions: ConventionFlags
    address: AddressFlags
    figure: FigureFlags
    holdout: Annotated[Path | None, in_panel("Data", "Other rows, for one final test.")] = None
    out: Annotated[
        Path | None,
        in_panel("Results", "Save the models. From fit or refine, .json gets everything."),
    ] = None
    report: Report = None
    as_json: Annotated[bool, in_panel("Results", "Print only the HTTP response.", "--json")] = False

    @property
    def destinations(self) -> list[Path | None]:
        return [self.out, self.report, self.figure.plot]


def prune(
    *,
    models: Annotated[Path, _MODELS],
    data: Annotated[Path, _DATA],
    options: Annotated[dict[str, Any], Flags(PruneRequest)],
    shared: _SharedFlags,
    expected: _Expected = None,
    training: Annotated[
        Literal["same"] | None, in_panel("Data", "Say so if the models were trained on DATA.")
    ] = None,
) -> None:
    """Prune the models in a file. Exits with 1 if any tree failed, and 2 if nothing was done."""
    _submit(PruneRequest, options, shared, models, data, training, expected)


def refine(
    *,
    models: Annotated[Path | None, _MODELS] = None,
    data: Annotated[Path | None, _DATA] = None,
    table: Annotated[
        Path | None, in_panel("Data", "DATA, by name. Without MODELS, it is searched.", "--data")
    ] = None,
    dialect: Annotated[
        DialectName | None, in_panel("Models", "The tool that printed them.")
    ] = None,
    options: Annotated[dict[str, Any], Flags(RefineRequest, without=["dialect", *COLUMN_LISTS])],
    shared: _SharedFlags,
    kinds: Annotated[StatedRoles, Flags(StatedRoles, "Data", only=["categorical"])],
    expected: _Expected = None,
    training: Annotated[
        str | None, in_panel("Data", "The file of rows that the models were trained on, or `same`.")
    ] = None,
    law_file: _LawFile = None,
) -> None:
    """Rewrite, refit and round the formulas in a file, or find one in a table.

    It exits as `prune` does.
    """
    if data and table:
        raise RequestError("--data: DATA is given already")
    if (data := data or table) is None:
        raise RequestError("Give MODELS and DATA, or --data TABLE to search a table alone.")
    if models and not dialect:
        raise RequestError("--dialect: name the tool that printed the models")
    options = _with_laws(options, law_file, shared) | {"dialect": dialect or "infix"}
    shared = replace(shared, stated=shared.stated.updated(categorical=kinds.categorical))
    _submit(RefineRequest, options, shared, models or ModelFile([]), data, training, expected)


def fit(
    *,
    models: Annotated[
        str, Argument(help="A file of formulas, or one formula or law's name in quotes.")
    ],
    data: Annotated[Path, Argument(help="Rows as CSV, .xlsx, Parquet or ARFF.")],
    options: Annotated[
        dict[str, Any], Flags(FitRequest, without=["expected_tolerance"], helps=_FIT_HELPS)
    ],
    shared: _SharedFlags,
    training: Annotated[
        str | None, in_panel("Data", "Rows to fit in place of DATA, which then only judges.")
    ] = None,
    law_file: _LawFile = None,
) -> None:
    """Fit your own formulas, and say which the data supports. It exits as `prune` does."""
    options = _with_laws(options, law_file, shared)
    is_typed = _is_a_formula(models, options["laws"])
    if not (is_typed or Path(models).suffix or Path(models).exists() or models == "-"):
        raise FileError(f"{models}: no file and no known law has this name.")
    source = ModelFile(models.splitlines()) if is_typed else Path(models)
    _submit(FitRequest, options, shared, source, data, training)


def _with_laws(options: dict[str, Any], path: Path | None, flags: _SharedFlags) -> dict[str, Any]:
    if path is None:
        return options
    check_files(flags.destinations, [path])
    laws = read_laws(read_file(path), flags.conventions.encoding)
    return options | {"laws": laws | (options["laws"] or {})}


def _is_a_formula(argument: str, own_laws: dict[str, str] | None) -> bool:
    has_an_operator = any(sign in argument for sign in "*+^(=~?")
    try:
        return (has_an_operator or bool(law_named(argument, own_laws))) and not Path(
            argument
        ).exists()
    except OSError:  # it is too long for a path
        return True


def _submit(
    request_type: type[JudgedRequest],
    options: dict[str, Any],
    flags: _SharedFlags,
    models: Path | ModelFile,
    data: Path,
    training: str | None,
    expected: Path | None = None,
) -> None:
    """Makes a request of the files and flags, answers it, and shows and saves the results."""
    training_file = Path(training) if training and training != "same" else None
    other_files = {"training": training_file, "holdout": flags.holdout}
    models_file, conventions = models if isinstance(models, Path) else None, flags.conventions
    check_files(flags.destinations, [models_file, data, expected, *other_files.values()])
    if isinstance(models, Path):
        models = read_models(read_file(models), options["dialect"], conventions.encoding)
    sheet = open_sheet(data, conventions)
    submission = bind(models, sheet, options | {"training": training}, flags.stated)
    for field, path in other_files.items():
        if path:
            for note in submission.add_rows(field, open_sheet(path, conventions)):
                display.say(note, "yellow")
    if expected:
        predictions = _read_expected(expected, conventions, sheet, submission.roles)
        submission.fields["expected"] = predictions
    request = checked(request_type, submission.fields)
    submission.tell(request)
    response = _answer(request, flags.address)

    _show(request, response, flags.as_json)
    if flags.out and request_type is not PruneRequest and flags.out.suffix.lower() == ".json":
        save(flags.out, json.dumps(saved_fields(request, response), ensure_ascii=False) + "\n")
    elif flags.out:
        save(flags.out, models_text(flags.out, submission.models, response.results))
    if flags.report:
        save(flags.report, html_report(response.results))
    flags.figure.save(response.results)
    if any(result.error for result in response.results):
        raise typer.Exit(SOME_TREES_FAILED)


def bind(
    models: ModelFile,
    sheet: Sheet,
    options: dict[str, Any],
    stated: StatedRoles,
    needs_target: bool = True,
) -> Submission:
    """Binds the models to the sheet of `data`, and says how."""
    submission = Submission(models, sheet, options, stated, needs_target)
    if submission.roles.notes:
        display.say(" ".join(submission.roles.notes))
    for note in submission.add_rows("data", sheet):
        display.say(note, "yellow")
    return submission


def _read_expected(
    path: Path, conventions: Conventions, data: Sheet, roles: ColumnRoles
) -> list[list[Any]]:
    """Reads each model's own predictions, less those for rows that were left out of `data`."""
    # The flags for the header and the sheet are about the tables of rows.
    sheet = read_sheet(
        read_file(path), conventions.model_copy(update={"header": None, "sheet": None})
    )
    is_kept = np.append(roles.scorable_rows(data)[0], np.ones(len(sheet.lines), dtype=np.bool_))
    sheet = sheet.select(is_kept[: len(sheet.lines)])
    has_classes, columns = roles.target in roles.labelled, range(len(sheet.names))
    return [(sheet.labels if has_classes else sheet.numbers)(at).tolist() for at in columns]


def _answer(request: JudgedRequest, address: AddressFlags) -> Any:
    """Returns the response, from the service if there is one."""
    if address.url:
        waiting = display.err.status("Waiting for the service")
        with Client(address.url, timeout=None) as client, waiting:
            return client._send(request)
    choice = choose_backend(address.backend, request)
    display.say(str(choice))
    finished = 0

    def advance(done: int) -> None:
        nonlocal finished
        bar(finished := finished + done, tree_count(request))

    with display.progress_bar(_TITLES[request.CALL]) as bar, at_checkpoints(advance):
        return run_request(choice.backend, request)


def _show(request: JudgedRequest, response: Any, as_json: bool) -> None:
    if is_fit := isinstance(request, FitRequest):  # its ranking is to have the last word
        display.show_notices(response.results)
    if as_json:
        typer.echo(response.model_dump_json(ensure_ascii=True))
    elif request.trees is None:
        results.show_discovered(response.results[0])
    elif isinstance(request, RefineRequest):
        results.show_refined(response.results, request.is_one_table)
    elif is_fit:
        results.show_fitted(response.results, request.trees)
    else:
        results.show_pruned(response.results, request.is_one_table)
    if not as_json and (recommended := recommendation(response.results)):
        display.show(recommended.reason)
    if not is_fit:
        display.show_notices(response.results)
