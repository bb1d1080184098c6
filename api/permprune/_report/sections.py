"""Gathers what the page says about one result."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from permprune._lineage import Account, Lineage, Observed, Setup, Trees
from permprune._observing import MOST_POINTS
from permprune._report.changes import Change, changes_of
from permprune._report.charts import FrontChart, Scatter, front_chart, scatter
from permprune._report.drawing import Drawing, draw, node_labels
from permprune._report.evidence import Evidence, evidence_of
from permprune._report.formulas import Shown, shown
from permprune._report.numbers import one_format, plain_number
from permprune._report.verdicts import Verdict, Verdicts
from permprune._results import FrontPoint, PruneResult, RefineResult
from permprune_core.trees.decision_tree import classes_of

Result = PruneResult | RefineResult

# The charts share a budget of points, so that a big batch still opens quickly.
_POINTS_PER_PAGE, _FEWEST_POINTS = 12_000, 60
_LOSS_NAMES = {
    "squared": "mean squared error",
    "absolute": "mean absolute error",
    "relative": "mean squared log ratio",
    "log": "log loss",
    "zero-one": "error rate",
}


@dataclass(frozen=True)
class Choice:
    """A point of a front."""

    point: FrontPoint
    loss: str
    marks: list[str]  # chosen, suggested
    formula: Shown
    verdict: Verdict
    evidence: Evidence | None


@dataclass(frozen=True)
class Section:
    number: int
    result: Any
    setup: Setup
    kind: str  # formula or decision tree, or model if it could not be read
    loss_name: str
    verdict: Verdict
    account: Account
    submitted: str
    formula: Shown | None = None
    evidence: Evidence | None = None
    changes: list[Change] = field(default_factory=list)
    drawing: Drawing | None = None
    choices: list[Choice] = field(default_factory=list)
    front_chart: FrontChart | None = None
    scatter: Scatter | None = None
    classes: list[tuple[str, int, int, int]] = field(default_factory=list)


def section_of(result: Result, number: int, batch_size: int) -> Section:
    lineage = result._lineage()
    setup, trees, front = lineage.setup, lineage.trees, getattr(result, "front", [])
    loss_name = _LOSS_NAMES[
        setup.loss or ("zero-one" if trees and classes_of(trees.before) else "squared")
    ]
    account = result._account()
    if setup.is_one_table:
        account = account._replace(validation="training")
    account = account._replace(notes=[*account.notes, *_about_error_bars(result)])
    verdicts = Verdicts(result, setup, account, loss_name, lineage.is_formula)
    verdict = verdicts.of_result()
    if not trees:
        return Section(
            number, result, setup, "model", loss_name, verdict, account, lineage.submitted
        )

    seen, kind = lineage.observe(), "formula" if lineage.is_formula else "decision tree"
    formula = shown(result.tree, trees.after, seen.plain[0], lineage)
    section = Section(
        number,
        result,
        setup,
        kind,
        loss_name,
        verdict,
        account,
        seen.submitted,
        formula,
        evidence_of(trees.after, 1, seen.scores, lineage, account, loss_name),
        classes=seen.classes,
    )
    if seen.points:
        most = int(np.clip(_POINTS_PER_PAGE // batch_size, _FEWEST_POINTS, MOST_POINTS))
        chart = scatter(seen.points, most, lineage.scope.shown_name(0), setup.rows)
        section = replace(section, scatter=chart)
    return (
        _with_front(section, lineage, trees, seen, verdicts)
        if front
        else _with_edits(section, lineage, trees)
    )


def _about_error_bars(result: Result) -> list[str]:
    if result.chi_squared is None:
        return []
    total, degrees = plain_number(result.chi_squared), result.degrees_of_freedom
    return [f"Against the error bars, chi-squared is {total} on {degrees:,} degrees of freedom."]


def _with_edits(section: Section, lineage: Lineage, trees: Trees) -> Section:
    edits, scope = section.result.edits, lineage.scope
    new_values = {edit.node: edit.value for edit in edits if edit.source is None}
    drawing = draw(trees.before, trees.after, node_labels(trees.before, scope), new_values)
    return replace(section, changes=changes_of(trees.before, edits, scope), drawing=drawing)


def _with_front(
    section: Section, lineage: Lineage, trees: Trees, seen: Observed, verdicts: Verdicts
) -> Section:
    result, choices = section.result, []
    as_text = one_format(point.loss for point in result.front)
    for at, (point, tree, plain) in enumerate(
        zip(result.front, trees.front, seen.plain[1:], strict=True)
    ):
        is_chosen = at == [each.nodes for each in result.front].index(result.nodes_after)
        marks = ["chosen"] * is_chosen + ["suggested"] * (at == result.suggested)
        if is_chosen and section.formula:
            formula, verdict, evidence = section.formula, section.verdict, section.evidence
        else:
            formula = shown(point.tree, tree, plain, lineage)
            verdict = verdicts.of_point(at, seen.scores)
            evidence = evidence_of(
                tree,
                2 + at,
                seen.scores,
                lineage,
                section.account._replace(notes=()),
                section.loss_name,
            )
        choices.append(Choice(point, as_text(point.loss), marks, formula, verdict, evidence))
    chart = front_chart(result.front, result.loss_before, section.loss_name)
    return replace(section, choices=choices, front_chart=chart)
