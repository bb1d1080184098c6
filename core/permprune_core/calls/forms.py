"""Reads the formulas of a call of `fit`, with their parameters, categories and times."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import Expression, Head
from permprune_core.algebra.labelled import Elapsed, Partition, with_leaves_replaced, with_times
from permprune_core.backend.steps import Backend
from permprune_core.calls.job import Job, Suitability, checked, numeric_columns
from permprune_core.fitting.form import MOST_PARAMETERS, Form, Hint
from permprune_core.laws.naming import NamedLaw, spelt_out
from permprune_core.text.dialect import Scope
from permprune_core.text.literals import columns_looked_up, literals_of
from permprune_core.text.names import name_and_index
from permprune_core.text.parameters import (
    check_for_fitting,
    parse_with_parameters,
    refuse_misspelt_columns,
)
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.operators import CONSTANT, VARIABLE
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree

_NOT_A_FORMULA = TreeError("not_a_formula", "A decision tree has no parameters to fit.")
_TOO_MANY = TreeError(
    "no_fit",
    f"A formula may have {MOST_PARAMETERS} parameters at most, and each group's counts as one.",
)


class Typed(NamedTuple):
    """What is known of a formula beside its tree."""

    forms: list[tuple[Tree, list[str]]]  # with their parameters; a law may have shorter ones
    hints: Mapping[str, Hint]
    law: str | None  # if it was given by name


def read_forms(
    backend: Backend,
    job: Job,
    training: Table | None,
    hints: Mapping[str, Hint],
    own_laws: Mapping[str, str] | None,
) -> tuple[Forest, dict[int, Typed]]:
    """Parses the formulas, each of which may be the name of a law."""
    outcomes: dict[int, Tree | TreeError] = {}
    typed: dict[int, Typed] = {}
    for number, source in enumerate(job.sources):
        checkpoint()
        try:
            law = spelt_out(source, job.notation.scope, own_laws)
            own = _with_bounds_of(law, hints) if law else hints
            texts = law.formulas if law else [source]
            forms = [_read(job, text, training or job.table, own) for text in texts]
            outcomes[number], wanted = forms[0][0], hints.keys() & forms[0][1]
            forms = [(tree, names) for tree, names in forms if wanted <= set(names)]
            typed[number] = Typed(forms, own, law.name if law else None)
        except TreeError as error:
            outcomes[number] = error
    forest = Forest.of(outcomes, job.notation.scope.labels)
    forest = forest.failing(dict.fromkeys(forest.decision_trees, _NOT_A_FORMULA))
    if training:
        forest = forest.failing(Suitability(training, "training", job.loss).errors(forest))
    return checked(backend, job, forest), typed


def _with_bounds_of(law: NamedLaw, hints: Mapping[str, Hint]) -> dict[str, Hint]:
    """Returns the hints with the law's bounds, for each parameter that the user did not bound."""
    found = dict(hints)
    for name, (low, high) in law.bounds.items():
        given = found.setdefault(name, Hint())
        if given[1:] == Hint()[1:] and not (given.start < low or given.start > high):
            found[name] = Hint(given.start, low, high)
    return found


def form_of(tree: Tree, names: Sequence[str], hints: Mapping[str, Hint], scope: Scope) -> Form:
    batch = Batch.of_one(tree, scope.own_functions)
    if not names:
        return Form.of_numbers(batch, scope.columns)
    own = {name: hints.get(name) or hints.get(family_of(name), Hint()) for name in names}
    return Form.named(batch, names, own)


def family_of(name: str) -> str:
    """Returns `Vm` for `Vm[treated]`."""
    return name.partition("[")[0]


def _read(
    job: Job, source: object, table: Table, hints: Mapping[str, Hint]
) -> tuple[Tree, list[str]]:
    scope = job.notation.scope
    tree, typed = parse_with_parameters(job.notation, source, hints)
    if len(typed) > MOST_PARAMETERS:
        raise _TOO_MANY
    check_for_fitting(job.notation.left_side(source), typed, hints)
    if isinstance(tree, DecisionTree):
        return tree, []
    _refuse_absent_categories(tree, table, scope)
    tree, names = _with_a_value_for_each_group(tree, typed, table, scope)
    plain = [name for name in typed if name in names and name not in hints]
    refuse_misspelt_columns(tree, plain, scope)
    return _with_times_counted(tree, table, scope), names


def _refuse_absent_categories(tree: Tree, table: Table, scope: Scope) -> None:
    """Raises for a category that no row has, as that is most likely misspelt."""
    for each in () if columns_looked_up(tree) else literals_of(tree):
        if not each.is_time and tree.nodes["value"][each.node] not in table.X[:, each.column]:
            known = ", ".join(
                map(quoted, Partition.of(table, [each.column], scope.labels).names[:8])
            )
            problem = f"No row of {quoted(scope.shown_name(each.column))} is {quoted(each.text)}."
            raise TreeError("unknown_category", f"{problem} It has {known}.")


def _with_a_value_for_each_group(
    tree: Tree, typed: list[str], table: Table, scope: Scope
) -> tuple[Tree, list[str]]:
    """Spells out each parameter such as `Vm[state]`, and returns all the names."""
    names, lookups = list[str](), dict[object, Expression]()
    read = np.unique(tree.nodes["column"][tree.nodes["op"] == VARIABLE])
    for token in typed:
        name, columns = name_and_index(token)
        if not columns:
            names.append(name)
            continue
        rows = table.select(table.are_complete(read)).without_weightless_rows()
        rows = rows.select(rows.are_complete(columns))
        if len(np.unique(rows.X[:, columns], axis=0)) + len(names) > MOST_PARAMETERS:
            raise _TOO_MANY
        if not (partition := Partition.of(rows, columns, scope.labels)).names:
            raise TreeError("no_fit", f"No row has all the values that {quoted(name)} needs.")
        own = [f"{name}[{group}]" for group in partition.names]
        heads = (Head(CONSTANT, label=scope.labels.number(n, np.nan), value=np.nan) for n in own)
        lookups[token] = partition.lookup(list(map(Expression, heads)))
        names += own
    if len(names) > MOST_PARAMETERS:
        raise _TOO_MANY
    if len(set(names)) < len(names):
        raise TreeError("ambiguous_name", "One parameter goes by two different columns.")
    new = {at: lookups[own] for at, own in enumerate(tree.spellings()) if own in lookups}
    return replace(tree, nodes=with_leaves_replaced(tree.nodes, new)), names


def _with_times_counted(tree: Tree, table: Table, scope: Scope) -> Tree:
    """Gives a unit and an origin to each column of times that the formula reads as a number."""
    columns = sorted(numeric_columns(tree) & table.times.keys())
    times = [Elapsed.of(table, column) for column in columns if not table.times[column].doubt]
    notices = [each.notice(scope.shown_name(each.column)) for each in times]
    return Tree(with_times(tree.nodes, times, scope.labels), tree.labels, [*tree.notices, *notices])
