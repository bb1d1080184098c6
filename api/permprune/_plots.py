"""What the plots of a model show, in the data's own units. The report and Matplotlib draw that."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from permprune._errors import PermpruneError
from permprune._model import Model, band_of
from permprune_core.discovering.roles import MOST_CATEGORIES, is_a_flag
from permprune_core.text.dialect import Unit
from permprune_core.text.forms.program import columns_read
from permprune_core.text.literals import cell_text, literals_of, time_literal
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.operators import TABLE
from permprune_core.trees.table import Table
from permprune_core.trees.times import UNITS, Times, is_clock
from permprune_core.trees.tree import Tree

BAND_LEVEL, FIGURE_KINDS = 0.95, ("pdf", "svg", "png")
_CURVE_POINTS, _MOST_COLOURS = 240, 10
_DECADES, _DECADES_BESIDE_LOGARITHMS = 2, 1.2
_LOW_QUANTILE = 0.1  # a few values near 0 do not make a wide range
_LARGEST, _NEAR = 1e300, 3  # the second is in ranges of the data

# A band is an outline, the next three are lines that break at NaN, and the others are points.
Kind = Literal["band", "guide", "bars", "curve", "rows", "wild", "submitted"]
Columns = dict[str, Floats]  # by name, as `Plotter._points` and `_curve` give them
LEGEND: dict[Kind, str] = {
    "rows": "data",
    "curve": "formula",
    "band": f"{BAND_LEVEL:.0%} band for new rows",
    "wild": "set aside as wild",
    "submitted": "submitted model",
}


class Marks(NamedTuple):
    kind: Kind
    x: Floats
    y: Floats
    category: int | None = None  # if they are those of one alone


class Scale(NamedTuple):
    title: str
    low: float
    high: float
    is_log: bool = False

    @classmethod
    def around(cls, values: Floats, title: str, is_log: bool = False) -> Self:
        """Returns the scale that holds the values with a margin."""
        values = np.log10(values[values > 0]) if is_log else values
        finite = values[np.abs(values) < _LARGEST]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
        is_flat = high - low <= max(1e-13 * abs(low), 1e-300)
        margin = (0.1 * abs(low) if abs(low) > 1e-290 else 0.25) if is_flat else 0.05 * (high - low)
        ends = np.array([low - margin, high + margin])
        low, high = (10 ** ends.clip(-307, 307) if is_log else ends).tolist()
        return cls(title, low, high, is_log)

    def holds(self, values: Floats) -> Bools:
        return (self.low <= values) & (values <= self.high)


@dataclass(frozen=True)
class Plot:
    name: str  # predictions or residuals
    across: Scale
    up: Scale
    marks: list[Marks]
    categories: Sequence[str] = ()  # by their numbers in the marks, if the rows have several
    omissions: list[str] = field(default_factory=list)  # a sentence for each kind of absent row


class _Layout(NamedTuple):
    """How the rows are laid out for one tree."""

    input: int | None  # the one quantity that it reads, if that makes it a curve
    curves: Ints  # the number of each row's curve
    codes: Ints  # of each row's category, which the tree need not read
    categories: list[str]


def spans_decades(values: Floats, decades: float = _DECADES) -> bool:
    known = values[np.isfinite(values)]
    if not len(known) or known.min() <= 0:
        return False
    return bool(known.max() / 10**decades >= np.quantile(known, _LOW_QUANTILE, method="lower"))


@dataclass(frozen=True)
class Plotter:
    """Plots the trees of one model on some rows."""

    model: Model
    table: Table
    is_wild: Bools
    omissions: list[str]
    target: str
    # Takes predictions back through any transformer, if the table's targets are the user's own.
    restore: Callable[[Floats], Floats] | None = None

    @classmethod
    def of(cls, model: Model, table: Table, is_wild: Bools, missing_rows: int) -> Self:
        omissions = [f"Left out for an empty cell: {_rows(missing_rows)}."] if missing_rows else []
        return cls(model, table, is_wild, omissions, model.setup.target or "target")

    @classmethod
    def of_own_rows(cls, model: Model) -> Self:
        """Returns the plotter for the rows that judged the model. A pickle has none."""
        table = model.tables.get("validation") or Table(np.empty((0, model.scope.width)))
        is_wild = np.isin(np.arange(len(table)), model.wild_rows)
        return cls.of(model, table, is_wild, model.missing_rows)

    def thinned(self, most: int) -> Self:
        """Returns the plotter for so many evenly spaced rows, and any wild ones."""
        if (count := len(self.table)) <= most:
            return self
        spaced = np.linspace(0, count - 1, most).round().astype(int)
        rows = np.union1d(spaced, np.flatnonzero(self.is_wild)[:most])
        omissions = [*self.omissions, f"This shows {len(rows):,} of {count:,} rows, evenly spaced."]
        table, is_wild = self.table.take(rows), self.is_wild[rows]
        return replace(self, table=table, is_wild=is_wild, omissions=omissions)

    @np.errstate(all="ignore")
    def plots(self, tree: Tree, uncertainty: Any, submitted: Tree | None = None) -> list[Plot]:
        """Returns the plots of the predictions and of the residuals."""
        layout = self._layout(tree)
        points = self._points(tree, uncertainty, submitted, layout)
        if layout.input is None:
            return self._drawn(points, [], "", layout.categories)
        is_wide, curves = self._scales_are_logarithmic(points)[0], []
        for number in range(layout.curves.max() + 1):
            rows = np.flatnonzero((layout.curves == number) & np.isfinite(points["input"]))
            grid = _grid(self.table.X[rows, layout.input], is_wide)
            table = self.table.take(rows[:1].repeat(len(grid)))
            table.X[:, layout.input] = grid
            curves.append(self._curve(tree, uncertainty, table, layout.input))
        return self._drawn(points, curves, self._axis(tree, layout.input)[0], layout.categories)

    @np.errstate(all="ignore")
    def without_rows(self, tree: Tree, uncertainty: Any, kept: Columns) -> list[Plot]:
        """Returns what a pickle can show: a curve, and the points that the earliest ones `kept`."""
        model, curves, title = self.model, [], ""
        read = columns_read(tree, model.scope) if model.is_formula else set()
        if len(read) == 1 and all(each.is_time for each in literals_of(tree)):
            [column], origin = read, time_literal(tree, min(read))
            title, unit = self._axis(tree, column)
            ends = (kept.get("input", np.empty(0)) - unit.offset) / unit.scale
            grid = _grid(np.append(ends, model.ranges.get(column, ())), False)
            times = {column: Times(is_clock(origin.text))} if origin else {}
            table = Table(np.zeros((len(grid), model.scope.width)), times=times)
            table.X[:, column] = grid
            with suppress(PermpruneError):  # a function of the user's did not survive pickling
                curves = [self._curve(tree, uncertainty, table, column)] if len(grid) else []
        if kept:
            return self._drawn(kept, curves if "input" in kept else [], title, [])
        if not curves:
            return []
        across, marks = Scale.around(curves[0]["input"], title), list(_lines(curves))
        up = Scale.around(np.concatenate([each.y for each in marks]), f"predicted {self._target}")
        return [Plot("predictions", across, up, marks)]

    @property
    def _target(self) -> str:
        is_transformed = self.model.scope.target_is_transformed and not self.restore
        return f"transformed {self.target}" if is_transformed else self.target

    def _axis(self, tree: Tree, column: int) -> tuple[str, Unit]:
        """Returns a column's title and unit. Times are counted as the formula counts them."""
        name = self.model.scope.shown_name(column)
        if not (origin := time_literal(tree, column)):
            return name, self.model.scope.unit(column)
        operator = TABLE[tree.nodes["op"][origin.parent]].name
        unit = Unit(1 / UNITS[operator], -tree.nodes["value"][origin.node] / UNITS[operator])
        return f"{name} ({operator.replace('_', ' ')} {origin.text})", unit

    def _layout(self, tree: Tree) -> _Layout:
        table, scope = self.table, self.model.scope
        words = table.text.keys() - table.times
        read = columns_read(tree, scope)
        labels = (read & words) | {each.column for each in literals_of(tree) if not each.is_time}
        flags = {column for column in read - labels if is_a_flag(table, column)}
        labels |= flags if read - labels - flags else set()
        few = [at for at in sorted(words) if len(np.unique(table.X[:, at])) <= _MOST_COLOURS]
        codes, categories = _categories(table, sorted(labels) or few[:1], scope.shown_name)
        curves = codes if labels else 0 * codes
        firsts = np.unique(curves, return_index=True)[1][curves]

        def varying(columns: set[int]) -> list[int]:
            is_same = np.isclose(table.X, table.X[firsts], rtol=0, atol=0, equal_nan=True)
            return [column for column in columns if not is_same[:, column].all()]

        quantities = varying(read) or varying(set(range(scope.width)) - table.text.keys())
        is_a_curve = self.model.is_formula and len(quantities) == 1
        return _Layout(quantities[0] if is_a_curve else None, curves, codes, categories)

    def _points(
        self, tree: Tree, uncertainty: Any, submitted: Tree | None, layout: _Layout
    ) -> Columns:
        table = self.table
        points = self._curve(tree, uncertainty, table, layout.input)
        if submitted is not None:
            points["before"] = self._curve(submitted, None, table, None)["after"]
        points |= {"target": np.asarray(table.y), "wild": self.is_wild.astype(np.float64)}
        points["category"] = layout.codes.astype(np.float64)
        return points if table.sigma is None else points | {"sigma": table.sigma}

    def _curve(self, tree: Tree, uncertainty: Any, table: Table, column: int | None) -> Columns:
        """Returns the predictions `after`, with any band, and with that column as `input`."""
        model = self.model
        found = {"after": model.as_targets(model.outputs(tree, table))}
        if uncertainty:
            _, found["lower"], found["upper"] = band_of(
                model.scope, tree, table, uncertainty, BAND_LEVEL
            )
        found = {name: (self.restore or np.asarray)(own) for name, own in found.items()}
        if column is not None:
            unit = self._axis(tree, column)[1]
            found["input"] = table.X[:, column] * unit.scale + unit.offset
        return found

    def _scales_are_logarithmic(self, points: Columns) -> tuple[bool, bool]:
        """Returns whether the input's scale is, and the target's."""
        is_tame = points.get("wild", np.zeros(len(points["target"]))) == 0
        is_tall = spans_decades(points["target"][is_tame])
        decades = _DECADES_BESIDE_LOGARITHMS if is_tall else _DECADES
        return spans_decades(points.get("input", np.empty(0)), decades), is_tall

    def _drawn(
        self, points: Columns, curves: list[Columns], title: str, categories: list[str]
    ) -> list[Plot]:
        points = (
            dict.fromkeys(("sigma", "wild", "category"), np.zeros(len(points["after"]))) | points
        )
        is_wide, is_tall = self._scales_are_logarithmic(points)
        if curves:
            across = Scale.around(points["input"], title, is_wide)
            first = _curves_over_rows(points, curves, across, self._target, is_tall)
        else:
            first = _against_the_target(points, self._target, is_tall)
            across, order = first.up, points["after"].argsort()
            points["input"] = points["after"]
            curves = [{name: own[order] for name, own in points.items()}]
        is_relative = is_tall or self.model.setup.loss == "relative"
        plots = [first, _residuals(points, curves, across, self._target, is_relative)]
        return [
            replace(each, categories=categories, omissions=[*self.omissions, *_off_the_chart(each)])
            for each in plots
        ]


