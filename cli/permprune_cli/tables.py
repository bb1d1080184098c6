"""A data file as the rows that a job learns from."""

from collections.abc import Sequence
from pathlib import Path

from permprune_cli import display
from permprune_core.trees.errors import quoted
from permprune_files.binding import assign_roles
from permprune_files.formats import read_sheet
from permprune_files.models import Models
from permprune_files.roles import Roles, Stated, complete, too_few_columns
from permprune_files.sheet import Conventions, Sheet
from permprune_files.sources import FileError, load


def read_noted(path: Path, conventions: Conventions) -> Sheet:
    sheet = read_sheet(load(path), conventions)
    for note in (*sheet.notes, f"Read {len(sheet.lines)} rows from {sheet.source}."):
        display.say(note)
    return sheet


def _as_spelt_in(sheet: Sheet, stated: Stated) -> Stated:
    stated, notes = stated.as_spelt_in(sheet)
    for note in notes:
        display.say(note)
    return stated


def _divided(
    sheet: Sheet, target: str | None, ignored: Sequence[str], may_be_target: Sequence[int]
) -> tuple[int, list[int]]:
    left_out = set(map(sheet.find, ignored))
    candidates = [sheet.find(target)] if target else [c for c in may_be_target if c not in left_out]
    others = [at for at in range(len(sheet.names)) if at not in {*left_out, *candidates[-1:]}]
    if not candidates or not others:
        raise too_few_columns(sheet)
    display.say(f"Target: {quoted(sheet.names[candidates[-1]])}.")
    return candidates[-1], others


def regression_roles(sheet: Sheet, stated: Stated) -> Roles:
    roles = assign_roles(sheet, Models([]), {"dialect": "infix"}, stated)
    display.say(" ".join(roles.notes))
    for name in roles.features:  # a formula has no value where a cell has none
        complete(sheet, name, sheet.numbers(sheet.find(name)))
    return roles


def classification_roles(sheet: Sheet, given: Stated, categorical: Sequence[str]) -> Roles:
    given = _as_spelt_in(sheet, given)
    measuring = given.measuring
    target, ignored = given.target, [*given.ignored, *measuring.columns]
    filled = [at for at in range(len(sheet.names)) if not sheet.is_empty(at)]
    column, others = _divided(sheet, target, ignored, filled)
    stated = set(map(sheet.find, (*categorical, *sheet.nominal)))
    categories = {sheet.names[at] for at in others if at in stated or sheet.is_text(at)}
    features = [sheet.names[at] for at in others]
    for name in (name for name in features if name not in categories):
        try:
            sheet.numbers(sheet.find(name))
        except FileError as error:
            raise FileError(f"{error} If it holds categories, name it in --categorical.") from None
    labelled = {*categories, sheet.names[column]}
    return Roles(sheet.names[column], None, features, True, labelled, [], measuring=measuring)
