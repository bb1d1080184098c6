"""Draws a model's plots as a Matplotlib figure, and writes that as a file."""

import io
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import replace
from threading import Lock
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from permprune._data import as_vector
from permprune._errors import PermpruneError, RequestError
from permprune._model import Model
from permprune._plots import LEGEND, Marks, Plot, Plotter
from permprune_core.trees.decision_tree import classes_of
from permprune_core.trees.table import Table

_MOST_ROWS, _MOST_AS_VECTORS, _MOST_IN_A_LEGEND = 20_000, 3000, 12
_LAYOUT: dict[str, Any] = {"figsize": (6, 5.4), "layout": "constrained"}
_STYLES: dict[str, dict[str, Any]] = {
    "guide": {"color": "0.4", "linestyle": "--", "linewidth": 0.8},
    "bars": {"color": "0.6", "linewidth": 0.8},
    "curve": {"zorder": 3},
    "rows": {"marker": "o", "linestyle": "", "markersize": 4},
    "wild": {"marker": "o", "linestyle": "", "markersize": 10, "fillstyle": "none", "color": "C3"},
    "submitted": {"marker": "x", "linestyle": "", "markersize": 4, "color": "0.3"},
}
# Text stays text that an editor can change, in fonts that journals accept.
_FILE_SETTINGS: Any = {"svg.fonttype": "none", "pdf.fonttype": 42, "savefig.dpi": 300}
_writing = Lock()  # those settings are the whole process's


def plot(model: Model, X: Any, y: Any, sigma: Any, submitted: bool) -> Figure:
    """Returns a figure of pyplot's, which `show()` and a notebook display."""
    from matplotlib import pyplot

    plotter = Plotter.of_own_rows(model)
    if (X is None) != (y is None):
        raise RequestError("y: give both X and y, or neither")
    if X is not None:
        plotter = _with_rows(plotter, model.parse_rows(X, y, sigma))
        name = getattr(y, "name", None)
        plotter = replace(plotter, target=name) if isinstance(name, str) else plotter
    return _drawn(_plots(plotter, submitted, X is None), pyplot.figure)


def figure_file(model: Model, kind: str, submitted: bool = False) -> bytes:
    """Returns the figure of a model on its own rows, as `pdf`, `svg` or `png`."""
    plots, content = _plots(Plotter.of_own_rows(model), submitted, True), io.BytesIO()
    with _writing, matplotlib.rc_context(_FILE_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore" if kind == "svg" else "once", "Glyph")
        _drawn(plots, Figure).savefig(content, format=kind)
    return content.getvalue()


def _with_rows(own: Plotter, table: Table) -> Plotter:
    """Returns the plotter for the given rows. Those that the model knows stay wild if they were."""
    is_whole = table.are_complete(own.model.columns_used)
    table, known = table.select(is_whole), own.table
    is_wild = np.zeros(len(table), dtype=np.bool_)
    for row in np.flatnonzero(own.is_wild):
        is_alike = np.isclose(table.X, known.X[row], rtol=0, atol=0, equal_nan=True).all(axis=1)
        is_wild |= is_alike & (table.y == np.asarray(known.y)[row])
    if table.sigma is None and np.array_equal(as_vector(table.y), as_vector(known.y)):
        table = replace(table, sigma=known.sigma)
    return Plotter.of(own.model, table, is_wild, int((~is_whole).sum()))


def _plots(plotter: Plotter, submitted: bool, has_own_rows: bool) -> list[Plot]:
    model = plotter.model
    if classes_of(model.trees.after):
        raise PermpruneError("A tree with classes has no curve. Its report counts each class.")
    if plotter.table.y is None or not len(plotter.table):
        raise PermpruneError("There are no rows with targets to plot. Give X and y.")
    if model.wrapping.after:
        restore = model.untransformed
        targets = restore(plotter.table.y) if has_own_rows else plotter.table.y
        plotter = replace(plotter, table=replace(plotter.table, y=targets), restore=restore)
    before = model.trees.before if submitted and not model.setup.has_no_model else None
    return plotter.thinned(_MOST_ROWS).plots(model.trees.after, model.uncertainty, before)


def _drawn(plots: list[Plot], new_figure: Callable[..., Figure]) -> Figure:
    figure, is_shared = new_figure(**_LAYOUT), plots[0].across == plots[1].across
    panels = figure.subplots(2, sharex=is_shared, height_ratios=(5, 2))
    for axes, own in zip(panels, plots, strict=True):
        _draw(axes, own)
    if is_shared:
        panels[0].set_xlabel("")
    panels[1].set_ylabel(textwrap.fill(panels[1].get_ylabel(), 18, break_long_words=False))
    _add_legend(panels[0])
    if omissions := " ".join(dict.fromkeys(text for each in plots for text in each.omissions)):
        figure.supxlabel(textwrap.fill(omissions, 90), fontsize="x-small")
    figure.align_ylabels()
    return figure


def _draw(axes: Any, plot: Plot) -> None:
    for name, scale in (("x", plot.across), ("y", plot.up)):
        kind = "log" if scale.is_log else "linear"
        axes.set(**{f"{name}scale": kind})
        axes.set(**{f"{name}lim": (scale.low, scale.high), f"{name}label": _as_text(scale.title)})
    for marks in (each for each in plot.marks if len(each.x)):
        style = {
            "color": _colour(plot, marks),
            "gid": f"{plot.name}-{marks.kind}-{marks.category or 0}",
        }
        style |= {"label": _label(plot, marks), "rasterized": len(marks.x) > _MOST_AS_VECTORS}
        if marks.kind == "band":
            axes.fill(marks.x, marks.y, **style, alpha=0.18, linewidth=0)
        else:
            axes.plot(marks.x, marks.y, **style | _STYLES[marks.kind])


def _colour(plot: Plot, marks: Marks) -> Any:
    if marks.category is None:
        return "0.25" if marks.kind == "rows" or plot.categories else "C0"
    count, cycle = len(plot.categories), len(matplotlib.rcParams["axes.prop_cycle"])
    shade = matplotlib.colormaps["turbo"](marks.category / count)
    return f"C{marks.category}" if count <= cycle else shade


def _label(plot: Plot, marks: Marks) -> str | None:
    """Returns the marks' entry in the legend, which has each kind and each category once."""
    is_listed = marks.kind == "rows" and len(plot.categories) <= _MOST_IN_A_LEGEND
    if is_listed and marks.category is not None:
        name = _as_text(plot.categories[marks.category])
        return f" {name}" if name.startswith("_") else name  # Matplotlib would hide that
    return None if marks.category else LEGEND.get(marks.kind)


def _add_legend(axes: Any) -> None:
    entries = len(axes.get_legend_handles_labels()[0])
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if entries > 7 else {"loc": "best"}
    axes.legend(frameon=False, fontsize="small", **beside)


def _as_text(name: str) -> str:
    """Keeps a user's name from being read as mathematics, or from spoiling an SVG file."""
    return "".join(each if each.isprintable() else " " for each in name).replace("$", r"\$")
