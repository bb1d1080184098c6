"""Checks our predictions against a tree's own library's, and looks for any operator at fault."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.pruning.cohort import Cohort
from permprune_core.pruning.engine import evaluate_cohort
from permprune_core.trees.arrays import Bools, Floats, Records
from permprune_core.trees.decision_tree import DecisionTree, classes_of
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.labels import Label, as_classes, by_value
from permprune_core.trees.operators import CODES, TABLE, Meaning, meaning_of
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree

Expected = Sequence[Label | None]
_THRESHOLDS = (0.0, 1e-12, 1e-9, 1e-6, 1e-3)


def mismatches(
    backend: Backend,
    cohort: Cohort,
    table: Table,
    expected: Sequence[Expected | None],
    tolerance: float,
) -> dict[int, TreeError]:
    """Returns errors by the trees' numbers. `expected` may cover only the first rows."""
    table, errors = Table(cohort.coded(table).X), {}
    _, outputs = evaluate_cohort(backend, cohort, table, predictions=True)
    for position, number in enumerate(cohort.numbers):
        given, tree = expected[number] or (), cohort.tree(cohort.batch, position)
        ours = outputs[position, : len(given)]
        keys = [np.nan if label is None else by_value(label) for label in given]
        theirs = np.array([np.nan if isinstance(key, str) else key for key in keys])
        if classes := classes_of(tree):
            predictions = cohort.predictions(position, ours)
            agrees = np.array(list(map(operator.eq, predictions, as_classes(given, classes))))
        else:
            predictions, agrees = ours.tolist(), agreeing(ours, theirs, tolerance)
        if agrees.all():
            continue
        row, advice = int(np.argmin(agrees)), "Check the order of the columns."
        if not isinstance(tree, DecisionTree):
            advice = _diagnose(backend, cohort, tree, theirs, table, tolerance)
        errors[number] = TreeError(
            "prediction_mismatch",
            f"{np.sum(~agrees)} of {len(agrees)} predictions differ from those expected: row {row} "
            f"gives {quoted(predictions[row])}, not {quoted(given[row])}. {advice}",
        )
    return errors


def _family(plain: str, protected: str = "") -> list[Meaning]:
    rules = product(_THRESHOLDS, (1.0, 0.0)) if protected else ()
    return [*map(meaning_of, plain.split()), *(meaning_of(protected, *rule) for rule in rules)]


# Meanings that libraries and their users give to one and the same name.
_FAMILIES = (
    _family("div finite_div gplearn_div aq", "div"),
    _family("inv gplearn_inv", "inv"),
    _family("log safe_log log_abs gplearn_log log10 log2", "log"),
    _family("sqrt sqrt_abs"),
    _family("pow safe_pow pow_abs"),
    _family("max max_first"),
    _family("min min_first"),
)


def agreeing(ours: Floats, theirs: Floats, tolerance: float) -> Bools:
    """Returns where both are not finite, or are close for their own size or the typical one."""
    finite = np.isfinite(theirs)
    typical = np.median(np.abs(theirs[finite])) if finite.any() else 0.0
    with np.errstate(all="ignore"):
        close = np.abs(ours - theirs) <= tolerance * np.maximum(np.abs(theirs), typical)
    return np.where(finite, close, ~np.isfinite(ours))


def _diagnose(
    backend: Backend, cohort: Cohort, tree: Tree, theirs: Floats, table: Table, tolerance: float
) -> str:
    """Returns advice on a formula whose predictions are not `theirs`."""
    trials = list(_other_readings(tree))
    rows = Table(table.X[: len(theirs)])
    readings = replace(cohort, batch=cohort.batch.holding([nodes for _, _, nodes in trials]))
    _, outputs = evaluate_cohort(backend, readings, rows, predictions=True)
    for (name, meaning, _), ours in zip(trials, outputs, strict=True):
        if agreeing(ours, theirs, tolerance).all():
            rule = f"{quoted(name)} is {rule_text(meaning)}"
            return f"They all agree if {rule}: say so in `operators`."
    suspects = ", ".join(map(quoted, dict.fromkeys(name for name, _, _ in trials)))
    advice = f"The likely operator is one of {suspects}. " if suspects else ""
    return f"{advice}Check the order of the columns, and that constants were printed in full."


def _other_readings(tree: Tree) -> Iterator[tuple[str, Meaning, Records]]:
    labels = np.array(list(map(str, tree.spellings())), dtype=object)
    used = dict.fromkeys(zip(labels.tolist(), tree.nodes["op"].tolist(), strict=True))
    for name, op in used:
        which = (labels == name) & (tree.nodes["op"] == op)
        for meaning in related_meanings(TABLE[op].name):
            if all(map(meaning.operator.takes, set(tree.nodes["arity"][which].tolist()))):
                nodes = tree.nodes.copy()
                nodes["op"][which] = CODES[meaning.operator.name]
                if meaning.protection:
                    nodes["threshold"][which] = meaning.protection.threshold
                    nodes["value"][which] = meaning.protection.fallback
                yield name, meaning, nodes


def related_meanings(name: str) -> list[Meaning]:
    return next((f for f in _FAMILIES if name in [m.operator.name for m in f]), [])


def rule_text(meaning: Meaning) -> str:
    """Writes the meaning as a value of `operators`."""
    name, rule = meaning.operator.name, meaning.protection
    if rule is None:
        return f'"{name}"'
    plain = name.removeprefix("protected_")
    return f'{{"op": "{plain}", "threshold": {rule.threshold:g}, "fallback": {rule.fallback:g}}}'
