"""The two charts: predictions against the data, and a front's loss against its size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from permprune._report.axes import Axis, LogAxis
from permprune._report.numbers import counted
from permprune._results import FrontPoint
from permprune_core.trees.arrays import Floats

Place = tuple[float, float]


@dataclass(frozen=True)
class Scatter:
    across: Axis
    up: Axis
    series: dict[str, list[Place]]  # data, before and after
    diagonal: list[Place]
    note: str


@dataclass(frozen=True)
class FrontChart:
    across: Axis
    up: Axis
    places: dict[int, Place]  # by index in the front
    submitted: float | None  # the height of the submitted tree's loss


def _places(across: Axis, x: Floats, up: Axis, y: Floats) -> list[Place]:
    return list(zip(across.places(x).tolist(), up.places(y).tolist(), strict=True))


@np.errstate(all="ignore")
def scatter(points: dict[str, list[float]], most: int, input_name: str, rows: int) -> Scatter:
    """Against the input if there is only one, and otherwise against the target."""
    count = len(points["target"])
    taken = np.linspace(0, count - 1, min(most, count)).round().astype(int)
    columns = {name: np.array(own, dtype=np.float64)[taken] for name, own in points.items()}
    target, has_input = columns["target"], "input" in columns
    x = columns.get("input", target)
    # The data set the scale, so that one wild prediction cannot flatten the rest.
    predictions = np.concatenate([columns["before"], columns["after"]])
    near = predictions[np.abs(predictions - np.median(target)) <= 3 * (np.ptp(target) or np.inf)]
    across = Axis(x, input_name if has_input else "target", is_across=True)
    up = Axis(
        np.concatenate([target, near]), "target and prediction" if has_input else "prediction"
    )

    series, hidden = {}, np.zeros(len(x), dtype=np.bool_)
    for name in ("target", "before", "after")[not has_input :]:
        shown = (np.abs(across.places(x) - 50) <= 50) & (
            np.abs(up.places(columns[name]) - 50) <= 50
        )
        series[name] = _places(across, x[shown], up, columns[name][shown])
        hidden |= ~shown
    ends = np.array([target.min(), target.max()])
    notes = [
        "A perfect prediction lies on the dashed line." * (not has_input),
        f"This shows {len(x):,} of {rows:,} rows, evenly spaced." * (len(x) < rows),
        f"Off the chart or not finite: {counted(int(hidden.sum()), 'row')}." * bool(hidden.any()),
    ]
    diagonal = [] if has_input else _places(across, ends, up, ends)
    return Scatter(across, up, series, diagonal, " ".join(filter(None, notes)))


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
        across, up, dict(zip(shown, _places(across, nodes, up, losses), strict=True)), submitted
    )
