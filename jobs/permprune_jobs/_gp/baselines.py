"""The simplest rivals of an evolved formula."""

import numpy as np

from permprune_core.trees.arrays import finite_lists
from permprune_jobs._rows import Pair


@np.errstate(all="ignore")
def baselines(training: Pair, test: Pair) -> dict[str, float | None]:
    """The test errors of the training rows' mean, and of their least-squares line."""
    (X, y), (test_X, test_y) = (
        (np.asarray(X, float), np.asarray(y, float)) for X, y in (training, test)
    )
    centre, spread = X.mean(axis=0), X.std(axis=0)
    scale = np.where((spread > 0) & np.isfinite(spread), spread, np.inf)
    slopes = np.linalg.lstsq(np.nan_to_num((X - centre) / scale), np.nan_to_num(y - y.mean()))[0]
    line = y.mean() + (test_X - centre) / scale @ slopes
    rivals = {"line": line, "constant": y.mean(), "variance": test_y.mean()}
    errors = np.array([np.square(own - test_y).mean() for own in rivals.values()])
    return dict(zip(rivals, finite_lists(errors), strict=True))
