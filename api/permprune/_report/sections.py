"""Gathers what the page says about one result."""

from dataclasses import dataclass, field, replace

import numpy as np

from permprune._report.charts import ClassRow, Scatter, class_rows, scatter
from permprune._report.drawing import Drawing, draw, node_labels, short
from permprune._requests import PruneRequest
from permprune._results import Edit, PruneResult
from permprune_core import pipeline
from permprune_core.decisions.model import DecisionTree, classes_of
from permprune_core.labels import as_classes
from permprune_core.options import CLASS_LOSSES
from permprune_core.text.dialect import Scope
from permprune_core.text.forms.infix import to_infix
from permprune_core.text.forms.rules import to_rules
from permprune_core.text.forms.units import in_users_units
from permprune_core.tree import Tree
from permprune_core.work import finish
from permprune_cpu import numpy_backend

# The charts share a budget of points, so that a big batch still opens quickly.
_POINTS_PER_PAGE, _FEWEST_POINTS, _MOST_POINTS = 12_000, 60, 500
_EVIDENCE = {
    "identical": "The output stays the same",
    "reduced-error": "The split saves too little on the validation and training rows",
    "noninferior": "The loss is shown to stay within the margin",
    "rockett": "The output is unchanged, or the loss is shown to fall",
    "rockett-literal": "The test did not prove harm, which is weak evidence",
}


@dataclass(frozen=True)
class Section:
    result: PruneResult
    request: PruneRequest
    submitted: str = ""  # of a tree that could not be read
    formulas: tuple[str, ...] = ()
    drawing: Drawing | None = None
    edits: list[tuple[Edit, str, str]] = field(default_factory=list)
    scatter: Scatter | None = None
    classes: list[ClassRow] = field(default_factory=list)


def section_of(result: PruneResult, batch_size: int) -> Section:
    request = result._origin.known_request()
    assert isinstance(request, PruneRequest)
    if result.error:
        source = request.trees[result._origin.number]
        return Section(result, request, source if isinstance(source, str) else "")
    before, after = result._trees()
    labels = node_labels(before, request.scope)
    new_values: dict[int, object] = {e.node: e.value for e in result.edits if e.source is None}
    section = Section(
        result,
        request,
        formulas=(_as_text(before, request.scope), _as_text(after, request.scope)),
        drawing=draw(before, after, labels, new_values),
        edits=[
            (e, _in_words(e, labels), _EVIDENCE.get(e.evidence, e.evidence)) for e in result.edits
        ],
    )
    points = int(np.clip(_POINTS_PER_PAGE // batch_size, _FEWEST_POINTS, _MOST_POINTS))
    return _with_predictions(section, before, after, points)


def _as_text(tree: Tree, scope: Scope) -> str:
    tree = in_users_units(tree, scope)
    return to_rules(tree, scope) if isinstance(tree, DecisionTree) else to_infix(tree, scope)


def _in_words(edit: Edit, labels: dict[int, str]) -> str:
    replaced = f"{labels[edit.node]} (node {edit.node})"
    if edit.source is None:
        return f"{replaced} becomes {short(edit.value)}"
    return f"{replaced} gives way to {labels[edit.source]} (node {edit.source})"


def _with_predictions(section: Section, before: Tree, after: Tree, points: int) -> Section:
    job = section.request.job()
    table, trees = job.table, [before, after]
    job = pipeline.Job(job.notation, trees, replace(table, y=None, labels=None))
    old, new = (
        each["predictions"] for each in finish(pipeline.evaluate(numpy_backend(), job, True))
    )
    assert table.target is not None
    if classes := classes_of(before):
        truth = as_classes(table.target.tolist(), classes)
        return replace(section, classes=class_rows(truth, old, new))
    if section.request.loss in CLASS_LOSSES:
        old, new = ([None if x is None else x > 0 for x in logits] for logits in (old, new))
        return replace(section, classes=class_rows(np.asarray(table.y).tolist(), old, new))
    rows = np.linspace(0, len(table) - 1, min(points, len(table))).round().astype(int)
    X = table.X[rows]
    for column, unit in enumerate(section.request.scope.units):
        X[:, column] = X[:, column] * unit.scale + unit.offset
    some = replace(table, X=X, y=np.asarray(table.target, dtype=np.float64)[rows])
    chart = scatter(
        some, np.array(old, np.float64)[rows], np.array(new, np.float64)[rows], len(table)
    )
    return replace(section, scatter=chart)
