"""The commands that evolve a model for a table, and make it small: `gp` and `gpdt`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from permprune import RequestError, html_report
from permprune_cli import display, results
from permprune_cli.flags import (
    AddressFlags,
    ConventionFlags,
    Flags,
    Json,
    Report,
    RoleFlags,
    in_panel,
)
from permprune_cli.saving import FigureFlags, check_files, open_sheet, save
from permprune_core.refining.options import ROWS_TO_FIT_AND_TEST
from permprune_core.trees.errors import quoted
from permprune_core.trees.splitting import set_aside
from permprune_core.trees.table import Table
from permprune_files.binding import classification_roles, regression_roles
from permprune_files.models import ColumnLayout
from permprune_files.roles import StatedRoles
from permprune_files.sources import FileError
from permprune_jobs import run_gp, run_gpdt, sample_function
from permprune_jobs._gp import settings as gp_settings
from permprune_jobs._gp.problems import TRAINING_ROWS, FunctionName
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gpdt import settings as gpdt_settings
from permprune_jobs._gpdt.settings import GPDTSettings
from permprune_jobs._inputs import without_errors

_TEST_SHARE, _VALIDATION_SHARE_OF_REST = 0.2, 0.25
_FEWEST_ROWS = 3
_MOST_CLASSES, _ROWS_PER_CLASS = 10, 5  # of a target that looks like class labels


def _gp_default(name: str) -> str:
    values = (getattr(GPSettings.from_preset(preset), name) for preset in ("table", "rockett"))
    table, rockett = (", ".join(each) if isinstance(each, tuple) else str(each) for each in values)
    return table if table == rockett else f"{table}; for --function, {rockett}"


def _gpdt_default(name: str) -> str:
    return str(GPDTSettings.model_fields[name].default)


def gp(
    *,
    function: Annotated[FunctionName | None, in_panel("Data", "A test function.")] = None,
    training_rows: Annotated[
        int, in_panel("Data", "For --function.", min=1, max=10**6)
    ] = TRAINING_ROWS,
    data: Annotated[
        Path | None, in_panel("Data", "A table: 60% trains, 20% validates, 20% tests.")
    ] = None,
    stated: RoleFlags,
    conventions: ConventionFlags,
    preset: Annotated[
        gp_settings.PresetName | None,
        in_panel("Evolution", "table for --data, and rockett for --function."),
    ] = None,
    settings: Annotated[
        dict[str, Any],
        Flags(GPSettings, "Evolution", without=["preset"], preset_default=_gp_default),
    ],
    out: Annotated[Path | None, in_panel("Results", "Save the formula, in dialect infix.")] = None,
    report: Report = None,
    figure: FigureFlags,
    as_json: Json = False,
    address: AddressFlags,
) -> None:
    """Evolve a formula for a test function or a table, and make it small."""
    check_files([out, report, figure.plot], [data])
    settings["preset"] = preset or ("table" if data else "rockett")
    settings["standardise"] = bool(data) and settings["standardise"] is not False
    seed, comment, target = GPSettings.from_preset(**settings).seed, "", ""
    if function and not data:
        pairs = sample_function(function, seed, training_rows)
        parts = [Table(X, y, names=("x",)) for X, y in pairs]
    elif data and not function:
        sheet = open_sheet(data, conventions)
        roles = regression_roles(sheet, stated)
        display.say(" ".join(roles.notes))
        if len(table := roles.table(sheet)) < _FEWEST_ROWS:
            raise FileError(
                f"{sheet.source} has {len(table)} rows. A formula takes {_FEWEST_ROWS}."
            )
        _warn_of_classes(table)
        parts, target = _split(table, seed), str(roles.target) if sheet.has_header else ""
        # `x0` is the first feature, so the other commands must be told if that is not column 1.
        if not sheet.has_header and roles.features != sheet.names[: len(roles.features)]:
            comment = ColumnLayout(
                len(sheet.names), roles.features, roles.target or ""
            ).as_comment()
    else:
        raise RequestError("Give either --function or --data.")
    if len(parts) > 1:
        display.say("Rows: {} to train, {} to validate, {} to test.".format(*map(len, parts)))
    rows: list[Any] = parts if len(parts) > 1 else [*parts, "same"]
    with address.connect() as service, display.progress_bar("Evolving") as bar:
        result = run_gp(*rows, service=service, progress=bar, **settings)
    result._model.setup = replace(result._model.setup, target=target)
    if as_json:
        typer.echo(result.model_dump_json(ensure_ascii=True))
        display.say(results.scores_text(result))
    else:
        results.show_evolved_formula(result)
        display.show(results.scores_text(result))
    display.show_notices([result])
    if out:
        save(out, f"{result.tree}\n{comment}")
    if report:
        save(report, html_report(result))
    figure.save([result])


def _split(table: Table, seed: int) -> list[Table]:
    """Returns rows to train, to validate and to test, or just one table if none can be spared."""
    if table.group_count < ROWS_TO_FIT_AND_TEST:
        return [table]
    groups = table.group_codes
    rest, test = set_aside(len(table), _TEST_SHARE, seed, groups=groups)
    parts = set_aside(len(rest), _VALIDATION_SHARE_OF_REST, seed, groups=groups[rest])
    return [*(table.take(rest[at]) for at in parts), table.take(test)]


def _warn_of_classes(table: Table) -> None:
    values = np.unique(np.asarray(table.y))
    are_few = 2 <= len(values) <= min(_MOST_CLASSES, len(table) / _ROWS_PER_CLASS)
    if are_few and (len(values) == 2 or not (values % 1).any()):
        listed = ", ".join(f"{value:g}" for value in values)
        display.say(
            f"Warning: the target holds only the values {listed}, and looks like class labels. "
            "A formula treats them as quantities. For classes, use `permprune gpdt`.",
            "yellow",
        )


def gpdt(
    *,
    data: Annotated[Path, typer.Argument(help="Training rows as CSV, .xlsx, Parquet or ARFF.")],
    test: Annotated[Path | None, in_panel("Data", "Other rows, to measure accuracy on.")] = None,
    stated: Annotated[
        StatedRoles, Flags(StatedRoles, "Data", only=["target", "group", "blocks", "ignore"])
    ],
    categorical: Annotated[
        list[str] | None, in_panel("Data", "A column whose numbers are categories.")
    ] = None,
    keep: Annotated[
        list[str] | None, in_panel("Data", "A column that only looks like identifiers.")
    ] = None,
    conventions: ConventionFlags,
    preset: Annotated[
        gpdt_settings.PresetName, in_panel("Evolution", "The other flags override it.")
    ] = "default",
    settings: Annotated[
        dict[str, Any], Flags(GPDTSettings, "Evolution", preset_default=_gpdt_default)
    ],
    out: Annotated[Path | None, in_panel("Results", "Save the tree, in dialect json.")] = None,
    report: Report = None,
    as_json: Json = False,
    address: AddressFlags,
) -> None:
    """Evolve a decision tree for a table with classes, and prune it."""
    check_files([out, report], [data, test])
    sheet = open_sheet(data, conventions)
    roles = classification_roles(sheet, stated, categorical or ())
    display.say(" ".join(roles.notes))
    training = roles.table(sheet)
    unseen = roles.table(open_sheet(test, conventions)) if test else None
    categories = [sheet.names[sheet.find(name)] for name in (*(categorical or ()), *sheet.nominal)]
    with address.connect() as service, display.progress_bar("Evolving") as bar:
        result = run_gpdt(
            training,
            unseen,
            keep=[sheet.names[sheet.find(name)] for name in keep or ()],
            categorical=[name for name in categories if name in roles.features],
            preset=preset,
            service=service,
            progress=bar,
            **settings,
        )
        scored = unseen or training
        evaluated = service.evaluate(result.tree, scored, dialect="json", predictions=True)
    predicted = without_errors(evaluated)[0].predictions or []
    for name, reason in result.left_out.items():
        remedy = " To use it, name it in --keep." if reason == "identifiers" else ""
        display.say(f"Left out {quoted(name)}, as it holds {reason}.{remedy}")
    if as_json:
        typer.echo(result.model_dump_json(ensure_ascii=True))
    else:
        results.show_evolved_tree(result, scored.target, predicted)
    display.show_notices([result])
    if out:
        save(out, json.dumps(result.tree) + "\n")
    if report:
        save(report, html_report(result))
