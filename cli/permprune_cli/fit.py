"""`permprune fit`: the user's own formulas, fitted as they stand and ranked."""

from pathlib import Path
from typing import Annotated

import typer

from permprune import Client, html_report
from permprune._internal import FitRequest, answer_fit
from permprune_cli import display
from permprune_cli import submission as flag
from permprune_cli.fits import show_fits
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
from permprune_cli.saving import check_files, save
from permprune_core.trees.options import Options
from permprune_files.mappings import parameters_of
from permprune_files.models import Models, models_text
from permprune_files.roles import StatedRoles


def fit(
    models: Annotated[str, typer.Argument(help="A file of formulas, or one formula in quotes.")],
    data: Annotated[Path, typer.Argument(help="Rows as CSV, .xlsx, Parquet or ARFF.")],
    dialect: flag.DialectFlag = "infix",
    parameters: Annotated[
        list[str] | None,
        in_panel(
            "Models", "k, k=0.3 to start it, k=0..1 to bound it, or 'k=0.3 in 0..1'. May repeat."
        ),
    ] = None,
    operators: flag.Operators = None,
    constants: flag.Constants = None,
    first_index: flag.FirstIndex = None,
    target: Target = None,
    weight: Weight = None,
    sigma: Sigma = None,
    group: Group = None,
    blocks: Blocks = None,
    ignore: Ignore = None,
    holdout: flag.Holdout = None,
    training: Annotated[
        str | None, in_panel("Data", "Rows to fit in place of DATA, which then only judges.")
    ] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet_name: Worksheet = None,
    loss: flag.LossFlag = None,
    effort: Annotated[float, in_panel("Method", "Scales the number of starts.")] = 1,
    alpha: Annotated[
        float, in_panel("Method", "The risk of ruling out the truth.")
    ] = Options.alpha,
    permutations: flag.Permutations = Options.permutations,
    seed: Annotated[int, in_panel("Method", "Of the starts and the sign flips.")] = Options.seed,
    out: Annotated[
        Path | None, in_panel("Results", "Save the formulas, or in a .json file the whole result.")
    ] = None,
    report: Report = None,
    outputs: flag.Outputs = None,
    digits: flag.Digits = None,
    as_json: flag.ResponseOnly = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Fit your own formulas, and say which the data supports. It exits as `prune` does."""
    with reported_errors():
        is_typed = _is_a_formula(models)
        own_rows = Path(training) if training and training != "same" else None
        check_files([out, report], [None if is_typed else Path(models), data, holdout, own_rows])
        reading = flag.reading_of(dialect, operators, constants, first_index)
        reading["parameters"] = parameters_of("--parameters", parameters)
        conventions = conventions_of(delimiter, decimal, encoding, header, sheet_name)
        stated = StatedRoles(
            target=target,
            weight=weight,
            sigma=sigma,
            group=group,
            blocks=blocks,
            ignore=ignore or [],
        )
        source = Models(models.splitlines()) if is_typed else Path(models)
        given = flag.read_submission(source, data, reading, conventions, stated)
        fields = {
            "training": given.rows(own_rows) or training,
            "holdout": given.rows(holdout),
            "loss": loss,
            "effort": effort,
            "alpha": alpha,
            "permutations": permutations,
            "seed": seed,
            "outputs": flag.forms_of(outputs),
            "digits": digits,
        }
        request = given.request(FitRequest, fields)
        response = flag.response_to(request, "Fitting", answer_fit, Client._fit, url, backend)
        results = response.results

        display.show_notices(results)
        if as_json:
            flag.print_response(response)
        else:
            show_fits(results, given.models.trees)
            flag.show_recommendation(results)
        if out and out.suffix.lower() == ".json":
            save(out, response.model_dump_json() + "\n")
        elif out:
            save(out, models_text(out, given.models, results))
        if report:
            save(report, html_report(results))
    if any(result.error for result in results):
        raise typer.Exit(SOME_TREES_FAILED)


def _is_a_formula(argument: str) -> bool:
    has_an_operator = any(sign in argument for sign in "*+^(=~?")
    try:
        return has_an_operator and not Path(argument).exists()
    except OSError:  # it is too long for a path
        return True
