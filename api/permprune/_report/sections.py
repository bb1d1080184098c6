"""Gathers what the page says about one result. All that is about one formula is in its `View`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from permprune._model import MOST_POINTS, ClassCounts, Model, Setup, Trees
from permprune._report.drawing import Change, Drawing, changes_of, draw, node_labels
from permprune._report.formulas import Constants, Shown, constants_of, shown
from permprune._report.numbers import one_format, plain_number, short_constant
from permprune._report.plots import FrontChart, Plot, Plotter, front_chart
from permprune._report.verdicts import Verdict, Verdicts, verdict_of_a_fit, verdict_of_an_error
from permprune._results import Account, FitResult, PruneResult, RefineResult
from permprune_core.calls.evaluating import TableScores
from permprune_core.text.forms.program import columns_read
from permprune_core.trees.decision_tree import classes_of
from permprune_core.trees.losses import LOSSES, Loss
from permprune_core.trees.scaling import inside_scaling
from permprune_core.trees.tree import Tree

Reported = PruneResult | RefineResult | FitResult

# The plots share a budget of points, so that a big batch still opens quickly.
_POINTS_PER_PAGE, _FEWEST_POINTS, _POINTS_PER_FRONT = 12_000, 60, 2400
_NO_ROWS = "A pickled result keeps no rows, so they are not plotted."


@dataclass(frozen=True)
class Evidence:
    loss_name: str
    # For each table: its name, and the loss and the measure of the submitted model and of this one.
    rows: list[tuple[str, list[tuple[str, str]]]]
    notes: list[str]


def evidence_of(
    tree: Tree,
    place: int,
    scores: Sequence[TableScores],
    model: Model,
    account: Account,
    loss_name: str,
) -> Evidence:
    """`place` is the tree's among the scores."""
    rows = [
        (
            f"{table.rows:,} {account.name_of(table.name)} rows",
            [(plain_number(table.losses[at]), _measured(table, at)) for at in (0, place)],
        )
        for table in scores
    ]
    return Evidence(loss_name, rows, [*account.notes, *_ranges(tree, model)])


def _measured(table: TableScores, place: int) -> str:
    value = table.measured[place]
    if value is None:
        return f"no {table.measure}"
    if "accuracy" in table.measure:
        return f"{table.measure} {value:.1%}"
    return f"{table.measure} {value:.4f}" if value > -100 else f"{table.measure} {value:.3g}"


def _ranges(tree: Tree, model: Model) -> list[str]:
    scope, parts = model.scope, []
    for column in sorted(columns_read(tree, scope)) if model.is_formula else ():
        if column in model.ranges:
            low, high = _told_apart(*scope.unit(column).of_range(model.ranges[column]))
            parts.append(f"{scope.shown_name(column)} from {low} to {high}")
    return [f"It was checked only for {'; '.join(parts)}."] if parts else []


def _told_apart(low: float, high: float) -> tuple[str, str]:
    """Short, unless the range is narrow beside its values."""
    if low == high or high - low > 0.05 * max(abs(low), abs(high)):
        return short_constant(low), short_constant(high)
    return f"{low:.15g}", f"{high:.15g}"


class Importance(NamedTuple):
    name: str
    kept: bool
    importance: float | None


@dataclass(frozen=True)
class View:
    """The result, or another formula of its front."""

    nodes: int
    formula: Shown
    verdict: Verdict
    evidence: Evidence
    constants: Constants | None = None
    variables: list[Importance] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    classes: ClassCounts = field(default_factory=list)
    marks: list[str] = field(default_factory=list)  # chosen, suggested
    loss: str = ""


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
    views: list[View] = field(default_factory=list)  # one, unless there is a front
    chosen: int = 0  # among the views
    changes: list[Change] = field(default_factory=list)
    drawing: Drawing | None = None
    front_chart: FrontChart | None = None
    lacks_submitted: bool = False  # as the pickle of a pruned decision tree does


