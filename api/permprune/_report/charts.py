"""Lays plots out for the report's SVG: predictions, residuals, and the losses of a front."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from permprune._plots import LEGEND, Marks, Plot, Scale
from permprune._report.axes import Axis
from permprune._results import FrontPoint
from permprune_core.trees.arrays import Floats

Place = tuple[float, float]
_POINTS = ("rows", "wild", "submitted")
_FIRST_HUE, _HUE_STEP = 215, 137.5  # the golden angle keeps any number of hues apart


class Shape(NamedTuple):
    """Some marks of one kind: circles at these places, or else a path on a square of 100."""

    kind: str
    hue: float | None  # of their category
    places: Sequence[Place] = ()
    path: str = ""


class Chart(NamedTuple):
    name: str
    across: Axis
    up: Axis
    shapes: list[Shape]
    legend: list[tuple[Shape, str]]
    notes: list[str]


def chart_of(plot: Plot) -> Chart:
    across, up = Axis(plot.across, is_across=True), Axis(plot.up)
    shapes, legend = list[Shape](), dict[str, Shape]()
    for marks in (each for each in plot.marks if len(each.x)):
        shapes.append(_shape(marks, np.array([across.places(marks.x), up.places(marks.y)]).T))
        if marks.kind == "rows" and marks.category is not None:
            legend[plot.categories[marks.category]] = shapes[-1]
        elif marks.kind in LEGEND and plot.name == "predictions":
            legend.setdefault(LEGEND[marks.kind], shapes[-1])
    entries = [(shape, text) for text, shape in legend.items()]
    return Chart(plot.name, across, up, shapes, entries, plot.omissions)


def _shape(marks: Marks, places: Floats) -> Shape:
    hue = None if marks.category is None else (_FIRST_HUE + _HUE_STEP * marks.category) % 360
    if marks.kind in _POINTS:
        return Shape(marks.kind, hue, places[(np.abs(places - 50) <= 50).all(axis=1)].tolist())
    is_known = ~(np.isnan(places[:, 0]) | np.isnan(places[:, 1]))
    commands = np.where(np.append(False, is_known[:-1]), "L", "M")[is_known].tolist()
    pairs = zip(commands, places[is_known].clip(-100, 200).tolist(), strict=True)
    return Shape(marks.kind, hue, path="".join(f"{move}{x:g} {y:g}" for move, (x, y) in pairs))


class FrontChart(NamedTuple):
    """The losses of a front's formulas against their sizes."""

    across: Axis
    up: Axis
    places: dict[int, Place]  # by index in the front
    submitted: float | None  # the height of the submitted tree's loss


def front_chart(
    front: Sequence[FrontPoint], loss_before: float | None, loss_name: str
) -> FrontChart:
    shown = {at: point for at, point in enumerate(front) if point.loss is not None}
    nodes = np.array([point.nodes for point in shown.values()], dtype=np.float64)
    losses = np.array([point.loss for point in shown.values()], dtype=np.float64)
    heights = losses if loss_before is None else np.append(losses, loss_before)
    is_wide = bool(len(heights) and 0 < 10 * heights.min() <= heights.max())
    across = Axis(Scale.around(nodes, "nodes"), is_across=True, whole=True)
    up = Axis(Scale.around(heights, loss_name, is_wide))
    submitted = None if loss_before is None else float(up.places(heights[-1:])[0])
    places = zip(across.places(nodes).tolist(), up.places(losses).tolist(), strict=True)
    return FrontChart(across, up, dict(zip(shown, places, strict=True)), submitted)
