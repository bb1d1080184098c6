"""Gathers what the page says about one result. All that is about one formula is in its `View`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from permprune._model import MOST_POINTS, ClassCounts, Model, Setup, Trees
from permprune._report.drawing import Change, Drawing, changes_of, draw, node_labels
from permprune._report.formulas import ConstantsTable, ShownTree, show_tree, tabulate_constants
from permprune._report.numbers import one_format, plain_number, short_constant
from permprune._report.plots import FrontChart, Plot, Plotter, front_chart
from permprune._report.verdicts import Assessment, Verdicts, chosen_place, failure
from permprune._results import Account, VariableImportance
from permprune_core.calls.evaluating import TableScores
from permprune_core.text.forms.program import columns_read
from permprune_core.trees.decision_tree import classes_of
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.scaling import inside_scaling
from permprune_core.trees.tree import Tree

# The plots share a budget of points, so that a big batch still opens quickly.
_POINTS_PER_PAGE, _FEWEST_POINTS, _POINTS_PER_FRONT = 12_000, 60, 2400
_NO_ROWS = "A pickled result keeps no rows, so they are not plotted."


@dataclass(frozen=True)
class View:
    """The result, or another formula of its front."""

    nodes: int
    formula: ShownTree
    verdict: Assessment
    # For each table: its name, and the loss and the measure of the submitted model and of this one.
    scores: list[tuple[str, list[tuple[str, str]]]]
    notes: list[str]
    constants: ConstantsTable | None
    variables: Sequence[VariableImportance] = ()
    plots: Sequence[Plot] = ()
    classes: ClassCounts = field(default_factory=list)
    marks: Sequence[str] = ()  # chosen, suggested
    loss: str = ""


@dataclass(frozen=True)
class Section:
    number: int
    result: Any
    setup: Setup
    kind: str  # formula or decision tree, or model if it could not be read
    loss_name: str
    verdict: Assessment
    account: Account
    submitted: str
    views: Sequence[View] = ()  # one, unless there is a front
    chosen: int = 0  # among the views
    changes: Sequence[Change] = ()
    drawing: Drawing | None = None
    front_chart: FrontChart | None = None
    lacks_submitted: bool = False  # as the pickle of a pruned decision tree does


def section_of(result: Any, number: int, batch_size: int) -> Section:
    model, account = result._model, result._account()
    setup, has_classes = model.setup, not result.error and classes_of(model.trees.before)
    loss_name = LOSSES[setup.loss or ("zero-one" if has_classes else "squared")].title
    if (setup.fits and not setup.tested_training_rows) or setup.is_from_table:
        account = account._replace(validation="fitted")
    elif setup.is_one_table:
        account = account._replace(validation="training")
    if result.error:
        text, verdict = model.source if isinstance(model.source, str) else "", failure(result.error)
        return Section(number, result, setup, "model", loss_name, verdict, account, text)

    seen, kind = model.observe(), "formula" if model.is_formula else "decision tree"
    verdicts = Verdicts(result, setup, account, loss_name, model.is_formula)
    verdict = verdicts.of_fit(batch_size) if setup.fits else verdicts.of_result()
    section = Section(number, result, setup, kind, loss_name, verdict, account, seen.submitted)
    plotter = Plotter(
        model, seen, min(max(_POINTS_PER_PAGE // batch_size, _FEWEST_POINTS), MOST_POINTS)
    )
    section = replace(section, views=[_view_of_result(section, plotter)])
    if model.trees.front:
        return _with_front(section, plotter, verdicts)
    return section if setup.fits else _with_edits(section, model)


def _view(section: Section, plotter: Plotter, holder: Any, place: int, verdict: Assessment) -> View:
    """Returns what is shown of any formula. `place` is 0 for the result, and then the front's."""
    model, seen, scope = plotter.model, plotter.seen, plotter.model.scope
    tree, scores, ranges = (model.trees.after, *model.trees.front)[place], [], []
    for table in seen.scores:
        cells = [(plain_number(table.losses[at]), _measured(table, at)) for at in (0, 1 + place)]
        scores.append((f"{table.rows:,} {section.account.name_of(table.name)} rows", cells))
    for column in sorted(columns_read(tree, scope) & set(model.ranges)) if model.is_formula else ():
        low, high = _told_apart(*scope.unit(column).of_range(model.ranges[column]))
        low, high = model.time_ranges(tree).get(name := scope.shown_name(column), (low, high))
        ranges.append(f"{name} from {low} to {high}")
    notes = [f"It is a known law: {law}."] if (law := getattr(holder, "law", None)) else []
    notes += [f"It was checked only for {'; '.join(ranges)}."] if ranges else []
    return View(
        getattr(holder, "nodes_after", None) or holder.nodes,
        show_tree(holder, tree, seen.plain[place], model),
        verdict,
        scores,
        notes,
        tabulate_constants(getattr(holder, "parameters", None) or getattr(holder, "constants", ())),
    )


