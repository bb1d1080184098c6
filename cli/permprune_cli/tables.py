"""A data file as the rows that a job learns from."""

from collections.abc import Sequence
from pathlib import Path

from permprune_cli import display
from permprune_core.errors import quoted
from permprune_files.roles import Roles, complete
from permprune_files.sheet import Conventions, Sheet, read_sheet
from permprune_files.sources import FileError


def read_noted(path: Path, conventions: Conventions) -> Sheet:
    sheet = read_sheet(path, conventions)
    for note in (*sheet.notes, f"Read {len(sheet.lines)} rows from {path}."):
        display.say(note)
    return sheet


def _divided(
    sheet: Sheet, target: str | None, ignored: Sequence[str], may_be_target: Sequence[int]
) -> tuple[int, list[int]]:
    left_out = set(map(sheet.find, ignored))
    candidates = [sheet.find(target)] if target else [c for c in may_be_target if c not in left_out]
    others = [at for at in range(len(sheet.names)) if at not in {*left_out, *candidates[-1:]}]
    if not candidates or not others:
        raise FileError(f"{sheet.path} needs a feature and a target. Check the --delimiter.")
    display.say(f"Target: {quoted(sheet.names[candidates[-1]])}.")
    return candidates[-1], others


def regression_roles(sheet: Sheet, target: str | None, ignored: Sequence[str]) -> Roles:
    numeric = [at for at in range(len(sheet.names)) if not sheet.is_text(at)]
    column, others = _divided(sheet, target, ignored, numeric)
    features = [sheet.names[at] for at in others if at in numeric]
    if not features:
        raise FileError(f"{sheet.path} has no column of numbers beside the target.")
    if unused := [quoted(sheet.names[at]) for at in others if at not in numeric]:
        display.say(f"Left out, as text or empty: {', '.join(unused)}.")
    for name in features:  # a formula has no value where a cell has none
        complete(sheet, name, sheet.numbers)
    return Roles(sheet.names[column], None, features, set(), False, [])


def classification_roles(
    sheet: Sheet, target: str | None, ignored: Sequence[str], categorical: Sequence[str]
) -> Roles:
    filled = [at for at in range(len(sheet.names)) if not sheet.is_empty(at)]
    column, others = _divided(sheet, target, ignored, filled)
    stated = set(map(sheet.find, categorical))
    categories = {sheet.names[at] for at in others if at in stated or sheet.is_text(at)}
    features = [sheet.names[at] for at in others]
    for name in (name for name in features if name not in categories):
        try:
            sheet.numbers(sheet.find(name))
        except FileError as error:
            raise FileError(f"{error} If it holds categories, name it in --categorical.") from None
    return Roles(sheet.names[column], None, features, categories, True, [])
