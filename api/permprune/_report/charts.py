"""Predictions before and after, against the data."""

from dataclasses import dataclass

import numpy as np

from permprune_core.arrays import Floats

_LEFT, _TOP, _WIDTH, _HEIGHT = 56, 10, 390, 250
_TICKS = 5


@dataclass(frozen=True)
class Scatter:
    x_title: str
    y_title: str
    x_ticks: list[tuple[int, str]]
    y_ticks: list[tuple[int, str]]
    series: dict[str, list[tuple[int, int]]]  # data, before and after
    diagonal: str
    note: str


class _Axis:
    def __init__(self, values: Floats, start: int, length: int) -> None:
        # Quarters keep the differences finite near the ends of the float range.
        finite = values[np.isfinite(values)] / 4
        low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
        margin = 0.04 * (high - low) or 0.1 * abs(low) or 0.25
        self._low, self._span = low - margin, high - low + 2 * margin
        self._start, self._length = start, length

    def shares(self, values: Floats) -> Floats:
        return (values / 4 - self._low) / self._span

    def pixels(self, values: Floats) -> list[int]:
        return np.rint(self._start + self.shares(values) * self._length).astype(int).tolist()

    def ticks(self) -> list[tuple[int, str]]:
        rough = self._span / _TICKS * 4
        power = 10 ** np.floor(np.log10(rough))
        step = power * next(factor for factor in (1, 2, 5, 10) if factor * power >= rough)
        values = (np.ceil(self._low / step * 4) + np.arange(_TICKS + 1)) * step + 0.0
        values = values[self.shares(values) <= 1]
        return list(zip(self.pixels(values), (f"{value:.4g}" for value in values), strict=True))


@np.errstate(all="ignore")
def scatter(points: dict[str, Floats], input_name: str, total_rows: int) -> Scatter:
    """Against the input if there is only one, and otherwise against the target."""
    target, before, after = points["target"], points["before"], points["after"]
    lone_input, x = "input" in points, points.get("input", target)
    # The data set the scale, so that one wild prediction cannot flatten the rest.
    predictions, reach = np.concatenate([before, after]), np.ptp(target) or np.inf
    near = predictions[np.abs(predictions - np.median(target)) <= 3 * reach]
    across = _Axis(x, _LEFT, _WIDTH)
    up = _Axis(np.concatenate([target, near]), _TOP + _HEIGHT, -_HEIGHT)

    series, hidden = {}, np.zeros(len(target), dtype=np.bool_)
    for name, y in (
        ("data", target if lone_input else None),
        ("before", before),
        ("after", after),
    ):
        if y is not None:
            shown = np.isfinite(x) & (np.abs(up.shares(y) - 0.5) <= 0.5)
            series[name] = list(zip(across.pixels(x[shown]), up.pixels(y[shown]), strict=True))
            hidden |= ~shown
    ends = np.array([target.min(), target.max()])
    diagonal = (
        ""
        if lone_input
        else "M{} {}L{} {}".format(*np.ravel([across.pixels(ends), up.pixels(ends)], "F"))
    )
    note = (
        f"{len(target)} of {total_rows} rows, evenly spaced. " if len(target) < total_rows else ""
    )
    note += (
        f"{hidden.sum()} rows have a prediction off the chart or not finite."
        if hidden.any()
        else ""
    )
    titles = (input_name, "target and prediction") if lone_input else ("target", "prediction")
    return Scatter(*titles, across.ticks(), up.ticks(), series, diagonal, note)
