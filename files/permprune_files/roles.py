"""Which columns of a sheet are the target, the weights and the features."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from permprune._internal import EvaluateRequest, checked
from permprune_core.decisions.model import classes_of
from permprune_core.errors import TreeError, quoted
from permprune_core.labels import canonical
from permprune_core.suitability import numeric_columns
from permprune_core.text.dialect import Scope
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError


@dataclass(frozen=True)
class Roles:
    """By name, so that a holdout file may order its columns differently."""

    target: str
    weight: str | None
    features: list[str]
    categories: set[str]
    has_classes: bool
    notes: list[str]

    def data(self, sheet: Sheet) -> dict[str, Any]:
        X = matrix_of(sheet, self.features, self.categories)
        y = complete(sheet, self.target, sheet.cells if self.has_classes else sheet.numbers)
        weight = self.weight and complete(sheet, self.weight, sheet.numbers)
        names = self.features if sheet.has_header else None
        return {"columns": names, "X": X, "y": y, "sample_weight": weight}


def matrix_of(sheet: Sheet, names: Sequence[str], categories: set[str]) -> NDArray[Any]:
    columns = [(sheet.cells if n in categories else sheet.numbers)(sheet.find(n)) for n in names]
    return np.array(columns, dtype=object if categories else np.float64).T


def scope_for(reading: dict[str, Any], names: list[str], named: bool) -> Scope:
    shape = {"columns": names if named and names else None, "X": [[0] * max(1, len(names))]}
    return checked(EvaluateRequest, {**reading, "trees": [], "data": shape}).scope


def complete(sheet: Sheet, name: str, read: Callable[[int], Any]) -> Any:
    column = sheet.find(name)
    values = read(column)
    for row, value in enumerate(values):
        if value is None or (isinstance(value, float) and not np.isfinite(value)):
            raise sheet.fault(
                row, column, "is missing or not finite, but every row needs this value"
            )
    return values


@dataclass(frozen=True)
class Needs:
    """What the trees read, were every column of the sheet offered to them."""

    numbers: set[int]
    categories: set[int]
    classes: set[str | float]
    by_position: bool


def needs_of(trees: Sequence[Any], scope: Scope) -> Needs:
    notation, parsed = scope.notation(), []
    for source in trees:
        with contextlib.suppress(TreeError):  # its result will say what is wrong
            parsed.append(notation.read(source))
    classes = {canonical(label) for tree in parsed for label in classes_of(tree) or ()}
    used = {column for tree in parsed for column in numeric_columns(tree)}
    return Needs(used, set(scope.categories), classes, scope.read_by_position)


def assign_roles(
    sheet: Sheet,
    trees: Sequence[Any],
    scope_for: Callable[[list[str], bool], Scope],
    target: str | None,
    weight: str | None,
    ignored: Sequence[str],
) -> Roles:
    set_aside = {sheet.find(name) for name in (*ignored, target, weight) if name is not None}
    offered = [at for at in range(len(sheet.names)) if at not in set_aside]
    needs = needs_of(trees, scope_for([sheet.names[at] for at in offered], sheet.has_header))
    is_text = sheet.is_text
    categories = {offered[at] for at in needs.categories}
    named = set() if needs.by_position else {offered[at] for at in needs.numbers}

    def holds_classes(at: int) -> bool:
        return not needs.classes.isdisjoint(map(canonical, set(sheet.columns[at])))

    if target is None:
        fitting = [at for at in offered if not is_text(at) or holds_classes(at)]
        if len(offered) < 2 or not fitting:
            raise FileError(f"{sheet.path} needs a feature and a target. Check the --delimiter.")
        offered.remove(fitting[-1])
        target = sheet.names[fitting[-1]]
        if fitting[-1] in named | categories:
            problem = f"the last column, {quoted(target)}, is read by a model"
            raise FileError(f"{sheet.path}: {problem}. Name the target with --target.")

    def is_feature(at: int) -> bool:
        # Leaving out what may be a feature would shift the columns after it.
        may_be_one = categories or sheet.is_empty(at) or not is_text(at)
        if at in named or (needs.by_position and may_be_one):
            return True
        return at in categories or (sheet.is_numeric(at) and not sheet.is_empty(at))

    features = list(filter(is_feature, offered))
    if not features:
        raise FileError(f"{sheet.path} has no column of numbers beside the target.")
    notes = [f"Target: {quoted(target)}."]
    if unused := [quoted(sheet.names[at]) for at in offered if at not in features]:
        notes.append(f"Left out, as text or empty: {', '.join(unused)}.")
    as_cells = categories | {at for at in features if is_text(at) and at not in named}
    names = [sheet.names[at] for at in features]
    return Roles(
        target, weight, names, {sheet.names[at] for at in as_cells}, bool(needs.classes), notes
    )