def _view_of_result(section: Section, plotter: Plotter) -> View:
    result, seen, tree = section.result, plotter.seen, plotter.model.trees.after
    band, notes, plots = result.uncertainty if section.setup.has_no_model else None, [], []
    if noise := getattr(result, "noise", None):
        notes.append(str(noise))
    if result.chi_squared is not None:
        figure = f"{plain_number(result.chi_squared)} on {result.degrees_of_freedom:,}"
        notes.append(f"Against the error bars, chi-squared is {figure} degrees of freedom.")
    if seen.points:
        plots = plotter.plots(tree, seen.points["after"], band)
    elif not seen.classes and section.setup.has_targets:
        plots = plotter.without_rows(tree, band)
        notes.append(_NO_ROWS)
    view = _view(section, plotter, result, 0, section.verdict)
    notes, variables = (
        [*section.account.notes, *notes, *view.notes],
        getattr(result, "variables", ()),
    )
    return replace(view, notes=notes, variables=variables, plots=plots, classes=seen.classes)


def _view_of_point(section: Section, plotter: Plotter, at: int, verdict: Assessment) -> View:
    view = _view(section, plotter, section.result.front[at], 1 + at, verdict)
    if not plotter.seen.front:
        return view
    own, scope, trees = plotter.seen.front[at], plotter.model.scope, plotter.model.trees
    variables = [
        VariableImportance(
            name=scope.variable_name(
                trees.front[at] if column in own.importances else trees.before, column
            ),
            kept=column in own.importances,
            importance=own.importances.get(column, 0),
        )
        for column in sorted(columns_read(trees.before, scope) | set(own.importances))
    ]
    plots = (
        plotter.plots(trees.front[at], own.predictions, stride=own.stride)
        if plotter.seen.points
        else []
    )
    return replace(view, variables=variables, plots=plots, classes=own.classes)


def _with_front(section: Section, plotter: Plotter, verdicts: Verdicts) -> Section:
    result, views = section.result, []
    share = plotter.most * _POINTS_PER_FRONT // MOST_POINTS // len(result.front)
    plotter = replace(plotter, most=min(max(share, _FEWEST_POINTS // 2), plotter.most))
    as_text = one_format(point.loss for point in result.front)
    chosen = chosen_place(result)
    for at, point in enumerate(result.front):
        view = section.views[0]
        if at != chosen:
            view = _view_of_point(section, plotter, at, verdicts.of_point(at, plotter.seen.scores))
        marks = [
            mark for mark, own in (("chosen", chosen), ("suggested", result.suggested)) if own == at
        ]
        views.append(replace(view, marks=marks, loss=as_text(point.loss)))
    chart = front_chart(result.front, result.loss_before, section.loss_name)
    return replace(section, views=views, chosen=chosen, front_chart=chart)


def _measured(table: TableScores, place: int) -> str:
    value = table.measured[place]
    if value is None:
        return f"no {table.measure}"
    if "accuracy" in table.measure:
        return f"{table.measure} {value:.1%}"
    return f"{table.measure} {value:.4f}" if value > -100 else f"{table.measure} {value:.3g}"


def _told_apart(low: float, high: float) -> tuple[str, str]:
    """Writes the ends of a range shortly, unless it is narrow beside its values."""
    if low == high or high - low > 0.05 * max(abs(low), abs(high)):
        return short_constant(low), short_constant(high)
    return f"{low:.15g}", f"{high:.15g}"


def _with_edits(section: Section, model: Model) -> Section:
    edits, scope, trees = section.result.edits, model.scope, model.trees
    if section.result.scaling:
        before, after = (Tree(inside_scaling(each.nodes), each.labels) for each in trees[:2])
        trees = Trees(before, after)
    if len(trees.before) < section.result.nodes_before:
        drawing = draw(trees.after, trees.after, node_labels(trees.after, scope), {})
        return replace(section, drawing=drawing, lacks_submitted=True)
    new_values = {edit.node: edit.value for edit in edits if edit.source is None}
    drawing = draw(trees.before, trees.after, node_labels(trees.before, scope), new_values)
    return replace(section, changes=changes_of(trees.before, edits, scope), drawing=drawing)
