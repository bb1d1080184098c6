"""Gives each column of a sheet its role, by what the user states and what the models read."""

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any

from permprune._internal import EvaluateRequest, checked
from permprune_core.calls.suitability import numeric_columns
from permprune_core.text.dialect import Scope
from permprune_core.text.left_sides import LeftSide, about_several, an_expression
from permprune_core.text.parameters import read_draft, read_with_parameters
from permprune_core.text.quoting import in_quotes
from permprune_core.text.tokens import TextNotation
from permprune_core.trees.decision_tree import DecisionTree, classes_of
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.labels import Key, canonical
from permprune_files.error_bars import (
    ErrorBars,
    about_error_bars,
    error_bars_in,
    standard_errors_of,
    without_unit,
)
from permprune_files.models import Layout, Models
from permprune_files.roles import Roles, Stated, some, too_few_columns
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError

_NAME_IT = "Name the target with --target."


@dataclass(frozen=True)
class _Needs:
    """What the trees read, if they are offered some columns."""

    numbers: set[str]
    in_formulas: set[str]  # of those; a decision tree has a branch for a missing value
    categories: dict[str, set[Key]]
    classes: set[Key]
    by_position: bool
    other_names: set[str]  # in formulas that are to be fitted

    @property
    def read(self) -> set[str]:
        return self.numbers | self.categories.keys()


def _scope(reading: Mapping[str, Any], names: list[str], has_names: bool) -> Scope:
    shape = {"columns": names if has_names and names else None, "X": [[0] * max(1, len(names))]}
    fields = {name: value for name, value in reading.items() if name != "parameters"}
    return checked(EvaluateRequest, {**fields, "trees": [], "data": shape}).scope


def _needs_of(
    models: Models, reading: Mapping[str, Any], has_names: bool, names: list[str]
) -> _Needs:
    scope = _scope(reading, names, has_names)
    notation, trees, other_names = scope.notation(), [], set[str]()
    for source in models.trees if names else ():
        with contextlib.suppress(TreeError):  # its result will say what is wrong
            if "parameters" in reading and isinstance(notation, TextNotation):
                trees.append(read_with_parameters(notation, source, reading["parameters"] or ())[0])
                other_names.update(read_draft(notation, source)[1])
            else:
                trees.append(notation.read(source))
    formulas = [tree for tree in trees if not isinstance(tree, DecisionTree)]
    return _Needs(
        {names[column] for tree in trees for column in numeric_columns(tree)},
        {names[column] for tree in formulas for column in numeric_columns(tree)},
        {names[column]: set(codes) for column, codes in scope.categories.items()},
        {canonical(label) for tree in trees for label in classes_of(tree) or ()},
        scope.read_by_position,
        other_names.difference(reading.get("parameters") or ()),
    )


def _left_sides(sheet: Sheet, models: Models, reading: Mapping[str, Any]) -> list[LeftSide | None]:
    return list(
        map(_scope(reading, sheet.names, sheet.has_header).notation().left_side, models.trees)
    )


