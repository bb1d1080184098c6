"""Gives each column of a sheet its role, by what the user states and what the models read."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any, Literal

from permprune._errors import checked
from permprune._requests import EvaluateRequest
from permprune_core.calls.job import numeric_columns
from permprune_core.laws.naming import law_call, spelt_out
from permprune_core.text.dialect import Scope
from permprune_core.text.headings import names_a_label
from permprune_core.text.literals import literals_of
from permprune_core.text.names import (
    LeftSide,
    in_quotes,
    name_and_index,
    several_targets_message,
    unsolved_left_side_error,
)
from permprune_core.text.parameters import parse_draft, parse_with_parameters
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
from permprune_files.models import ColumnLayout, ModelFile
from permprune_files.roles import ColumnRoles, StatedRoles, short_list
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError

OF_FITTING = ("parameters", "laws")  # the options for reading that `evaluate` lacks
_MODELS_SAMPLED = 50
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
    times: set[str]  # which formulas count from an origin

    @property
    def read(self) -> set[str]:
        return self.numbers | self.times | self.categories.keys()

    def reads_by_name(self, column: str) -> bool:
        return column in self.read and not self.by_position


def bind_columns(
    sheet: Sheet,
    models: ModelFile,
    reading: Mapping[str, Any],
    stated: StatedRoles,
    needs_target: bool = True,
    is_searched: bool = False,
) -> tuple[ModelFile, ColumnRoles]:
    """Binds the models' variables to columns, and returns the models as a request takes them.

    `reading` has request fields. With `parameters` among them, unknown names are parameters. A
    table that `is_searched` keeps every column, as the search gives each its role.
    """
    notation = _scope(reading, sheet.names, sheet.has_header).notation()
    trees = [_with_left_side_quoted(tree, notation.left_side(tree), sheet) for tree in models.trees]
    left_sides = list(filter(None, map(notation.left_side, trees)))
    stated, notes = _with_layout(stated, sheet, models.layout).as_spelt_in(sheet)
    target, sigma, offered = stated.target, stated.sigma, stated.other_columns(sheet)
    # A decision tree that was made from a file without a header knows its columns by their numbers.
    has_names = sheet.has_header or reading["dialect"] == "json"
    needs_among = partial(_needs_of, trees, reading, has_names)
    needs = needs_among([*offered, *filter(None, [stated.group])])

    if needs_target:
        error_bars = error_bars_in(sheet)
        named = [*stated.inputs, *stated.categorical]
        choice = _TargetChoice(sheet, offered, named, error_bars, needs)
        target = choice.choose(target, left_sides)
        error_bars = {name: bars for name, bars in error_bars.items() if name not in named}
        offered = [name for name in offered if name != target]
        needs = needs_among(offered) if needs.by_position else needs
        spare = _spare_error_bars(sheet, error_bars, target, offered, needs)
        offered = [name for name in offered if name not in spare]
        if not (sigma or stated.weight or needs.classes):
            sigma = standard_errors_of(target, spare)
        notes += [f"Target: {quoted(target)}.", *about_error_bars(spare, sigma)]
    elif needs.by_position:
        offered = [name for name in offered if all(left.name != name for left in left_sides)]

    if stated.inputs:
        offered = [name for name in offered if name in (*stated.inputs, *stated.categorical)]
    features = [name for name in offered if _is_feature(sheet, name, needs, is_searched)]
    counts_times = is_searched or "parameters" in reading
    if counts_times and not features:
        features = [name for name in offered if sheet.holds_times(sheet.find(name))]
    if stated.group and (is_searched or (stated.group in needs.read and not needs.by_position)):
        features.append(stated.group)
    if not features and needs_target:
        error = sheet.too_few_columns("has no column of numbers beside the target")
        raise FileError(" ".join([str(error), *notes])) if spare else error
    features = features or offered
    if unused := [quoted(name) for name in offered if name not in features]:
        notes.append(f"Left out, as text or empty: {', '.join(unused)}.")
    notes += _about_other_names(sheet, target, needs)
    if needs.by_position or len(features) == 1:  # only now is it settled what X1 or x means
        needs = needs_among(features)
    if needs.by_position:
        notes.append(f"By position, the columns are {short_list(list(map(quoted, features)))}.")
        _check_for_dates(sheet, features, needs)

    labelled = _labelled_columns(sheet, features, target, needs)
    if is_searched:  # a stray word among numbers is a fault, unless they are known to be labels
        labelled.update(n for n in features if not sheet.is_numeric(sheet.find(n)))
        by_name = (n for n in features if names_a_label(n) and n not in stated.inputs)
        known = (*stated.categories, *by_name)
        labelled.update(n for n in known if not sheet.is_all_numbers(sheet.find(n)))
    may_be_timed = needs.times.union(
        features if is_searched else needs.numbers if counts_times else ()
    )
    timed = {name for name in may_be_timed if sheet.holds_times(sheet.find(name))}
    roles = ColumnRoles(StatedRoles(), features, labelled, notes, has_names, timed=timed)
    if needs_target:
        needless = set() if needs.by_position else set(features) - needs.read
        of_numbers = () if is_searched else needless - labelled - timed
        roles = replace(
            roles,
            stated=stated.updated(target=target, sigma=sigma),
            in_formulas=needs.in_formulas - timed,
            needless=needless,
            unread={name for name in of_numbers if not sheet.is_all_numbers(sheet.find(name))},
            is_sigma_guessed=sigma != stated.sigma,
        )
    else:
        roles = replace(roles, unread=set(features) - needs.read)
    return replace(models, trees=trees), roles


def call_for(
    sheet: Sheet, models: ModelFile, reading: Mapping[str, Any]
) -> Literal["fit", "refine", "prune"] | None:
    """Returns the call that suits the models, if any of them can be read.

    Laws and typed formulas with parameters are fitted, and only decision trees are pruned.
    """
    scope, found = _scope(reading, sheet.names, sheet.has_header), set[bool]()
    notation, may_be_typed = scope.notation(), reading["dialect"] in ("infix", "excel")
    for source in models.trees[:_MODELS_SAMPLED]:
        if may_be_typed and law_call(source, scope, reading.get("laws")):
            return "fit"
        with suppress(TreeError):
            source = _with_left_side_quoted(source, notation.left_side(source), sheet)
            tree, names = parse_with_parameters(notation, source, ())
            if names and may_be_typed:
                return "fit"
            found.add(isinstance(tree, DecisionTree))
    return None if not found else "prune" if True in found else "refine"


def regression_roles(sheet: Sheet, stated: StatedRoles) -> ColumnRoles:
    """Returns the roles for evolving a formula, which needs a number in every cell."""
    _, roles = bind_columns(sheet, ModelFile([]), {"dialect": "infix"}, stated)
    sheet.read((Sheet.every_number, name) for name in (*roles.features, str(roles.target)))
    return roles


def classification_roles(
    sheet: Sheet, stated: StatedRoles, categorical: Sequence[str]
) -> ColumnRoles:
    """Returns the roles for evolving a decision tree, which takes text for categories."""
    stated, notes = stated.as_spelt_in(sheet)
    offered = stated.other_columns(sheet)
    filled = (name for name in reversed(offered) if not sheet.is_empty(sheet.find(name)))
    target = stated.target or next(filled, None)
    features = [name for name in offered if name != target]
    if not target or not features:
        raise sheet.too_few_columns()
    declared, labelled = set(map(sheet.find, (*categorical, *sheet.nominal))), {target}
    labelled.update(
        n for n in features if sheet.find(n) in declared or sheet.is_text(sheet.find(n))
    )
    try:
        sheet.read((Sheet.numbers, name) for name in features if name not in labelled)
    except FileError as error:
        raise FileError(f"{error} If it holds categories, name it in --categorical.") from None
    notes.append(f"Target: {quoted(target)}.")
    return ColumnRoles(stated.updated(target=target), features, labelled, notes)


def _scope(reading: Mapping[str, Any], names: list[str], has_names: bool) -> Scope:
    shape = {"columns": names if has_names and names else None, "X": [[0] * max(1, len(names))]}
    fields = {name: value for name, value in reading.items() if name not in OF_FITTING}
    return checked(EvaluateRequest, {**fields, "trees": [], "data": shape}).scope


def _needs_of(
    sources: list[Any], reading: Mapping[str, Any], has_names: bool, names: list[str]
) -> _Needs:
    scope = _scope(reading, names, has_names)
    notation, trees, other_names, indices = scope.notation(), [], set[str](), set[int]()
    for source in sources if names else ():
        with suppress(TreeError):  # its result will say what is wrong
            if "parameters" in reading and isinstance(notation, TextNotation):
                law = spelt_out(source, scope, reading.get("laws"))
                text, of_law = (law.formulas[0], list(law.bounds)) if law else (source, [])
                declared = [*(reading["parameters"] or ()), *of_law]
                tree, own = parse_with_parameters(notation, text, declared)
                indices.update(column for name in own for column in name_and_index(name)[1])
                trees.append(tree)
                other_names.update({*parse_draft(notation, text)[1]} - {*of_law})
            else:
                trees.append(notation.read(source))
    formulas = [tree for tree in trees if not isinstance(tree, DecisionTree)]
    literals = [each for tree in formulas for each in literals_of(tree)]
    categories = {
        column: set[Key]() for column in indices.union(e.column for e in literals if not e.is_time)
    }
    categories |= {column: set(codes) for column, codes in scope.categories.items()}
    return _Needs(
        {names[column] for tree in trees for column in numeric_columns(tree)},
        {names[column] for tree in formulas for column in numeric_columns(tree)},
        {names[column]: labels for column, labels in categories.items()},
        {canonical(label) for tree in trees for label in classes_of(tree) or ()},
        scope.read_by_position,
        other_names.difference(reading.get("parameters") or ()),
        {names[each.column] for each in literals if each.is_time},
    )


def _with_left_side_quoted(tree: Any, left: LeftSide | None, sheet: Sheet) -> Any:
    """Quotes a left side such as `log(P)` that is a column's name, as no request has that name."""
    if left and left.text != left.name and left.text in sheet.names:
        return tree.replace(left.text, in_quotes(left.text), 1)
    return tree