def _rows(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"


def _categories(
    table: Table, columns: list[int], name_of: Callable[[int], str]
) -> tuple[Ints, list[str]]:
    """Numbers each row's category in the order of first rows, and names the categories."""
    cells = np.nan_to_num(table.X[:, columns], nan=np.inf)
    _, firsts, codes = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    if not 1 < len(firsts) <= MOST_CATEGORIES:
        return np.zeros(len(table), dtype=np.int64), []

    def named(row: int, column: int) -> str:
        text = "missing" if np.isnan(table.X[row, column]) else cell_text(table, row, column)
        return f"{name_of(column)} = {text}"

    names = [", ".join(named(row, at) for at in columns) for row in np.sort(firsts).tolist()]
    return firsts.argsort().argsort()[codes.ravel()], names


def _grid(values: Floats, is_log: bool) -> Floats:
    """Returns inputs across the range of the values. They are among them, so that peaks show."""
    if not len(values := values[np.isfinite(values)]):
        return values
    spaced = np.geomspace if is_log and values.min() > 0 else np.linspace
    return np.union1d(spaced(values.min(), values.max(), _CURVE_POINTS), values)


def _outline(x: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    is_known = np.isfinite([x, lower, upper]).all(axis=0)
    x, lower, upper = x[is_known], lower[is_known], upper[is_known]
    return np.append(x, x[::-1]), np.append(lower, upper[::-1])


def _bars(x: Floats, y: Floats, sigma: Floats) -> tuple[Floats, Floats]:
    ends = np.column_stack([y - sigma, y + sigma, y + np.nan])[sigma > 0]
    return x[sigma > 0].repeat(3), ends.ravel()


def _by_category(parts: list[Columns]) -> Iterator[tuple[int | None, Columns]]:
    return ((at if len(parts) > 1 else None, each) for at, each in enumerate(parts))


def _lines(curves: list[Columns]) -> Iterator[Marks]:
    for category, curve in _by_category(curves):
        if "lower" in curve:
            yield Marks("band", *_outline(curve["input"], curve["lower"], curve["upper"]), category)
        yield Marks("curve", curve["input"], curve["after"], category)


def _dots(x: Floats, y: Floats, points: Columns) -> Iterator[Marks]:
    masks = (points["category"] == each for each in np.unique(points["category"]))
    for category, own in _by_category([{"x": x[each], "y": y[each]} for each in masks]):
        yield Marks("rows", own["x"], own["y"], category)
    yield Marks("wild", x[points["wild"] > 0], y[points["wild"] > 0])


def _with_those_near(values: Floats, marks: list[Marks]) -> Floats:
    """Adds the marks' heights that are near the values, as a pole must not flatten the rest."""
    known, heights = values[np.isfinite(values)], np.concatenate([each.y for each in marks])
    if not len(known):
        return heights
    is_near = np.abs(heights - np.median(known)) <= _NEAR * (np.ptp(known) or np.inf)
    return np.append(known, heights[is_near])


def _scale_for(target: Floats, marks: list[Marks], title: str, is_log: bool) -> Scale:
    heights = _with_those_near(target, marks)
    return Scale.around(
        heights[heights >= np.nanmin(target) / 10] if is_log else heights, title, is_log
    )


def _curves_over_rows(
    points: Columns, curves: list[Columns], across: Scale, title: str, is_log: bool
) -> Plot:
    x, target = points["input"], points["target"]
    marks = [*_lines(curves), Marks("bars", *_bars(x, target, points["sigma"]))]
    marks += _dots(x, target, points)
    up = _scale_for(target, marks, title, is_log)
    marks += [Marks("submitted", x, points["before"])] if "before" in points else []
    return Plot("predictions", across, up, marks)


def _against_the_target(points: Columns, title: str, is_log: bool) -> Plot:
    """Plots the predictions so that a perfect model is the diagonal."""
    target, after, sigma = points["target"], points["after"], points["sigma"]
    across = Scale.around(np.append(target - sigma, target + sigma), title, is_log)
    marks = [Marks("bars", *_bars(after, target, sigma)[::-1]), *_dots(target, after, points)]
    up = _scale_for(target, marks, f"predicted {title}", is_log)
    diagonal = np.array([across.low, across.high])
    marks.insert(0, Marks("guide", diagonal, diagonal))
    if "lower" in points:
        ordered = (points[name][after.argsort()] for name in ("after", "lower", "upper"))
        marks.insert(0, Marks("band", *_outline(*ordered)[::-1]))
    marks += [Marks("submitted", target, points["before"])] if "before" in points else []
    return Plot("predictions", across, up, marks)


def _residuals(
    points: Columns, curves: list[Columns], across: Scale, target: str, is_relative: bool
) -> Plot:
    def gap(values: Floats, predicted: Floats) -> Floats:
        return np.log(np.maximum(values / predicted, 1e-30)) if is_relative else values - predicted

    x, residuals = points["input"], gap(points["target"], points["after"])
    residuals[is_relative & (points["target"] * points["after"] <= 0)] = np.nan
    sigma = points["sigma"] / (np.abs(points["target"]) if is_relative else 1)
    marks, [curve, *others] = [], curves
    if "lower" in curve and not others:  # several would lie on one another
        bounds = (gap(curve[name], curve["after"]) for name in ("lower", "upper"))
        marks.append(Marks("band", *_outline(curve["input"], *bounds)))
    marks.append(Marks("guide", np.array([across.low, across.high]), np.zeros(2)))
    reach = (np.abs(residuals) + sigma)[points["wild"] == 0]
    heights = np.abs(_with_those_near(np.append(reach, 0), marks))
    marks += [Marks("bars", *_bars(x, residuals, sigma)), *_dots(x, residuals, points)]
    title = f"ln({target} / prediction)" if is_relative else f"{target} \N{MINUS SIGN} prediction"
    return Plot("residuals", across, Scale.around(np.append(heights, -heights), title), marks)


def _off_the_chart(plot: Plot) -> list[str]:
    rows = (each for each in plot.marks if each.kind == "rows")
    count = sum(int((~(plot.across.holds(e.x) & plot.up.holds(e.y))).sum()) for e in rows)
    return [f"Off the chart of {plot.name}, or not finite: {_rows(count)}."] if count else []
