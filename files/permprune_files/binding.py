"""Gives each column of a sheet its role, by what the user states and what the models read."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from permprune._internal import EvaluateRequest, checked
from permprune_core.calls.suitability import numeric_columns
from permprune_core.text.parameters import read_with_parameters
from permprune_core.trees.decision_tree import DecisionTree, classes_of
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.labels import Key, canonical
from permprune_files.models import Layout, Models
from permprune_files.roles import Roles, Stated, some, too_few_columns
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError


@dataclass(frozen=True)
class _Needs:
    """What the trees read, if they are offered some columns."""

    numbers: set[str]
    in_formulas: set[str]  # of those; a decision tree has a branch for a missing value
    categories: dict[str, set[Key]]
    classes: set[Key]
    by_position: bool
    parameters: set[str]


def _needs_of(
    models: Models, reading: Mapping[str, Any], names: list[str], has_names: bool
) -> _Needs:
    shape = {"columns": names if has_names and names else None, "X": [[0] * max(1, len(names))]}
    fields = {name: value for name, value in reading.items() if name != "parameters"}
    scope = checked(EvaluateRequest, {**fields, "trees": [], "data": shape}).scope
    notation, trees, parameters = scope.notation(), [], set[str]()
    for source in models.trees if names else ():
        with contextlib.suppress(TreeError):  # its result will say what is wrong
            if "parameters" in reading:
                tree, own = read_with_parameters(notation, source, reading["parameters"] or ())
                parameters.update(own)
            trees.append(tree if "parameters" in reading else notation.read(source))
    formulas = [tree for tree in trees if not isinstance(tree, DecisionTree)]
    return _Needs(
        {names[column] for tree in trees for column in numeric_columns(tree)},
        {names[column] for tree in formulas for column in numeric_columns(tree)},
        {names[column]: set(codes) for column, codes in scope.categories.items()},
        {canonical(label) for tree in trees for label in classes_of(tree) or ()},
        scope.read_by_position,
        parameters,
    )


def assign_roles(
    sheet: Sheet,
    models: Models,
    reading: Mapping[str, Any],
    stated: Stated,
    needs_target: bool = True,
) -> Roles:
    """Binds the models' variables to columns, for every command.

    `reading` has request fields. With `parameters` among them, unknown names are parameters.
    """
    if not (stated.target or stated.weight or stated.ignored):
        stated = replace(_as_when_made(sheet, models.layout), measuring=stated.measuring)
    stated, notes = stated.as_spelt_in(sheet)
    target, weight, ignored, measuring = (
        stated.target,
        stated.weight,
        stated.ignored,
        stated.measuring,
    )
    offered = [name for name in sheet.names if name not in (target, weight, *ignored)]
    offered = [name for name in offered if name not in measuring.columns]
    # A decision tree that was made from a file without a header knows its columns by their numbers.
    has_names = sheet.has_header or reading["dialect"] == "json"
    needs = _needs_of(models, reading, [*offered, *filter(None, [measuring.group])], has_names)
    if target is None and needs_target:
        target = _last_that_fits(sheet, offered, needs)
        offered.remove(target)

    features = [name for name in offered if _is_feature(sheet, name, needs)]
    if measuring.group in {*needs.numbers, *needs.categories} and not needs.by_position:
        features.append(str(measuring.group))
    if not features and needs_target:
        raise FileError(f"{sheet.source} has no column of numbers beside the target.{sheet.advice}")
    features = features or offered
    notes += [f"Target: {quoted(target)}."] * needs_target
    if unused := [quoted(name) for name in offered if name not in features]:
        notes.append(f"Left out, as text or empty: {', '.join(unused)}.")
    for name in sorted(needs.parameters & set(sheet.names)):
        notes.append(f"{quoted(name)} is fitted as a parameter, as that column is no input.")
    if needs.by_position:
        notes.append(f"By position, the columns are {some(list(map(quoted, features)))}.")
        needs = _needs_of(models, reading, features, has_names)
        _check_for_dates(sheet, features, needs)
    elif len(features) == 1:  # only now does `x` mean that column
        needs = _needs_of(models, reading, features, has_names)
    labelled = _labelled(sheet, features, target, needs)
    if needs_target:
        return Roles(
            target, weight, features, has_names, labelled, notes, (), needs.in_formulas, measuring
        )
    unread = set(features) - needs.numbers - needs.categories.keys()
    return Roles(None, None, features, has_names, labelled, notes, unread)


def _as_when_made(sheet: Sheet, layout: Layout | None) -> Stated:
    if layout is None or sheet.has_header or len(sheet.names) != layout.columns:
        return Stated()
    others = [name for name in sheet.names if name not in (layout.target, *layout.features)]
    return Stated(layout.target, None, others)


def _last_that_fits(sheet: Sheet, offered: list[str], needs: _Needs) -> str:
    def holds_classes(column: int) -> bool:
        return bool(needs.classes) and not needs.classes.isdisjoint(
            canonical(label) for label in set(sheet.labels(column)) if label is not None
        )

    columns = [sheet.find(name) for name in offered]
    columns = [at for at in columns if not sheet.has_dates_as_numbers(at)]
    fitting = [sheet.names[at] for at in columns if not sheet.is_text(at) or holds_classes(at)]
    if len(offered) < 2 or not fitting:
        raise too_few_columns(sheet)
    if fitting[-1] in needs.categories or (fitting[-1] in needs.numbers and not needs.by_position):
        problem = f"the last column, {quoted(fitting[-1])}, is read by a model"
        raise FileError(f"{sheet.source}: {problem}. Name the target with --target.")
    return fitting[-1]


def _is_feature(sheet: Sheet, name: str, needs: _Needs) -> bool:
    column = sheet.find(name)
    if needs.by_position:  # leaving out what may be a feature would shift the columns after it
        return bool(needs.categories) or sheet.is_empty(column) or not sheet.is_text(column)
    is_read = name in needs.numbers or name in needs.categories
    return is_read or (sheet.is_numeric(column) and not sheet.is_empty(column))


def _check_for_dates(sheet: Sheet, features: list[str], needs: _Needs) -> None:
    """Whether a column of dates as numbers counts decides the position of all after it."""
    last = max((at for at, name in enumerate(features) if name in needs.numbers), default=-1)
    for name in features[: last + 1]:
        if not sheet.is_empty(sheet.find(name)) and sheet.has_dates_as_numbers(sheet.find(name)):
            raise FileError(
                f"{sheet.source}: the models read columns by position, and {quoted(name)} seems to "
                "hold dates. If they did not count it, give it to --ignore. If they did, rename it."
            )


def _labelled(sheet: Sheet, features: list[str], target: str | None, needs: _Needs) -> set[str]:
    """Labels that are all numbers are read as numbers, so that `1,5` finds the class 1.5."""
    known = needs.categories | ({target: needs.classes} if target and needs.classes else {})
    labelled = {
        name for name in features if name not in needs.numbers and sheet.is_text(sheet.find(name))
    }
    for name, labels in known.items():
        column = sheet.find(name)
        if any(isinstance(label, str) for label in labels) or not sheet.is_all_numbers(column):
            labelled.add(name)
    return labelled