def _with_layout(stated: StatedRoles, sheet: Sheet, layout: ColumnLayout | None) -> StatedRoles:
    """Gives the columns the roles that they had when the model was made, unless some are stated."""
    is_stated = stated.target or stated.weight or stated.ignore
    if is_stated or layout is None or sheet.has_header or len(sheet.names) != layout.columns:
        return stated
    others = [name for name in sheet.names if name not in (layout.target, *layout.features)]
    return stated.updated(target=layout.target, ignore=others)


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


def _is_feature(sheet: Sheet, name: str, needs: _Needs, is_searched: bool) -> bool:
    column = sheet.find(name)
    if is_searched:
        return not sheet.is_empty(column)
    if needs.by_position:  # leaving out what may be a feature would shift the columns after it
        return bool(needs.categories) or sheet.is_empty(column) or not sheet.is_text(column)
    return name in needs.read or (sheet.is_numeric(column) and not sheet.is_empty(column))


def _check_for_dates(sheet: Sheet, features: list[str], needs: _Needs) -> None:
    """Refuses dates as numbers, as the positions of later columns hang on whether they count."""
    last = max((at for at, name in enumerate(features) if name in needs.numbers), default=-1)
    for name in features[: last + 1]:
        if not sheet.is_empty(sheet.find(name)) and sheet.has_dates_as_numbers(sheet.find(name)):
            raise FileError(
                f"{sheet.source}: the models read columns by position, and {quoted(name)} seems to "
                "hold dates. If they did not count it, give it to --ignore. If they did, rename it."
            )


