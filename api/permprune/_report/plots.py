"""One model against the data: its predictions or its curve, and its residuals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from permprune._errors import PermpruneError
from permprune._model import BAND_LEVEL, Model, Observation, band_of
from permprune._report.axes import Axis, LogAxis, Place, places_of
from permprune._report.numbers import counted
from permprune._results import FrontPoint
from permprune_core.text.forms.program import columns_read
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree

_CURVE_POINTS = 240
_LEGEND = {"target": "data", "before": "submitted model", "after": "this model"}


@dataclass(frozen=True)
class Plot:
    across: Axis
    up: Axis
    series: dict[str, list[Place]]
    # SVG paths on a square of 100, by their kind: band, bars, dashed and curve.
    paths: dict[str, str] = field(default_factory=dict)
    legend: dict[str, str] = field(default_factory=dict)
    note: str = ""


@dataclass(frozen=True)
class Plotter:
    """For the models of one result."""

    model: Model
    seen: Observation
    most: int  # points in a plot

    def plots(
        self, tree: Tree, predictions: list[float], uncertainty: Any = None, stride: int = 1
    ) -> list[Plot]:
        count = len(predictions)
        taken = np.linspace(0, count - 1, min(self.most, count)).round().astype(int)
        points = {name: own[::stride] for name, own in self.seen.points.items()}
        points["after"] = predictions
        columns = {name: np.array(own, dtype=np.float64)[taken] for name, own in points.items()}
        is_formula, scope = self.model.is_formula, self.model.scope
        if is_formula and not columns_read(tree, scope) <= {self.seen.input}:
            columns.pop("input", None)
        with np.errstate(all="ignore"):
            curve = (
                self._curve(tree, columns["input"], uncertainty)
                if is_formula and "input" in columns
                else {}
            )
            return [self._predictions(columns, curve), self._residuals(columns)]

    def without_rows(self, tree: Tree, uncertainty: Any = None) -> list[Plot]:
        """Returns the curve of a formula with one input, which is all that a pickle can show."""
        scope, column = self.model.scope, self.seen.input
        if column not in self.model.ranges or columns_read(tree, scope) != {column}:
            return []
        ends = np.array(scope.unit(column).of_range(self.model.ranges[column]))
        with np.errstate(all="ignore"):
            if not (curve := self._curve(tree, ends, uncertainty)):
                return []
            heights = np.concatenate([curve[name] for name in curve if name != "x"])
            across = Axis(ends, scope.shown_name(column), is_across=True)
            plot = Plot(across, Axis(heights, f"predicted {self._target}"), {})
            _add_band(plot, curve)
            plot.paths["curve"] = _line(plot, curve["x"], curve["after"])
        return [plot]

    @property
    def _is_relative(self) -> bool:
        return LOSSES[self.model.setup.loss or "squared"].link == "log"

    @property
    def _target(self) -> str:
        name = self.model.setup.target or "target"
        return f"transformed {name}" if self.model.scope.target_is_transformed else name

    def _across(self, columns: dict[str, Floats], otherwise: str) -> tuple[Axis, Floats]:
        titles = {"input": self.model.scope.shown_name(self.seen.input), "target": self._target}
        name = "input" if "input" in columns else otherwise
        title = titles.get(name, f"predicted {self._target}")
        return Axis(columns[name], title, is_across=True), columns[name]

    def _curve(self, tree: Tree, inputs: Floats, uncertainty: Any) -> dict[str, Floats]:
        scope, column, known = self.model.scope, self.seen.input, inputs[np.isfinite(inputs)]
        if not len(known):
            return {}
        x, unit = np.linspace(known.min(), known.max(), _CURVE_POINTS), scope.unit(column)
        table = Table(np.zeros((len(x), scope.width)))
        table.X[:, column] = (x - unit.offset) / unit.scale
        try:
            found = {
                "x": x,
                "after": self.model.outputs(tree, table),
            }
        except PermpruneError:  # a function of the user's did not survive pickling
            return {}
        if uncertainty:
            _, found["lower"], found["upper"] = band_of(scope, tree, table, uncertainty, BAND_LEVEL)
        return found

    def _predictions(self, columns: dict[str, Floats], curve: dict[str, Floats]) -> Plot:
        """Against the input if there is one. Otherwise a perfect model lies on the diagonal."""
        fits, target = self.model.setup.fits, columns["target"]
        across, x = self._across(columns, "after" if fits else "target")
        names = ["target"] if fits else ["target", "before", "after"]["input" not in columns :]
        if "lower" in columns:
            order = x.argsort()
            curve = {
                "x": x[order],
                "lower": columns["lower"][order],
                "upper": columns["upper"][order],
            }
        sigma = columns.get("sigma", 0 * target) * ("target" in names)
        # The data set the scale, so that one wild prediction cannot flatten the rest.
        others = np.concatenate(
            [*(columns[n] for n in names), *(curve[n] for n in curve if n != "x")]
        )
        near = others[np.abs(others - np.median(target)) <= 3 * (np.ptp(target) or np.inf)]
        heights = np.concatenate([target - sigma, target + sigma, near])
        title = self._target if "target" in names else f"predicted {self._target}"
        is_wide = self._is_relative and 0 < 100 * target.min() <= target.max()
        up = (
            LogAxis(heights[heights > 0], title)
            if is_wide and "input" in columns
            else Axis(heights, title)
        )

        plot = Plot(across, up, {}, legend={name: _LEGEND[name] for name in names})
        _add_band(plot, curve)
        if sigma.any():
            plot.paths["bars"] = _bars(plot, x, target, sigma)
        if "after" in curve:
            plot.paths["curve"] = _line(plot, curve["x"], curve["after"])
        if "input" not in columns:
            ends = np.array([np.nanmin(x), np.nanmax(x)])
            plot.paths["dashed"] = _line(plot, ends, ends)
        note = "A perfect prediction lies on the dashed line." * ("input" not in columns)
        return self._with_points(plot, x, {name: columns[name] for name in names}, note)

    def _residuals(self, columns: dict[str, Floats]) -> Plot:
        target, after = columns["target"], columns["after"]
        across, x = self._across(columns, "after")
        residuals, sigma = target - after, columns.get("sigma", 0 * target)
        title = f"{self._target} \N{MINUS SIGN} prediction"
        if self._is_relative:
            residuals, sigma = np.log(target / after), sigma / np.abs(target)
            title = f"ln({self._target} / prediction)"
        reach = np.abs(residuals) + sigma
        plot = Plot(across, Axis(np.concatenate([-reach, reach, [0]]), title), {})
        plot.paths["dashed"] = "M0 50L100 50"
        if sigma.any():
            plot.paths["bars"] = _bars(plot, x, residuals, sigma)
        note = "The residuals. A pattern in them means that the model misses something."
        return self._with_points(plot, x, {"residual": residuals}, note)

    def _with_points(self, plot: Plot, x: Floats, heights: dict[str, Floats], note: str) -> Plot:
        hidden, rows = np.zeros(len(x), dtype=np.bool_), self.model.setup.rows
        for name, y in heights.items():
            shown = (np.abs(plot.across.places(x) - 50) <= 50) & (
                np.abs(plot.up.places(y) - 50) <= 50
            )
            plot.series[name] = places_of(plot.across, x[shown], plot.up, y[shown])
            hidden |= ~shown
        notes = [
            note,
            f"This shows {len(x):,} of {rows:,} rows, evenly spaced." * (len(x) < rows),
            f"Off the chart or not finite: {counted(int(hidden.sum()), 'row')}."
            * bool(hidden.any()),
        ]
        return replace(plot, note=" ".join(filter(None, notes)))


def _add_band(plot: Plot, curve: dict[str, Floats]) -> None:
    """Adds the curve's band, if it has one."""
    if "lower" in curve:
        x = np.append(curve["x"], curve["x"][::-1])
        y = np.append(curve["lower"], curve["upper"][::-1])
        plot.paths["band"] = _line(plot, x[~np.isnan(y)], y[~np.isnan(y)])
        plot.legend["band"] = f"where {BAND_LEVEL:.0%} of new rows should lie"


def _line(plot: Plot, x: Floats, y: Floats) -> str:
    """It breaks where there is no value."""
    places = np.array([plot.across.places(x), plot.up.places(y)]).T.clip(-100, 200)
    is_known = ~np.isnan(places).any(axis=1)
    commands = np.where(np.append(False, is_known[:-1]), "L", "M")[is_known]
    pairs = zip(commands.tolist(), places[is_known].tolist(), strict=True)
    return "".join(f"{command}{left:g} {top:g}" for command, (left, top) in pairs)


def _bars(plot: Plot, x: Floats, y: Floats, sigma: Floats) -> str:
    return _line(plot, x.repeat(3), np.column_stack([y - sigma, y + sigma, y + np.nan]).ravel())


@dataclass(frozen=True)
class FrontChart:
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
    across, up = (
        Axis(nodes, "nodes", True, whole=True),
        (LogAxis if is_wide else Axis)(heights, loss_name),
    )
    submitted = None if loss_before is None else float(up.places(heights[-1:])[0])
    return FrontChart(
        across, up, dict(zip(shown, places_of(across, nodes, up, losses), strict=True)), submitted
    )