def with_left_sides_quoted(sheet: Sheet, models: Models, reading: Mapping[str, Any]) -> Models:
    """Quotes a left side such as `log(P)` that is a column's name, as no request has that name."""
    trees = list(models.trees)
    for at, left in enumerate(_left_sides(sheet, models, reading)):
        if left and left.text != left.name and left.text in sheet.names:
            trees[at] = trees[at].replace(left.text, in_quotes(left.text), 1)
    return replace(models, trees=trees)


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
    target, measuring = stated.target, stated.measuring
    taken = (target, stated.weight, *stated.ignored, *measuring.columns)
    offered = [name for name in sheet.names if name not in taken]
    # A decision tree that was made from a file without a header knows its columns by their numbers.
    has_names = sheet.has_header or reading["dialect"] == "json"
    needs_among = partial(_needs_of, models, reading, has_names)
    needs = needs_among([*offered, *filter(None, [measuring.group])])
    left_sides = list(filter(None, _left_sides(sheet, models, reading)))

    if needs_target:
        error_bars = error_bars_in(sheet)
        candidates = _candidates(sheet, offered, needs)
        targets = Targets(sheet, candidates, error_bars, needs.read, needs.by_position)
        target = targets.chosen(target, left_sides)
        offered = [name for name in offered if name != target]
        needs = needs_among(offered) if needs.by_position else needs
        spare = _spare_error_bars(sheet, error_bars, target, offered, needs)
        offered = [name for name in offered if name not in spare]
        if not (measuring.sigma or stated.weight or needs.classes):
            measuring = measuring.with_error_bars(standard_errors_of(target, spare))
        notes += [f"Target: {quoted(target)}.", *about_error_bars(spare, measuring.sigma)]
    elif needs.by_position:
        offered = [name for name in offered if all(left.name != name for left in left_sides)]

    features = [name for name in offered if _is_feature(sheet, name, needs)]
    if measuring.group in needs.read and not needs.by_position:
        features.append(str(measuring.group))
    if not features and needs_target:
        problem = f"{sheet.source} has no column of numbers beside the target.{sheet.advice}"
        raise FileError(" ".join([problem, *notes] if spare else [problem]))
    features = features or offered
    if unused := [quoted(name) for name in offered if name not in features]:
        notes.append(f"Left out, as text or empty: {', '.join(unused)}.")
    notes += _about_other_names(sheet, target, needs)
    if needs.by_position or len(features) == 1:  # only now is it settled what X1 or x means
        needs = needs_among(features)
    if needs.by_position:
        notes.append(f"By position, the columns are {some(list(map(quoted, features)))}.")
        _check_for_dates(sheet, features, needs)
    labelled = _labelled(sheet, features, target, needs)
    if not needs_target:
        return Roles(None, None, features, has_names, labelled, notes, set(features) - needs.read)
    in_formulas = needs.in_formulas
    return Roles(
        target, stated.weight, features, has_names, labelled, notes, (), in_formulas, measuring
    )


def _as_when_made(sheet: Sheet, layout: Layout | None) -> Stated:
    if layout is None or sheet.has_header or len(sheet.names) != layout.columns:
        return Stated()
    others = [name for name in sheet.names if name not in (layout.target, *layout.features)]
    return Stated(layout.target, None, others)


def _candidates(sheet: Sheet, offered: list[str], needs: _Needs) -> list[str]:
    """Lists the columns that hold what a target would."""

    def holds_classes(column: int) -> bool:
        return bool(needs.classes) and not needs.classes.isdisjoint(
            canonical(label) for label in set(sheet.labels(column)) if label is not None
        )

    columns = [sheet.find(name) for name in offered] if len(offered) > 1 else []
    columns = [at for at in columns if not sheet.has_dates_as_numbers(at)]
    return [sheet.names[at] for at in columns if not sheet.is_text(at) or holds_classes(at)]


def _spare_error_bars(
    sheet: Sheet, found: Mapping[str, ErrorBars], target: str, offered: list[str], needs: _Needs
) -> dict[str, ErrorBars]:
    """Picks the error bars that no model reads. A doubtful name counts only after the target."""
    spare = set(offered) - needs.read
    if needs.by_position:  # to leave one out would shift the columns after it
        spare = set(takewhile(spare.__contains__, reversed(offered)))
    return {
        name: bars
        for name, bars in found.items()
        if name in spare
        and (bars.is_certain or (sheet.names[-2:] == [target, name] and offered[1:]))
    }


def _about_other_names(sheet: Sheet, target: str | None, needs: _Needs) -> list[str]:
    """Says which of the formulas' names are those of columns that they cannot read."""
    if target in needs.other_names:
        raise FileError(
            f"{sheet.source}: a formula reads the target, {quoted(target)}. If that is a "
            "parameter, name it in `parameters` (--parameters)."
        )
    names = sorted(needs.other_names.intersection(sheet.names))
    return [f"{quoted(name)} in a formula is not that column, which is no input." for name in names]


def _is_feature(sheet: Sheet, name: str, needs: _Needs) -> bool:
    column = sheet.find(name)
    if needs.by_position:  # leaving out what may be a feature would shift the columns after it
        return bool(needs.categories) or sheet.is_empty(column) or not sheet.is_text(column)
    return name in needs.read or (sheet.is_numeric(column) and not sheet.is_empty(column))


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


