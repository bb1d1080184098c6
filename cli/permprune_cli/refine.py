"""`permprune refine`: formulas and data from files, refined here or by a service."""

from pathlib import Path
from typing import Annotated

import typer

from permprune import Client, RequestError, html_report
from permprune._internal import RefineRequest, answer_refine
from permprune_cli import display
from permprune_cli import submission as flag
from permprune_cli.flags import (
    SOME_TREES_FAILED,
    Backend,
    Blocks,
    Decimal,
    Delimiter,
    Encoding,
    Group,
    Header,
    Ignore,
    LinearScaling,
    Report,
    Sigma,
    Target,
    Url,
    Weight,
    Worksheet,
    conventions_of,
    in_panel,
    reported_errors,
)
from permprune_cli.fronts import show_fronts
from permprune_cli.saving import check_files, save
from permprune_cli.submission import (
    forms_of,
    print_response,
    read_submission,
    reading_of,
    response_to,
)
from permprune_core.refining.settings import Fit, Settings
from permprune_core.text.dialects import DialectName
from permprune_core.trees.options import Options
from permprune_files.models import models_text
from permprune_files.roles import StatedRoles


def refine(
    models: Annotated[Path | None, typer.Argument(help=flag.ABOUT_MODELS)] = None,
    data: Annotated[Path | None, typer.Argument(help=flag.ABOUT_DATA)] = None,
    table: Annotated[
        Path | None, in_panel("Data", "DATA, by name. Without MODELS, it is searched.", "--data")
    ] = None,
    dialect: Annotated[DialectName | None, in_panel("Models", flag.ABOUT_DIALECT)] = None,
    operators: flag.Operators = None,
    constants: flag.Constants = None,
    first_index: flag.FirstIndex = None,
    expected: flag.Expected = None,
    expected_tolerance: flag.ExpectedTolerance = None,
    target: Target = None,
    weight: Weight = None,
    sigma: Sigma = None,
    group: Group = None,
    blocks: Blocks = None,
    ignore: Ignore = None,
    holdout: flag.Holdout = None,
    training: Annotated[
        str | None, in_panel("Data", "The file of rows that the models were trained on, or `same`.")
    ] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet_name: Worksheet = None,
    fit: Annotated[Fit, in_panel("Method", "What the constants are fitted to.")] = Settings.fit,
    choose: Annotated[
        str | None,
        in_panel("Method", "accepted, suggested (as for a table alone), or the most nodes."),
    ] = None,
    strict: Annotated[
        bool, in_panel("Method", "A test free of selection bias. Needs --training.", "--strict")
    ] = False,
    effort: Annotated[
        float, in_panel("Method", "Scales the width of the search.")
    ] = Settings.effort,
    loss: flag.LossFlag = None,
    linear_scaling: LinearScaling = False,
    margin: flag.Margin = Options.margin,
    alpha: flag.Alpha = Options.alpha,
    permutations: flag.Permutations = Options.permutations,
    correction: flag.CorrectionFlag = Options.correction,
    seed: flag.TestSeed = Options.seed,
    out: flag.Out = None,
    report: Report = None,
    outputs: flag.Outputs = None,
    digits: flag.Digits = None,
    as_json: flag.ResponseOnly = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Rewrite, refit and round the formulas in a file, or find one in a table.

    It exits as `prune` does.
    """
    with reported_errors():
        if data and table:
            raise RequestError("--data: DATA is given already")
        if (data := data or table) is None:
            raise RequestError("Give MODELS and DATA, or --data TABLE to search a table alone.")
        if models and not dialect:
            raise RequestError("--dialect: name the tool that printed the models")
        own_rows = Path(training) if training and training != "same" else None
        check_files([out, report], [models, data, holdout, own_rows, expected])
        reading, conventions = (
            reading_of(dialect or "infix", operators, constants, first_index),
            conventions_of(delimiter, decimal, encoding, header, sheet_name),
        )
        stated = StatedRoles(
            target=target,
            weight=weight,
            sigma=sigma,
            group=group,
            blocks=blocks,
            ignore=ignore or [],
        )
        given = read_submission(models, data, reading, conventions, stated)
        fields = {
            "training": given.rows(own_rows) or training,
            "fit": fit,
            "choose": choose,
            "strict": strict,
            "effort": effort,
            "holdout": given.rows(holdout),
            "expected": given.predictions(expected),
            "expected_tolerance": expected_tolerance,
            "loss": loss,
            "linear_scaling": linear_scaling,
            "outputs": forms_of(outputs),
            "digits": digits,
        }
        test = {
            "margin": margin,
            "alpha": alpha,
            "permutations": permutations,
            "correction": correction,
            "seed": seed,
        }
        request = given.request(RefineRequest, fields | test)
        response = response_to(request, "Refining", answer_refine, Client._refine, url, backend)
        results = response.results

        if as_json:
            print_response(response)
        else:
            show_fronts(results, models is None, request.with_trees.is_one_table)
            flag.show_recommendation(results)
        display.show_notices(results)
        if out:
            save(out, models_text(out, given.models if models else given.found, results))
        if report:
            save(report, html_report(results))
    if any(result.error for result in results):
        raise typer.Exit(SOME_TREES_FAILED)
