"""`permprune gp`: evolve a formula, and make it small."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from permprune import RequestError, html_report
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
    Sigma,
    Target,
    Url,
    Weight,
    Worksheet,
    conventions_of,
    in_panel,
    reported_errors,
)
from permprune_cli.gp_results import scores, show_formulas, warn_of_classes
from permprune_cli.saving import check_files, save
from permprune_cli.tables import read_noted
from permprune_core.refining.settings import ROWS_TO_FIT_AND_TEST
from permprune_core.trees.options import Rule
from permprune_core.trees.splitting import set_aside
from permprune_files.binding import regression_roles
from permprune_files.models import Layout
from permprune_files.roles import ColumnRoles, StatedRoles
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError
from permprune_jobs import run_gp, sample_function
from permprune_jobs._gp.problems import TRAINING_ROWS, FunctionName
from permprune_jobs._gp.settings import GPSettings, PresetName
from permprune_jobs._rows import Dataset
from permprune_jobs._service import Address

_TEST_SHARE, _VALIDATION_SHARE_OF_REST = 0.2, 0.25
_FEWEST_ROWS = 3


def _setting(name: str, meaning: str) -> Any:
    usual = (getattr(GPSettings.from_preset(preset), name) for preset in ("table", "rockett"))
    table, rockett = (",".join(each) if isinstance(each, tuple) else str(each) for each in usual)
    both = table if table == rockett else f"{table}; for --function, {rockett}"
    return in_panel("Evolution", meaning, show_default=both)


def gp(
    function: Annotated[FunctionName | None, in_panel("Data", "A test function.")] = None,
    training_rows: Annotated[
        int, in_panel("Data", "For --function.", min=1, max=10**6)
    ] = TRAINING_ROWS,
    data: Annotated[
        Path | None, in_panel("Data", "A table: 60% trains, 20% validates, 20% tests.")
    ] = None,
    target: Target = None,
    weight: Weight = None,
    sigma: Sigma = None,
    group: Group = None,
    blocks: Blocks = None,
    ignore: Ignore = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet_name: Worksheet = None,
    preset: Annotated[
        PresetName | None, in_panel("Evolution", "table for --data, and rockett for --function.")
    ] = None,
    operators: Annotated[str | None, _setting("operators", "Their names, with commas.")] = None,
    population: Annotated[int | None, _setting("population", "Trees in a generation.")] = None,
    elitism: Annotated[float | None, _setting("elitism", "The share that survives.")] = None,
    evaluations: Annotated[int | None, _setting("evaluations", "Trees to score.")] = None,
    node_limit: Annotated[int | None, _setting("node_limit", "The largest tree.")] = None,
    internal_share: Annotated[
        float | None, _setting("internal_share", "Of crossover points.")
    ] = None,
    mutation_depth: Annotated[int | None, _setting("mutation_depth", "Of a new subtree.")] = None,
    prune_every: Annotated[
        int | None, in_panel("Evolution", "Prune the population every so many generations.")
    ] = None,
    standardise: Annotated[
        bool, in_panel("Evolution", "Evolve on rescaled --data. The formula keeps your units.")
    ] = True,
    linear_scaling: Annotated[
        bool | None, _setting("linear_scaling", "Fit an offset and a factor to each tree.")
    ] = None,
    fit_steps: Annotated[int | None, _setting("fit_steps", "To fit each tree's constants.")] = None,
    refine: Annotated[
        bool | None, _setting("refine", "Refine the best tree, or only prune it.")
    ] = None,
    loss: Annotated[
        Literal["squared", "relative"] | None, _setting("loss", "relative suits many decades.")
    ] = None,
    rule: Annotated[
        Rule | None, _setting("rule", "When an edit is accepted. Another one turns --refine off.")
    ] = None,
    seed: Seed = 0,
    out: Annotated[Path | None, in_panel("Results", "Save the formula, in dialect infix.")] = None,
    report: Report = None,
    as_json: Json = False,
    url: Url = None,
    backend: Backend = "auto",
) -> None:
    """Evolve a formula for a test function or a table, and make it small."""
    settings = {name: flag for name, flag in locals().items() if name in GPSettings.model_fields}
    settings["preset"] = preset or ("table" if data else "rockett")
    settings["standardise"] = standardise and bool(data)
    with reported_errors():
        check_files([out, report], [data])
        columns: list[str] | None = ["x"]
        comment = ""
        if function and not data:
            parts = list(map(Dataset.of, sample_function(function, seed, training_rows)))
        elif data and not function:
            sheet = read_noted(
                data, conventions_of(delimiter, decimal, encoding, header, sheet_name)
            )
            stated = StatedRoles(
                target=target,
                weight=weight,
                sigma=sigma,
                group=group,
                blocks=blocks,
                ignore=ignore or [],
            )
            roles = regression_roles(sheet, stated)
            display.say(" ".join(roles.notes))
            parts, columns = (
                _parts(sheet, roles, seed),
                roles.features if sheet.has_header else None,
            )
            comment = _layout_comment(sheet, roles)
            warn_of_classes(np.concatenate([part.y for part in parts]).astype(float))
        else:
            raise RequestError("Give either --function or --data.")
        rows: list[Any] = [part.rows for part in parts]
        if len(parts) == 1:
            rows.append("same")
        else:
            display.say("Rows: {} to train, {} to validate, {} to test.".format(*map(len, parts)))
        with Address(url, backend).connect() as service, display.progress_bar("Evolving") as bar:
            result = run_gp(*rows, columns=columns, service=service, progress=bar, **settings)
        if as_json:
            typer.echo(result.model_dump_json(ensure_ascii=True))
        else:
            show_formulas(result)
        (display.say if as_json else display.show)(scores(result))
        display.show_notices([result])
        if out:
            save(out, f"{result.tree}\n{comment}")
        if report:
            save(report, html_report(result))


def _layout_comment(sheet: Sheet, roles: ColumnRoles) -> str:
    """`x0` is the first feature, so the other commands must be told if that is not column 1."""
    if sheet.has_header or roles.features == sheet.names[: len(roles.features)]:
        return ""
    return Layout(len(sheet.names), roles.features, roles.target or "").as_comment()


def _parts(sheet: Sheet, roles: ColumnRoles, seed: int) -> list[Dataset]:
    """To train, to validate and to test, or just one if the rows are too few to spare any."""
    rows = Dataset.of({name: own for name, own in roles.data(sheet).items() if name != "columns"})
    if len(rows) < _FEWEST_ROWS:
        raise FileError(f"{sheet.source} has {len(rows)} rows. A formula takes {_FEWEST_ROWS}.")
    if (table := rows.table()).group_count < ROWS_TO_FIT_AND_TEST:
        return [rows]
    groups = table.group_codes
    rest, test = set_aside(len(rows), _TEST_SHARE, seed, groups=groups)
    parts = set_aside(len(rest), _VALIDATION_SHARE_OF_REST, seed, groups=groups[rest])
    return [*(rows[rest[at]] for at in parts), rows[test]]
