"""The charts: a model's predictions or curve against the data, its residuals, and its front."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from permprune._errors import PermpruneError
from permprune._model import BAND_LEVEL, Model, Observation, band_of
from permprune._report.axes import Axis, LogAxis, Place, places_of
from permprune._report.numbers import counted
from permprune._results import FrontPoint
from permprune_core.text.forms.program import columns_read
from permprune_core.text.literals import literals_of
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree

_CURVE_POINTS = 240
_LEGEND = {"target": "data", "before": "submitted model", "after": "this model"}


@dataclass
class Plot:
    across: Axis
    up: Axis
    legend: dict[str, str] = field(default_factory=dict)
    series: dict[str, list[Place]] = field(default_factory=dict)
    # SVG paths on a square of 100, by their kind: band, bars, dashed and curve.
    paths: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_line(self, kind: str, x: Floats, y: Floats) -> None:
        """Adds a path, which breaks where there is no value."""
        places = np.array([self.across.places(x), self.up.places(y)]).T.clip(-100, 200)
        is_known = ~np.isnan(places).any(axis=1)
        commands = np.where(np.append(False, is_known[:-1]), "L", "M")[is_known]
        pairs = zip(commands.tolist(), places[is_known].tolist(), strict=True)
        self.paths[kind] = "".join(f"{command}{left:g} {top:g}" for command, (left, top) in pairs)

    def add_band(self, curve: dict[str, Floats]) -> None:
        """Adds the curve's band, if it has one."""
        if "lower" in curve:
            x = np.append(curve["x"], curve["x"][::-1])
            y = np.append(curve["lower"], curve["upper"][::-1])
            self.add_line("band", x[~np.isnan(y)], y[~np.isnan(y)])
            self.legend["band"] = f"where {BAND_LEVEL:.0%} of new rows should lie"

    def add_bars(self, x: Floats, y: Floats, sigma: Floats) -> None:
        if sigma.any():
            ends = np.column_stack([y - sigma, y + sigma, y + np.nan])
            self.add_line("bars", x.repeat(3), ends.ravel())

    def mark_wild_rows(self, x: Floats, y: Floats) -> None:
        if len(x):
            self.series["wild"] = places_of(self.across, x, self.up, y)
            self.legend["wild"] = "set aside as wild"

    def add_points(self, x: Floats, heights: dict[str, Floats], rows: int) -> None:
        """Adds each series, and notes how many of all the `rows` are not to be seen."""
        hidden = np.zeros(len(x), dtype=np.bool_)
        for name, y in heights.items():
            shown = (np.abs([self.across.places(x) - 50, self.up.places(y) - 50]) <= 50).all(axis=0)
            self.series[name] = places_of(self.across, x[shown], self.up, y[shown])
            hidden |= ~shown
        if len(x) < rows:
            self.notes.append(f"This shows {len(x):,} of {rows:,} rows, evenly spaced.")
        if hidden.any():
            self.notes.append(f"Off the chart or not finite: {counted(int(hidden.sum()), 'row')}.")


