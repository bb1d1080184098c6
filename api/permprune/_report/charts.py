"""The chart of a front: its formulas' losses against their sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from permprune._report.axes import Axis, LogAxis, Place, places_of
from permprune._results import FrontPoint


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
