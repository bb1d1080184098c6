"""`permprune gpdt`: evolve a decision tree, and prune it."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from permprune import html_report
from permprune._internal import Rows
from permprune_cli import display
from permprune_cli.flags import (
    Backend,
    Blocks,
    Decimal,
    Delimiter,
    Encoding,
    Group,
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
from permprune_cli.tables import read_noted
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import as_classes, canonical, in_order, plain_label
from permprune_core.trees.options import Rule
from permprune_files.binding import classification_roles
from permprune_files.roles import ColumnRoles, StatedRoles
from permprune_files.sheet import Sheet
from permprune_jobs import GPDTResult, run_gpdt
from permprune_jobs._gpdt.fitness import FitnessName
from permprune_jobs._gpdt.settings import GPDTSettings, PresetName
from permprune_jobs._service import Address, without_errors

_WIDEST_MATRIX = 12


def _setting(name: str, meaning: str, *flags: str) -> Any:
    usual = GPDTSettings.model_fields[name].default
    return in_panel("Evolution", meaning, *flags, show_default=usual is not None and str(usual))


def gpdt(
    data: Annotated[Path, typer.Argument(help="Training rows as CSV, .xlsx, Parquet or ARFF.")],
    test: Annotated[Path | None, in_panel("Data", "Other rows, to measure accuracy on.")] = None,
    target: Target = None,
    group: Group = None,
    blocks: Blocks = None,
    ignore: Ignore = None,
    categorical: Annotated[
        list[str] | None, in_panel("Data", "A column whose numbers are categories.")
    ] = None,
    keep: Annotated[
        list[str] | None, in_panel("Data", "A column that only looks like identifiers.")
    ] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet_name: Worksheet = None,
    preset: Annotated[
        PresetName, in_panel("Evolution", "The other flags override it.")
    ] = "default",
    fitness: Annotated[FitnessName | None, _setting("fitness", "The cost of the data.")] = None,
    data_weight: Annotated[
        float | None, _setting("data_weight", "Of that cost. Chosen by the search if not given.")
    ] = None,
    population: Annotated[int | None, _setting("population", "Trees alive at once.")] = None,
    batch: Annotated[int | None, _setting("batch", "Offspring scored in one call.")] = None,
    evaluations: Annotated[int | None, _setting("evaluations", "The most trees to score.")] = None,
    patience: Annotated[
        int | None, _setting("patience", "Stop after so many without gain. 0: never.")
    ] = None,
    crossover: Annotated[float | None, _setting("crossover", "Its probability.")] = None,
    mutation: Annotated[float | None, _setting("mutation", "Its probability.")] = None,
    x: Annotated[
        float | None, _setting("x", "Nodes that a mutation hits, on average.", "--x")
    ] = None,
    duplicates: Annotated[bool | None, _setting("duplicates", "Let a tree be bred twice.")] = None,
    node_limit: Annotated[int | None, _setting("node_limit", "The largest tree.")] = None,
    validation_share: Annotated[
        float | None, _setting("validation_share", "Kept for pruning. 0.2 from 1,000 rows, else 0.")
    ] = None,
    merge: Annotated[
        bool | None, _setting("merge", "Join neighbouring intervals of one class.")
    ] = None,
    rule: Annotated[Rule | None, _setting("rule", "When an edit is accepted.")] = None,
    seed: Seed = 0,
    out: Annotated[Path | None, in_panel("Results", "Save the tree, in dialect json.")] = None,
    report: Report = None,
    as_json: Json = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Evolve a decision tree for a table with classes, and prune it."""
    settings = {name: flag for name, flag in locals().items() if name in GPDTSettings.model_fields}
    with reported_errors():
        check_files([out, report], [data, test])
        conventions = conventions_of(delimiter, decimal, encoding, header, sheet_name)
        sheet = read_noted(data, conventions)
        stated = StatedRoles(target=target, group=group, blocks=blocks, ignore=ignore or [])
        roles = classification_roles(sheet, stated, categorical or ())
        display.say(" ".join(roles.notes))
        training = _rows(sheet, roles)
        unseen = _rows(read_noted(test, conventions), roles) if test else None
        with Address(url, backend).connect() as service, display.progress_bar("Evolving") as bar:
            result = run_gpdt(
                training,
                unseen,
                columns=roles.features,
                keep=[sheet.names[sheet.find(name)] for name in keep or ()],
                categorical=_stated_categories(sheet, roles, categorical or ()),
                preset=preset,
                service=service,
                progress=bar,
                **settings,
            )
            X, y, *_ = unseen or training
            reading = {"dialect": "json", "columns": roles.features, "predictions": True}
            [scored] = without_errors(service.evaluate(result.tree, X, **reading))
        for name, reason in result.left_out.items():
            remedy = " To use it, name it in --keep." if reason == "identifiers" else ""
            display.say(f"Left out {quoted(name)}, as it holds {reason}.{remedy}")
        if as_json:
            typer.echo(result.model_dump_json(ensure_ascii=True))
        else:
            _show(result, y, scored.predictions or [])
        display.show_notices([result])
        if out:
            save(out, json.dumps(result.tree) + "\n")
        if report:
            save(report, html_report(result))


def _stated_categories(sheet: Sheet, roles: ColumnRoles, flagged: Sequence[str]) -> list[str]:
    names = [sheet.names[sheet.find(name)] for name in (*flagged, *sheet.nominal)]
    return [name for name in names if name in roles.features]


def _rows(sheet: Sheet, roles: ColumnRoles) -> Rows:
    fields = roles.data(sheet)
    return Rows(fields["X"], fields["y"], groups=fields.get("groups"))


def _show(result: GPDTResult, actual: list[Any], predicted: list[Any]) -> None:
    display.show(f"{(result.outputs or {})['rules']}\n")
    sizes = f"{result.nodes_before} nodes, pruned to {result.nodes_after}"
    display.show(f"{sizes}, after {result.evaluations:,} evaluations.")
    assert isinstance(result.tree, dict)
    actual = as_classes(actual, result.tree["classes"])
    names = {canonical(label): str(plain_label(label)) for label in (*actual, *predicted)}
    pairs = Counter(zip(map(canonical, actual), map(canonical, predicted), strict=True))
    rows = "test rows" if result.holdout else "training rows. For an unbiased figure, give --test"
    display.show(f"Accuracy: {result.accuracy:.1%} on {len(actual)} {rows}.")

    keys, matrix = sorted(names, key=in_order), Table(box=box.SIMPLE_HEAD)
    if len(keys) <= _WIDEST_MATRIX:
        header = ["Actual \\ predicted", *(names[key] for key in keys)]
        lines = [[names[row], *(pairs[row, column] for column in keys)] for row in keys]
    else:
        header = ["Actual", "Predicted", "Rows"]
        lines = [[names[row], names[column], n] for (row, column), n in pairs.most_common()]
    for title in header:
        matrix.add_column(display.plain(title), justify="right", overflow="fold")
    for line in lines:
        matrix.add_row(*(display.plain(str(cell)) for cell in line))
    display.out.print(matrix)
