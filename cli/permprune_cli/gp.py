"""`permprune gp`: evolve a formula, and prune it."""

from pathlib import Path
from typing import Annotated

import typer

from permprune import RequestError, html_report
from permprune_cli import display
from permprune_cli.flags import (
    Backend,
    Decimal,
    Delimiter,
    Encoding,
    Header,
    Ignore,
    Json,
    Report,
    Seed,
    Target,
    Url,
    Worksheet,
    conventions_of,
    in_panel,
    reported_errors,
)
from permprune_cli.saving import check_files, save
from permprune_cli.tables import read_noted, regression_roles
from permprune_core.options import Rule
from permprune_files.models import Layout
from permprune_files.roles import Roles
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError
from permprune_jobs import JobResult, run_gp, sample_function
from permprune_jobs._gp.evolution import GPSettings
from permprune_jobs._gp.problems import TRAINING_ROWS, FunctionName
from permprune_jobs._rows import Pair, set_aside
from permprune_jobs._service import Address

_USUAL = GPSettings()
_TEST_SHARE, _VALIDATION_SHARE_OF_REST = 0.2, 0.25
_FEWEST_ROWS = 10


def gp(
    function: Annotated[FunctionName | None, in_panel("Data", "A test function.")] = None,
    training_rows: Annotated[
        int, in_panel("Data", "For --function.", min=1, max=10**6)
    ] = TRAINING_ROWS,
    data: Annotated[
        Path | None, in_panel("Data", "A table: 60% trains, 20% validates, 20% tests.")
    ] = None,
    target: Target = None,
    ignore: Ignore = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet_name: Worksheet = None,
    population: Annotated[int, in_panel("Evolution", "Trees in a generation.")] = _USUAL.population,
    elitism: Annotated[float, in_panel("Evolution", "The share that survives.")] = _USUAL.elitism,
    evaluations: Annotated[int, in_panel("Evolution", "Trees to score.")] = _USUAL.evaluations,
    node_limit: Annotated[int, in_panel("Evolution", "The largest tree.")] = _USUAL.node_limit,
    internal_share: Annotated[
        float, in_panel("Evolution", "Of crossover points.")
    ] = _USUAL.internal_share,
    mutation_depth: Annotated[
        int, in_panel("Evolution", "Of a new subtree.")
    ] = _USUAL.mutation_depth,
    prune_every: Annotated[
        int | None, in_panel("Evolution", "Prune the population every so many generations.")
    ] = None,
    standardise: Annotated[
        bool, in_panel("Evolution", "Evolve on rescaled --data. The formula keeps your units.")
    ] = True,
    rule: Annotated[Rule, in_panel("Evolution", "When an edit is accepted.")] = _USUAL.rule,
    seed: Seed = 0,
    out: Annotated[Path | None, in_panel("Results", "Save the formula, in dialect infix.")] = None,
    report: Report = None,
    as_json: Json = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Evolve a formula for a test function or a table, and prune it."""
    with reported_errors():
        check_files([out, report], [data])
        columns: list[str] | None = ["x"]
        comment = ""
        if function and not data:
            rows = sample_function(function, seed, training_rows)
        elif data and not function:
            sheet = read_noted(
                data, conventions_of(delimiter, decimal, encoding, header, sheet_name)
            )
            roles = regression_roles(sheet, target, ignore or ())
            rows, columns = (
                _three_parts(sheet, roles, seed),
                roles.features if sheet.has_header else None,
            )
            comment = _layout_comment(sheet, roles)
        else:
            raise RequestError("Give either --function or --data.")
        counts = [len(y) for _, y in rows]
        display.say("Rows: {} to train, {} to validate, {} to test.".format(*counts))
        with Address(url, backend).connect() as service, display.progress_bar("Evolving") as bar:
            result = run_gp(
                *rows,
                columns=columns,
                service=service,
                progress=bar,
                population=population,
                elitism=elitism,
                evaluations=evaluations,
                node_limit=node_limit,
                internal_share=internal_share,
                mutation_depth=mutation_depth,
                prune_every=prune_every,
                standardise=standardise and bool(data),
                rule=rule,
                seed=seed,
            )
        if as_json:
            typer.echo(result.model_dump_json(ensure_ascii=True))
        else:
            _show(result)
        display.show_notices([result])
        if out:
            save(out, f"{result.tree}\n{comment}")
        if report:
            save(report, html_report(result))


def _layout_comment(sheet: Sheet, roles: Roles) -> str:
    """`x0` is the first feature, so the other commands must be told if that is not column 1."""
    if sheet.has_header or roles.features == sheet.names[: len(roles.features)]:
        return ""
    return Layout(len(sheet.names), roles.features, roles.target or "").as_comment()


def _three_parts(sheet: Sheet, roles: Roles, seed: int) -> tuple[Pair, Pair, Pair]:
    fields = roles.data(sheet)
    X, y = fields["X"], fields["y"]
    if len(y) < _FEWEST_ROWS:
        raise FileError(f"{sheet.source} has {len(y)} rows. Dividing it takes {_FEWEST_ROWS}.")
    rest, test = set_aside(len(y), _TEST_SHARE, seed)
    training, validation = (
        rest[at] for at in set_aside(len(rest), _VALIDATION_SHARE_OF_REST, seed)
    )
    return (X[training], y[training]), (X[validation], y[validation]), (X[test], y[test])


def _show(result: JobResult) -> None:
    assert result.holdout
    for title, formula, nodes, *losses in (
        (
            "Evolved",
            result.original,
            result.nodes_before,
            result.loss_before,
            result.holdout.loss_before,
        ),
        ("Pruned", result.tree, result.nodes_after, result.loss_after, result.test_loss),
    ):
        errors = "{} on validation rows, {} on test rows".format(*map(display.rounded, losses))
        display.show(f"{title}: {nodes} nodes. Mean squared error {errors}.\n{formula}\n")