@dataclass(frozen=True)
class Plotter:
    """Plots the formulas of one result."""

    model: Model
    seen: Observation
    most: int  # points in a plot

    @np.errstate(all="ignore")
    def plots(
        self, tree: Tree, predictions: list[float], uncertainty: Any = None, stride: int = 1
    ) -> list[Plot]:
        count = len(predictions)
        taken = np.linspace(0, count - 1, min(self.most, count)).round().astype(int)
        points = {name: own[::stride] for name, own in self.seen.points.items()}
        taken = np.union1d(taken, np.flatnonzero(points.get("wild", ()))[: self.most])
        points["after"] = predictions
        if not uncertainty:  # any band is the result's alone
            points = {name: own for name, own in points.items() if name not in ("lower", "upper")}
        columns = {name: np.array(own, dtype=np.float64)[taken] for name, own in points.items()}
        if (is_formula := self.model.is_formula) and not self._is_a_curve(tree):
            columns.pop("input", None)
        curve = {}
        if is_formula and "input" in columns:
            curve = self._curve(tree, columns["input"], uncertainty)
        return [self._predictions(columns, curve), self._residuals(columns)]

    @np.errstate(all="ignore")
    def without_rows(self, tree: Tree, uncertainty: Any = None) -> list[Plot]:
        """Returns the curve of a formula with one input, which is all that a pickle can show."""
        scope, column = self.model.scope, self.seen.input
        if (
            column not in self.model.ranges
            or not self._is_a_curve(tree)
            or not columns_read(tree, scope)
        ):
            return []
        ends = np.array(self.model.axis_of(column).unit.of_range(self.model.ranges[column]))
        if not (curve := self._curve(tree, ends, uncertainty)):
            return []
        heights = np.concatenate([curve[name] for name in curve if name != "x"])
        across = Axis(ends, self.model.axis_of(column).title, is_across=True)
        plot = Plot(across, Axis(heights, f"predicted {self._target}"))
        plot.add_band(curve)
        plot.add_line("curve", curve["x"], curve["after"])
        return [plot]

    def _is_a_curve(self, tree: Tree) -> bool:
        """Returns whether a formula reads nothing but the plots' input, and that as a quantity."""
        is_timed = bool(self.model.axis_of(self.seen.input).times)
        has_no_category = all(each.is_time and is_timed for each in literals_of(tree))
        return has_no_category and columns_read(tree, self.model.scope) <= {self.seen.input}

    @property
    def _is_relative(self) -> bool:
        return LOSSES[self.model.setup.loss or "squared"].link == "log"

    @property
    def _target(self) -> str:
        name = self.model.setup.target or "target"
        return f"transformed {name}" if self.model.scope.target_is_transformed else name

    def _across(self, columns: dict[str, Floats], otherwise: str) -> tuple[Axis, Floats]:
        titles = {"input": self.model.axis_of(self.seen.input).title, "target": self._target}
        name = "input" if "input" in columns else otherwise
        title = titles.get(name, f"predicted {self._target}")
        return Axis(columns[name], title, is_across=True), columns[name]

    def _curve(self, tree: Tree, inputs: Floats, uncertainty: Any) -> dict[str, Floats]:
        scope, column, known = self.model.scope, self.seen.input, inputs[np.isfinite(inputs)]
        if not len(known):
            return {}
        x, (_, unit, times) = (
            np.linspace(known.min(), known.max(), _CURVE_POINTS),
            self.model.axis_of(column),
        )
        table = Table(np.zeros((len(x), scope.width)), times=times)
        table.X[:, column] = (x - unit.offset) / unit.scale
        try:
            found = {"x": x, "after": self.model.as_targets(self.model.outputs(tree, table))}
        except PermpruneError:  # a function of the user's did not survive pickling
            return {}
        if uncertainty:
            _, found["lower"], found["upper"] = band_of(scope, tree, table, uncertainty, BAND_LEVEL)
        return found

    def _predictions(self, columns: dict[str, Floats], curve: dict[str, Floats]) -> Plot:
        """Plots against the input if there is one. Otherwise a perfect model is the diagonal."""
        fits, target = self.model.setup.has_no_model, columns["target"]
        across, x = self._across(columns, "after" if fits else "target")
        names = ["target"] if fits else ["target", "before", "after"]["input" not in columns :]
        if "lower" in columns:
            order = x.argsort()
            curve = {"x": x[order]} | {name: columns[name][order] for name in ("lower", "upper")}
        sigma = columns.get("sigma", 0 * target) * ("target" in names)
        # The data set the scale, so that one wild prediction cannot flatten the rest.
        drawn = [columns[name] for name in names] + [curve[name] for name in curve if name != "x"]
        others = np.concatenate(drawn)
        near = others[np.abs(others - np.median(target)) <= 3 * (np.ptp(target) or np.inf)]
        heights = np.concatenate([target - sigma, target + sigma, near])
        title = self._target if "target" in names else f"predicted {self._target}"
        is_wide = self._is_relative and 0 < 100 * target.min() <= target.max()
        is_logarithmic = is_wide and "input" in columns
        up = LogAxis(heights[heights > 0], title) if is_logarithmic else Axis(heights, title)

        plot = Plot(across, up, {name: _LEGEND[name] for name in names})
        plot.add_band(curve)
        plot.add_bars(x, target, sigma)
        if "after" in curve:  # over the bars
            plot.add_line("curve", curve["x"], curve["after"])
        if "input" not in columns:
            ends = np.array([np.nanmin(x), np.nanmax(x)])
            plot.add_line("dashed", ends, ends)
            plot.notes.append("A perfect prediction lies on the dashed line.")
        plot.add_points(x, {name: columns[name] for name in names}, self.model.setup.rows)
        plot.mark_wild_rows(x[_are_wild(columns)], target[_are_wild(columns)])
        return plot

    def _residuals(self, columns: dict[str, Floats]) -> Plot:
        target, after = columns["target"], columns["after"]
        across, x = self._across(columns, "after")
        residuals, sigma = target - after, columns.get("sigma", 0 * target)
        title = f"{self._target} \N{MINUS SIGN} prediction"
        if self._is_relative:
            residuals, sigma = np.log(target / after), sigma / np.abs(target)
            title = f"ln({self._target} / prediction)"
        reach = (np.abs(residuals) + sigma)[~_are_wild(columns)]
        plot = Plot(across, Axis(np.concatenate([-reach, reach, [0]]), title))
        plot.paths["dashed"] = "M0 50L100 50"
        plot.notes.append("The residuals. A pattern in them means that the model misses something.")
        plot.add_bars(x, residuals, sigma)
        plot.add_points(x, {"residual": residuals}, self.model.setup.rows)
        return plot


def _are_wild(columns: dict[str, Floats]) -> Bools:
    return columns.get("wild", 0 * columns["target"]) > 0


@dataclass(frozen=True)
class FrontChart:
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
    is_wide = len(heights) and 0 < 10 * heights.min() <= heights.max()
    across = Axis(nodes, "nodes", is_across=True, whole=True)
    up = LogAxis(heights, loss_name) if is_wide else Axis(heights, loss_name)
    submitted = None if loss_before is None else float(up.places(heights[-1:])[0])
    places = dict(zip(shown, places_of(across, nodes, up, losses), strict=True))
    return FrontChart(across, up, places, submitted)