@dataclass(frozen=True)
class Targets:
    """The columns that could be the target, and what is known of them."""

    sheet: Sheet
    columns: Sequence[str]  # that hold numbers or the models' classes, and have no other role
    error_bars: Mapping[str, ErrorBars]
    read: Collection[str]  # by the models, while the target is still among the columns
    are_read_by_position: bool

    def chosen(self, stated: str | None, left_sides: Sequence[LeftSide]) -> str:
        """Raises an error if a left side cannot be honoured, or the choice is in doubt."""
        named = {left: self._named_by(left, stated) for left in dict.fromkeys(left_sides)}
        texts = {column: left.text for left, column in named.items() if column}
        if len(texts) > 1:
            raise self._error(about_several(list(texts.values())))
        for column, text in texts.items():
            self._check_named(column, text, stated)
        target = stated or next(iter(texts), None) or self._last()
        for left in named:
            if not (named[left] or stated or left.is_generic or self._can_only_mean(left, target)):
                problem = f"no column is called {quoted(left.text)}, as the left side is."
                raise self._error(f"{problem} {_NAME_IT}")
        return target

    def _named_by(self, left: LeftSide, stated: str | None) -> str | None:
        if left.is_an_expression:
            raise self._error(an_expression(left).message)
        if left.name in self.sheet.names:
            return left.name
        if left.change_of:
            # u', du, du/dt, du_dt, u_dot or u_next
            u = re.escape(left.change_of)
            forms = re.compile(rf"\(?{u}\)?'|d_?{u}([/_]?d\w)?|{u}_?(dot|prime|next)")
            alike = [name for name in self.sheet.names if forms.fullmatch(without_unit(name))]
        elif stated or left.is_a_call:
            return None
        else:
            own = left.name.casefold()
            alike = [name for name in self.columns if without_unit(name).casefold() == own]
        alike = [name for name in alike if not self._is_read_by_name(name)]
        return alike[0] if len(alike) == 1 else None

    def _check_named(self, column: str, text: str, stated: str | None) -> None:
        if stated == column:
            return
        if stated:
            problem = f"but --target is {quoted(stated)}. Change one, or leave it out."
        elif self._is_read_by_name(column):
            problem = "but a formula also reads it. Solve for it, or remove the left side."
        elif column not in self.columns:
            problem = "but that column has another role, or holds no numbers."
        else:
            return
        raise self._error(
            f"the left side, {quoted(text)}, makes {quoted(column)} the target, {problem}"
        )

    def _can_only_mean(self, left: LeftSide, target: str) -> bool:
        """In `v = k * S`, v can only be the one column that is left. `logP` is not `P`, though."""
        if target in (left.name or left.change_of):
            return False
        unread = [name for name in self._quantities if name not in self.read]
        return unread == [target] or len(self._quantities) == 2

    def _last(self) -> str:
        if not self.columns:
            raise too_few_columns(self.sheet)
        *others, last = self._quantities or self.columns
        if last in self.error_bars and len(others) > 1 and others[-1] not in self.read:
            if others[-1] != "y":
                raise self._error(
                    f"the last column, {quoted(last)}, may hold the error bars of "
                    f"{quoted(others[-1])}. If it does, give it to --sigma. "
                    "If it is the target, give it to --target."
                )
            last = others[-1]
        # A position past the others may only mean that the variables count from 1.
        if last in self.read and not (self.are_read_by_position and last == self.columns[-1]):
            but = " but for error bars" * (last != self.columns[-1])
            raise self._error(
                f"the last column{but}, {quoted(last)}, is read by a model. {_NAME_IT}"
            )
        return last

    @property
    def _quantities(self) -> list[str]:
        certain = {name for name, bars in self.error_bars.items() if bars.is_certain}
        return [name for name in self.columns if name not in certain]

    def _is_read_by_name(self, column: str) -> bool:
        return column in self.read and not self.are_read_by_position

    def _error(self, problem: str) -> FileError:
        return FileError(f"{self.sheet.source}: {problem}")
