"""The simplest rivals of an evolved formula."""

import numpy as np

from permprune_core.trees.arrays import finite_lists
from permprune_core.trees.options import Loss
from permprune_jobs._rows import Dataset


@np.errstate(all="ignore")
def baselines(training: Dataset, test: Dataset, loss: Loss = "squared") -> dict[str, float | None]:
    """The test errors of the training rows' mean, and of their least-squares line.

    Under the relative loss, both are for the targets' logarithms.
    """
    (X, y, weight), (test_X, test_y, test_weight) = (
        (np.asarray(rows.X, float), np.asarray(rows.y, float), rows.table(loss).unit_weights())
        for rows in (training, test)
    )
    if loss == "relative":
        y, test_y = np.log(np.abs(y)), np.log(np.abs(test_y))
    centre, spread, mean = weight @ X / len(X), X.std(axis=0), weight @ y / len(y)
    scale = np.where((spread > 0) & np.isfinite(spread), spread, np.inf)
    scaled = np.nan_to_num(np.column_stack([(X - centre) / scale, y - mean]))
    scaled *= np.sqrt(weight)[:, None]
    line = mean + (test_X - centre) / scale @ np.linalg.lstsq(scaled[:, :-1], scaled[:, -1])[0]
    rivals = {"line": line, "constant": mean, "variance": test_weight @ test_y / len(test_y)}
    errors = [np.square(own - test_y) @ test_weight / len(test_y) for own in rivals.values()]
    return dict(zip(rivals, finite_lists(np.array(errors)), strict=True))
