"""Gathers what the page says about one result."""

from dataclasses import dataclass, field, replace

import numpy as np

from permprune._lineage import Setup
from permprune._report.charts import Scatter, scatter
from permprune._report.drawing import Drawing, draw, node_labels, short
from permprune._results import Edit, PruneResult
from permprune_core.decisions.model import DecisionTree
from permprune_core.text.dialect import Scope
from permprune_core.text.forms.infix import to_infix
from permprune_core.text.forms.rules import to_rules
from permprune_core.text.forms.units import in_users_units
from permprune_core.tree import Tree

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
    request: Setup
    submitted: str = ""  # of a tree that could not be read
    formulas: tuple[str, ...] = ()
    drawing: Drawing | None = None
    edits: list[tuple[Edit, str, str]] = field(default_factory=list)
    scatter: Scatter | None = None
    classes: list[tuple[str, int, int, int]] = field(default_factory=list)


def section_of(result: PruneResult, batch_size: int) -> Section:
    lineage = result._lineage()
    request, scope = lineage.setup, lineage.scope
    if not lineage.trees:
        return Section(result, request, lineage.submitted)
    before, after, _ = lineage.trees
    edits = getattr(result, "edits", [])
    labels = node_labels(before, scope)
    new_values: dict[int, object] = {e.node: e.value for e in edits if e.source is None}
    section = Section(
        result,
        request,
        formulas=(_as_text(before, scope), _as_text(after, scope)),
        drawing=draw(before, after, labels, new_values),
        edits=[(e, _in_words(e, labels), _EVIDENCE.get(e.evidence, e.evidence)) for e in edits],
    )
    points = int(np.clip(_POINTS_PER_PAGE // batch_size, _FEWEST_POINTS, _MOST_POINTS))
    seen = lineage.observe()
    if seen.classes:
        return replace(section, classes=seen.classes)
    rows = np.linspace(0, len(seen.points["target"]) - 1, min(points, len(seen.points["target"])))
    some = {name: np.array(own)[rows.round().astype(int)] for name, own in seen.points.items()}
    name = scope.column_label(0)
    return replace(
        section, scatter=scatter(some, name if isinstance(name, str) else "x0", request.rows)
    )


def _as_text(tree: Tree, scope: Scope) -> str:
    tree = in_users_units(tree, scope)
    return to_rules(tree, scope) if isinstance(tree, DecisionTree) else to_infix(tree, scope)


def _in_words(edit: Edit, labels: dict[int, str]) -> str:
    replaced = f"{labels[edit.node]} (node {edit.node})"
    if edit.source is None:
        return f"{replaced} becomes {short(edit.value)}"
    return f"{replaced} gives way to {labels[edit.source]} (node {edit.source})"
