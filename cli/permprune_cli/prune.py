"""`permprune prune`: models and data from files, pruned here or by a service."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from permprune import Client, RequestError, html_report
from permprune._answers import answer_prune
from permprune._arguments import checked
from permprune._backends import BackendName, choose_backend
from permprune._requests import EvaluateRequest, PruneRequest
from permprune._results import PruneResponse
from permprune_cli import display
from permprune_cli.files import FileError
from permprune_cli.flags import SOME_TREES_FAILED, Backend, mapping_of, reported_errors
from permprune_cli.models_file import models_text, read_models
from permprune_cli.roles import assign_roles
from permprune_cli.sheet import Conventions, Sheet, read_sheet
from permprune_core.formats import DialectName
from permprune_core.formats.dialect import Scope
from permprune_core.options import Correction, Loss, Options, Rule


def _in(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **settings)


def prune(
    models: Annotated[Path, Argument(help="One model per line, JSON, JSON Lines or PySR's CSV.")],
    data: Annotated[Path, Argument(help="Validation rows as CSV, TSV or Parquet.")],
    dialect: Annotated[DialectName, _in("Models", "The tool that printed the models.")],
    operators: Annotated[
        list[str] | None, _in("Models", "NAME=OPERATOR, or JSON. May repeat.")
    ] = None,
    constants: Annotated[
        list[str] | None, _in("Models", "NAME=VALUE, or JSON. May repeat.")
    ] = None,
    expected: Annotated[
        Path | None, _in("Models", "Their own predictions: a column per model.")
    ] = None,
    expected_tolerance: Annotated[float | None, _in("Models", "Relative, for --expected.")] = None,
    target: Annotated[
        str | None, _in("Data", "The column to predict. The last by default.")
    ] = None,
    weight: Annotated[str | None, _in("Data", "A column of row weights.")] = None,
    ignore: Annotated[list[str] | None, _in("Data", "A column to leave out. May repeat.")] = None,
    holdout: Annotated[Path | None, _in("Data", "Other rows, for one final test.")] = None,
    delimiter: Annotated[str | None, _in("Data", "One character, or `tab`.")] = None,
    decimal: Annotated[Literal[".", ","] | None, _in("Data", "The decimal mark.")] = None,
    encoding: Annotated[str | None, _in("Data", "Of every text file, such as cp1250.")] = None,
    rule: Annotated[Rule, _in("Method", "When an edit is accepted.")] = Options.rule,
    loss: Annotated[
        Loss | None, _in("Method", "squared, or zero-one for a tree with classes.")
    ] = None,
    margin: Annotated[
        float, _in("Method", "The share by which the loss may rise.")
    ] = Options.margin,
    alpha: Annotated[float, _in("Method", "The false-discovery rate.")] = Options.alpha,
    permutations: Annotated[int, _in("Method", "Sign flips per test.")] = Options.permutations,
    correction: Annotated[Correction, _in("Method", "For many tests.")] = Options.correction,
    seed: Annotated[int, _in("Method", "Of the sign flips and the probe rows.")] = Options.seed,
    out: Annotated[Path | None, _in("Results", "Save the pruned models.")] = None,
    report: Annotated[Path | None, _in("Results", "Save an HTML report.")] = None,
    outputs: Annotated[
        list[str] | None, _in("Results", "infix, latex, sympy, rules or json.")
    ] = None,
    explain: Annotated[bool, _in("Results", "Add every proposal to --json.", "--explain")] = False,
    as_json: Annotated[bool, _in("Results", "Print only the HTTP response.", "--json")] = False,
    url: Annotated[str | None, Option(envvar="PERMPRUNE_URL", help="Call this service.")] = None,
    backend: Backend = "auto",
) -> None:
    """Prune the models in a file. Exits with 1 if any tree failed, and 2 if nothing was done."""
    with reported_errors():
        _check_destinations([out, report], [models, data, holdout, expected])
        conventions = Conventions(_delimiter(delimiter), decimal, encoding)
        submitted, sheet = read_models(models, dialect, encoding), _noted(data, conventions)
        reading = {
            "dialect": dialect,
            "operators": mapping_of("--operators", operators),
            "constants": mapping_of("--constants", constants),
        }

        def scope_for(names: list[str], named: bool) -> Scope:
            shape = {"columns": names if named and names else None, "X": [[0] * max(1, len(names))]}
            return checked(EvaluateRequest, {**reading, "trees": [], "data": shape}).scope

        roles = assign_roles(sheet, submitted.trees, scope_for, target, weight, ignore or ())
        display.say(" ".join(roles.notes))
        fields = {
            "trees": submitted.trees,
            "data": roles.data(sheet),
            "holdout": holdout and roles.data(_noted(holdout, conventions)),
            "expected": expected
            and _predictions(read_sheet(expected, conventions), roles.has_classes),
            "expected_tolerance": expected_tolerance,
            "rule": rule,
            "loss": loss,
            "margin": margin,
            "alpha": alpha,
            "permutations": permutations,
            "correction": correction,
            "seed": seed,
            "outputs": outputs and [name for item in outputs for name in item.split(",")],
            "explain": explain,
        }
        request = checked(PruneRequest, reading | fields)
        response = _answer(request, url, backend)
        results = response.answering(request)

        if as_json:
            typer.echo(response.model_dump_json(ensure_ascii=True))
        else:
            display.show_results(results)
        display.show_notices(results)
        if out:
            out.write_text(models_text(out, submitted, results), encoding="utf-8")
        if report:
            report.write_text(html_report(results), encoding="utf-8")
    if any(result.error for result in results):
        raise typer.Exit(SOME_TREES_FAILED)


def _answer(request: PruneRequest, url: str | None, backend: BackendName) -> PruneResponse:
    if url:
        with Client(url, timeout=None) as client, display.err.status("Waiting for the service"):
            return client._prune(request)
    choice = choose_backend(backend)
    display.say(str(choice))
    return display.with_progress(answer_prune(choice.backend, request), len(request.trees))


def _noted(path: Path, conventions: Conventions) -> Sheet:
    sheet = read_sheet(path, conventions)
    for note in (*sheet.notes, f"Read {len(sheet.lines)} rows from {path}."):
        display.say(note)
    return sheet


def _predictions(sheet: Sheet, has_classes: bool) -> list[list[Any]]:
    columns = range(len(sheet.names))
    return [sheet.cells(at) if has_classes else sheet.numbers(at).tolist() for at in columns]


def _delimiter(flag: str | None) -> str | None:
    delimiter = "\t" if flag in ("tab", "\\t") else flag
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise RequestError("--delimiter: expected one character, or `tab`")
    return delimiter


def _check_destinations(destinations: list[Path | None], sources: list[Path | None]) -> None:
    """Before the work starts, so that a typing slip costs neither the results nor an input."""
    taken = [path.resolve() for path in sources if path]
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise FileError(f"{path} is also an input or another output, and would be overwritten.")
        if path.is_dir() or not path.parent.is_dir():
            raise FileError(f"{path} cannot be written: it is a folder, or its folder is missing.")
        taken.append(path.resolve())