def section_of(result: Reported, number: int, batch_size: int) -> Section:
    model = result._model
    setup, trees = model.setup, None if result.error else model.trees
    usual_loss: Loss = "zero-one" if trees and classes_of(trees.before) else "squared"
    loss_name = LOSSES[setup.loss or usual_loss].title
    account = result._account()
    if setup.fits and not setup.tested_training_rows:
        account = account._replace(validation="fitted")
    elif setup.is_one_table:
        account = account._replace(validation="training")
    account = account._replace(notes=[*account.notes, *_about_error_bars(result)])
    if not trees:
        verdict = verdict_of_an_error(result.error)
        text = model.source if isinstance(model.source, str) else ""
        return Section(number, result, setup, "model", loss_name, verdict, account, text)

    verdicts = Verdicts(result, setup, account, loss_name, model.is_formula)
    verdict = (
        verdict_of_a_fit(result, batch_size, loss_name) if setup.fits else verdicts.of_result()
    )
    seen, kind = model.observe(), "formula" if model.is_formula else "decision tree"
    if not (seen.points or seen.classes):
        account = account._replace(notes=[*account.notes, _NO_ROWS])
    plotter = Plotter(
        model, seen, int(np.clip(_POINTS_PER_PAGE // batch_size, _FEWEST_POINTS, MOST_POINTS))
    )
    band = result.uncertainty if isinstance(result, FitResult) else None
    if seen.points:
        plots = plotter.plots(trees.after, seen.points["after"], band)
    else:
        plots = [] if seen.classes else plotter.without_rows(trees.after, band)
    view = View(
        (result.nodes if isinstance(result, FitResult) else result.nodes_after) or 0,
        shown(result, trees.after, seen.plain[0], model),
        verdict,
        evidence_of(trees.after, 1, seen.scores, model, account, loss_name),
        constants_of(getattr(result, "parameters", getattr(result, "constants", ()))),
        [Importance(v.name, v.kept, v.importance) for v in getattr(result, "variables", ())],
        plots,
        seen.classes,
    )
    section = Section(
        number, result, setup, kind, loss_name, verdict, account, seen.submitted, [view]
    )
    if trees.front:
        most = max(
            plotter.most * _POINTS_PER_FRONT // MOST_POINTS // len(trees.front), _FEWEST_POINTS // 2
        )
        return _with_front(section, trees, replace(plotter, most=min(most, plotter.most)), verdicts)
    return section if setup.fits else _with_edits(section, model, trees)


def _about_error_bars(result: Reported) -> list[str]:
    if result.chi_squared is None:
        return []
    total, degrees = plain_number(result.chi_squared), result.degrees_of_freedom
    return [f"Against the error bars, chi-squared is {total} on {degrees:,} degrees of freedom."]


def _with_edits(section: Section, model: Model, trees: Trees) -> Section:
    edits, scope = section.result.edits, model.scope
    if section.result.scaling:
        before, after = (Tree(inside_scaling(each.nodes), each.labels) for each in trees[:2])
        trees = Trees(before, after)
    if len(trees.before) < section.result.nodes_before:
        drawing = draw(trees.after, trees.after, node_labels(trees.after, scope), {})
        return replace(section, drawing=drawing, lacks_submitted=True)
    new_values = {edit.node: edit.value for edit in edits if edit.source is None}
    drawing = draw(trees.before, trees.after, node_labels(trees.before, scope), new_values)
    return replace(section, changes=changes_of(trees.before, edits, scope), drawing=drawing)


def _with_front(section: Section, trees: Trees, plotter: Plotter, verdicts: Verdicts) -> Section:
    result, views = section.result, []
    as_text = one_format(point.loss for point in result.front)
    chosen = [point.nodes for point in result.front].index(result.nodes_after)
    for at, point in enumerate(result.front):
        view = (
            section.views[0] if at == chosen else _other_view(section, at, trees, plotter, verdicts)
        )
        marks = ["chosen"] * (at == chosen) + ["suggested"] * (at == result.suggested)
        views.append(replace(view, marks=marks, loss=as_text(point.loss)))
    chart = front_chart(result.front, result.loss_before, section.loss_name)
    return replace(section, views=views, chosen=chosen, front_chart=chart)


def _other_view(
    section: Section, at: int, trees: Trees, plotter: Plotter, verdicts: Verdicts
) -> View:
    point, tree, model, seen = (
        section.result.front[at],
        trees.front[at],
        plotter.model,
        plotter.seen,
    )
    account = section.account._replace(notes=())
    view = View(
        point.nodes,
        shown(point, tree, seen.plain[1 + at], model),
        verdicts.of_point(at, seen.scores),
        evidence_of(tree, 2 + at, seen.scores, model, account, section.loss_name),
        constants_of(point.constants),
    )
    if not seen.front:
        return view
    own, scope = seen.front[at], model.scope
    variables = [
        Importance(
            scope.variable_name(trees.before, c), c in own.importances, own.importances.get(c, 0)
        )
        for c in sorted(columns_read(trees.before, scope))
    ]
    plots = plotter.plots(tree, own.predictions, stride=own.stride) if seen.points else []
    return replace(view, variables=variables, plots=plots, classes=own.classes)
