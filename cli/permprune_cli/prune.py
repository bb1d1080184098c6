"""`permprune prune`: models and data from files, pruned here or by a service."""

from typing import Annotated, Literal

import typer

from permprune import Client, html_report
from permprune._internal import PruneRequest, answer_prune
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
from permprune_cli.saving import check_files, save
from permprune_cli.submission import (
    forms_of,
    print_response,
    read_submission,
    reading_of,
    response_to,
)
from permprune_core.trees.options import Options, Rule
from permprune_files.models import models_text
from permprune_files.roles import StatedRoles


def prune(
    models: flag.ModelsFile,
    data: flag.DataFile,
    dialect: flag.DialectFlag,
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
        Literal["same"] | None, in_panel("Data", "Say so if the models were trained on DATA.")
    ] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet_name: Worksheet = None,
    rule: Annotated[Rule, in_panel("Method", "When an edit is accepted.")] = Options.rule,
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
    explain: Annotated[
        bool, in_panel("Results", "Add every proposal to --json.", "--explain")
    ] = False,
    as_json: flag.ResponseOnly = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Prune the models in a file. Exits with 1 if any tree failed, and 2 if nothing was done."""
    with reported_errors():
        check_files([out, report], [models, data, holdout, expected])
        reading, conventions = (
            reading_of(dialect, operators, constants, first_index),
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
        fields: dict[str, object] = {
            "holdout": given.rows(holdout),
            "expected": given.predictions(expected),
            "expected_tolerance": expected_tolerance,
            "rule": rule,
            "loss": loss,
            "linear_scaling": linear_scaling,
            "margin": margin,
            "alpha": alpha,
            "permutations": permutations,
            "correction": correction,
            "seed": seed,
            "outputs": forms_of(outputs),
            "explain": explain,
        }
        newer = {"digits": digits, "training": training}  # an older service does not know them
        fields |= {name: value for name, value in newer.items() if value is not None}
        request = given.request(PruneRequest, fields)
        response = response_to(request, "Pruning", answer_prune, Client._prune, url, backend)
        results = response.results

        if as_json:
            print_response(response)
        else:
            display.show_results(results)
            if training:
                display.show("No row was unseen: the models were trained on them all.")
            flag.show_recommendation(results)
        display.show_notices(results)
        if out:
            save(out, models_text(out, given.models, results))
        if report:
            save(report, html_report(results))
    if any(result.error for result in results):
        raise typer.Exit(SOME_TREES_FAILED)
