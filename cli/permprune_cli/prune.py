"""`permprune prune`: models and data from files, pruned here or by a service."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from permprune import Client, html_report
from permprune._internal import (
    BackendName,
    PruneRequest,
    PruneResponse,
    answer_prune,
    answered,
    checked,
    choose_backend,
)
from permprune_cli import display
from permprune_cli.files import check_destinations
from permprune_cli.flags import (
    SOME_TREES_FAILED,
    Backend,
    Decimal,
    Delimiter,
    Encoding,
    Ignore,
    Report,
    Target,
    Url,
    conventions_of,
    in_panel,
    mapping_of,
    reported_errors,
)
from permprune_cli.models_file import models_text, read_models
from permprune_cli.roles import assign_roles, scope_for
from permprune_cli.sheet import Sheet, read_sheet
from permprune_cli.tables import read_noted
from permprune_core.options import Correction, Loss, Options, Rule
from permprune_core.text.dialects import DialectName


def prune(
    models: Annotated[Path, Argument(help="One model per line, JSON, JSON Lines or PySR's CSV.")],
    data: Annotated[Path, Argument(help="Validation rows as CSV, TSV or Parquet.")],
    dialect: Annotated[DialectName, in_panel("Models", "The tool that printed the models.")],
    operators: Annotated[
        list[str] | None, in_panel("Models", "NAME=OPERATOR, or JSON. May repeat.")
    ] = None,
    constants: Annotated[
        list[str] | None, in_panel("Models", "NAME=VALUE, or JSON. May repeat.")
    ] = None,
    expected: Annotated[
        Path | None, in_panel("Models", "Their own predictions: a column per model.")
    ] = None,
    expected_tolerance: Annotated[
        float | None, in_panel("Models", "Relative, for --expected.")
    ] = None,
    target: Target = None,
    weight: Annotated[str | None, in_panel("Data", "A column of row weights.")] = None,
    ignore: Ignore = None,
    holdout: Annotated[Path | None, in_panel("Data", "Other rows, for one final test.")] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    rule: Annotated[Rule, in_panel("Method", "When an edit is accepted.")] = Options.rule,
    loss: Annotated[
        Loss | None, in_panel("Method", "squared, or zero-one for a tree with classes.")
    ] = None,
    margin: Annotated[
        float, in_panel("Method", "The share by which the loss may rise.")
    ] = Options.margin,
    alpha: Annotated[float, in_panel("Method", "The false-discovery rate.")] = Options.alpha,
    permutations: Annotated[int, in_panel("Method", "Sign flips per test.")] = Options.permutations,
    correction: Annotated[Correction, in_panel("Method", "For many tests.")] = Options.correction,
    seed: Annotated[
        int, in_panel("Method", "Of the sign flips and the probe rows.")
    ] = Options.seed,
    out: Annotated[Path | None, in_panel("Results", "Save the pruned models.")] = None,
    report: Report = None,
    outputs: Annotated[
        list[str] | None, in_panel("Results", "infix, latex, sympy, rules or json.")
    ] = None,
    explain: Annotated[
        bool, in_panel("Results", "Add every proposal to --json.", "--explain")
    ] = False,
    as_json: Annotated[
        bool, in_panel("Results", "Print only the HTTP response.", "--json")
    ] = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Prune the models in a file. Exits with 1 if any tree failed, and 2 if nothing was done."""
    with reported_errors():
        check_destinations([out, report], [models, data, holdout, expected])
        conventions = conventions_of(delimiter, decimal, encoding)
        submitted, sheet = read_models(models, dialect, encoding), read_noted(data, conventions)
        reading = {
            "dialect": dialect,
            "operators": mapping_of("--operators", operators),
            "constants": mapping_of("--constants", constants),
        }

        roles = assign_roles(
            sheet, submitted.trees, partial(scope_for, reading), target, weight, ignore or ()
        )
        display.say(" ".join(roles.notes))
        fields = {
            "trees": submitted.trees,
            "data": roles.data(sheet),
            "holdout": holdout and roles.data(read_noted(holdout, conventions)),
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
        results = response.results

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
    choice = choose_backend(backend, request)
    display.say(str(choice))
    with_progress = partial(display.with_progress, trees=len(request.trees))
    return answered(answer_prune, choice.backend, request, with_progress)


def _predictions(sheet: Sheet, has_classes: bool) -> list[list[Any]]:
    columns = range(len(sheet.names))
    return [sheet.cells(at) if has_classes else sheet.numbers(at).tolist() for at in columns]
