"""Gathers what the page says about one result. All that is about one formula is in its `View`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from permprune._model import ClassCounts, Model, Observation, Setup, Trees
from permprune._plots import Plotter
from permprune._report.charts import Chart, FrontChart, chart_of, front_chart
from permprune._report.constants import ConstantsTable, tabulate_constants
from permprune._report.drawing import Change, Drawing, changes_of, draw, node_labels
from permprune._report.formulas import ShownTree, show_tree
from permprune._report.numbers import one_format, plain_number, short_constant
from permprune._report.verdicts import Assessment, Verdicts, chosen_place, failure
from permprune._results import Account, VariableImportance
from permprune_core.calls.evaluating import TableScores
from permprune_core.text.forms.program import columns_read
from permprune_core.trees.decision_tree import classes_of
from permprune_core.trees.scaling import inside_scaling
from permprune_core.trees.tree import Tree

# The plots share a budget of points, so that a big batch still opens quickly.
_POINTS_PER_PAGE, _FEWEST_POINTS, _MOST_POINTS, _FULL_PLOTS_PER_FRONT = 12_000, 60, 500, 5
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
    warnings: list[str]
    losses: dict[str, float | None]  # by the role of the table
    variables: Sequence[VariableImportance]
    charts: list[Chart]
    classes: ClassCounts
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
    loss_name = setup.loss_name("zero-one" if has_classes else "squared")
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
    most = min(max(_POINTS_PER_PAGE // batch_size, _FEWEST_POINTS), _MOST_POINTS)
    own = _view(section, seen, 0, verdict, most)
    if model.trees.front:
        return _with_front(section, seen, own, verdicts, most)
    section = replace(section, views=[own])
    return section if setup.fits else _with_edits(section, model)


def _view(section: Section, seen: Observation, place: int, verdict: Assessment, most: int) -> View:
    """Returns what is shown of one formula. `place` is 0 for the result, and then the front's."""
    result, model, scores = section.result, section.result._model, []
    holder = result.front[place - 1] if place else result
    tree = (model.trees.after, *model.trees.front)[place]
    for table in seen.scores:
        cells = [(plain_number(table.losses[at]), _measured(table, at)) for at in (0, 1 + place)]
        scores.append((f"{table.rows:,} {section.account.name_of(table.name)} rows", cells))
    classes = seen.front[place - 1].classes if place and seen.front else seen.classes
    notes, plots = [*section.account.notes, *_notes(result, holder, tree)], []
    if section.setup.has_targets and not classes:
        plotter, kept = Plotter.of_own_rows(model), model.kept_points(place)
        band = holder.uncertainty if place else model.uncertainty
        if model.tables:
            submitted = None if section.setup.has_no_model else model.trees.before
            plots = plotter.thinned(most).plots(tree, band, submitted)
        else:
            plots = plotter.without_rows(tree, band, kept)
            notes += [] if kept else [_NO_ROWS]
    return View(
        getattr(holder, "nodes_after", None) or holder.nodes,
        show_tree(holder, tree, seen.plain[place], model),
        verdict,
        scores,
        notes,
        tabulate_constants(holder, seen.plain[place], model) if model.is_formula else None,
        [*section.account.cautions, *_warnings(result, holder)],
        {table.name: table.losses[1 + place] for table in seen.scores},
        _variables(model, seen, place) if place else getattr(result, "variables", ()),
        list(map(chart_of, plots)),
        classes if seen.front or not place else [],
    )


def _notes(result: Any, holder: Any, tree: Tree) -> Iterator[str]:
    model, scope, ranges = result._model, result._model.scope, []
    if noise := getattr(result, "noise", None):
        yield str(noise)
    if holder.chi_squared is not None:
        figure = f"{plain_number(holder.chi_squared)} on {holder.degrees_of_freedom:,}"
        yield f"Against the error bars, chi-squared is {figure} degrees of freedom."
    if law := getattr(holder, "law", None):
        yield f"It is a known law: {law}."
    for column in sorted(columns_read(tree, scope) & set(model.ranges)) if model.is_formula else ():
        low, high = _told_apart(*scope.unit(column).of_range(model.ranges[column]))
        low, high = model.time_ranges(tree).get(name := scope.shown_name(column), (low, high))
        ranges.append(f"{name} from {low} to {high}")
    if ranges:
        yield f"It was checked only for {'; '.join(ranges)}."


def _warnings(result: Any, holder: Any) -> list[str]:
    """Returns a formula's own warnings, and those of its result that hold for any formula."""
    found = holder.warnings or []
    if holder is not result and holder.warnings is not None:  # an earlier release's has none
        of_the_chosen = result.front[chosen_place(result)].warnings
        shared = (each for each in result.warnings if each.code != "refitted")
        found = [*found, *(each for each in shared if each not in of_the_chosen)]
    return [each.message for each in found]


def _variables(model: Model, seen: Observation, place: int) -> list[VariableImportance]:
    """Returns the importances in a formula of the front, which the earliest pickles lack."""
    if not seen.front:
        return []
    rises, scope, trees = seen.front[place - 1].importances, model.scope, model.trees
    return [
        VariableImportance(
            name=scope.variable_name(trees.front[place - 1] if at in rises else trees.before, at),
            kept=at in rises,
            importance=rises.get(at, 0),
        )
        for at in sorted(columns_read(trees.before, scope) | set(rises))
    ]


def _with_front(
    section: Section, seen: Observation, own: View, verdicts: Verdicts, most: int
) -> Section:
    result, views, chosen = section.result, [], chosen_place(section.result)
    most = min(max(most * _FULL_PLOTS_PER_FRONT // len(result.front), _FEWEST_POINTS // 2), most)
    as_text = one_format(point.loss for point in result.front)
    for at, point in enumerate(result.front):
        view = own
        if at != chosen:
            view = _view(section, seen, 1 + at, verdicts.of_point(at, seen.scores), most)
        places = (("chosen", chosen), ("suggested", result.suggested))
        marks = [mark for mark, place in places if place == at]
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