def _labelled_columns(
    sheet: Sheet, features: list[str], target: str | None, needs: _Needs
) -> set[str]:
    """Returns the columns to read as labels. Not those of numbers, so that `1,5` finds 1.5."""
    known = needs.categories | ({target: needs.classes} if target and needs.classes else {})
    labelled = {
        name for name in features if name not in needs.numbers and sheet.is_text(sheet.find(name))
    }
    for name, labels in known.items():
        column = sheet.find(name)
        if any(isinstance(label, str) for label in labels) or not sheet.is_all_numbers(column):
            labelled.add(name)
    return labelled


class _TargetChoice:
    """Chooses the column to predict: the stated one, or that of a left side, or else the last."""

    def __init__(
        self,
        sheet: Sheet,
        offered: list[str],
        inputs: list[str],
        error_bars: Mapping[str, ErrorBars],
        needs: _Needs,
    ) -> None:
        self.sheet, self.error_bars, self.needs = sheet, error_bars, needs
        others = [name for name in offered if name not in inputs] if offered[1:] else []
        self.candidates = list(filter(self._may_be_target, others))
        certain = {name for name, bars in error_bars.items() if bars.is_certain}
        self.quantities = [name for name in self.candidates if name not in certain]

    def choose(self, stated: str | None, left_sides: Sequence[LeftSide]) -> str:
        """Returns the target, unless a left side cannot be honoured or the choice is in doubt."""
        named = {left: self._named_by(left, stated) for left in dict.fromkeys(left_sides)}
        texts = {column: left.text for left, column in named.items() if column}
        if len(texts) > 1:
            raise self._error(several_targets_message(list(texts.values())))
        for column, text in texts.items():
            if column != stated and (objection := self._objection_to(column, stated)):
                claim = f"the left side, {quoted(text)}, makes {quoted(column)} the target"
                raise self._error(f"{claim}, but {objection}")
        target = stated or next(iter(texts), None) or self._last()
        for left in named:
            if not (named[left] or stated or left.is_generic or self._can_only_mean(left, target)):
                problem = f"no column is called {quoted(left.text)}, as the left side is."
                raise self._error(f"{problem} {_NAME_IT}")
        return target

    def _may_be_target(self, name: str) -> bool:
        """Tells whether a column holds numbers other than dates, or the models' classes."""
        column, classes = self.sheet.find(name), self.needs.classes
        labels = set(self.sheet.labels(column)) if classes else ()
        holds_classes = any(canonical(label) in classes for label in labels if label is not None)
        is_suited = holds_classes or not self.sheet.is_text(column)
        return is_suited and not self.sheet.has_dates_as_numbers(column)

    def _named_by(self, left: LeftSide, stated: str | None) -> str | None:
        if left.is_an_expression:
            raise self._error(unsolved_left_side_error(left).message)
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
            alike = [name for name in self.candidates if without_unit(name).casefold() == own]
        alike = [name for name in alike if not self.needs.reads_by_name(name)]
        return alike[0] if len(alike) == 1 else None

    def _objection_to(self, column: str, stated: str | None) -> str | None:
        if stated:
            return f"--target is {quoted(stated)}. Change one, or leave it out."
        if self.needs.reads_by_name(column):
            return "a formula also reads it. Solve for it, or remove the left side."
        if column not in self.candidates:
            return "that column has another role, or holds no numbers."
        return None

    def _can_only_mean(self, left: LeftSide, target: str) -> bool:
        """Tells whether the target is the one column left for v in `v = k * S`."""
        if target in (left.name or left.change_of):  # `logP` is not `P`
            return False
        unread = [name for name in self.quantities if name not in self.needs.read]
        return unread == [target] or len(self.quantities) == 2

    def _last(self) -> str:
        """Returns the last candidate that holds no error bars."""
        if not self.candidates:
            raise self.sheet.too_few_columns()
        *others, last = self.quantities or self.candidates
        if last in self.error_bars and len(others) > 1 and others[-1] not in self.needs.read:
            if others[-1] != "y":
                raise self._error(
                    f"the last column, {quoted(last)}, may hold the error bars of "
                    f"{quoted(others[-1])}. If it does, give it to --sigma. "
                    "If it is the target, give it to --target."
                )
            last = others[-1]
        is_very_last = last == self.candidates[-1]
        # A position past the others may only mean that the variables count from 1.
        if last in self.needs.read and not (self.needs.by_position and is_very_last):
            place = "the last column" if is_very_last else "the last column but for error bars"
            raise self._error(f"{place}, {quoted(last)}, is read by a model. {_NAME_IT}")
        return last

    def _error(self, problem: str) -> FileError:
        return FileError(f"{self.sheet.source}: {problem}")
