"""Real data sets: scikit-learn's own, and the examples that come with Debian's `weka`."""

from pathlib import Path
from typing import Any, NamedTuple

import arff
import numpy as np
from sklearn import datasets

WEKA = Path("/usr/share/doc/weka/examples")


class RealTable(NamedTuple):
    name: str
    X: Any
    y: Any
    has_classes: bool


def from_sklearn(name: str) -> RealTable:
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return RealTable(name.replace("_", " "), X, y, name != "diabetes")


def from_weka(stem: str, name: str | None = None, target: int = -1) -> RealTable:
    """Reads an ARFF file. Each category becomes a column, and a missing cell is NaN."""
    document = arff.loads((WEKA / f"{stem}.arff").read_text(), encode_nominal=True)
    cells, kinds = np.array(document["data"], float), [kind for _, kind in document["attributes"]]
    target %= len(kinds)
    columns = [
        cells[:, [at]] == np.arange(len(kind)) if isinstance(kind, list) else cells[:, [at]]
        for at, kind in enumerate(kinds)
        if at != target
    ]
    has_classes = isinstance(kinds[target], list)
    y = cells[:, target].astype(int if has_classes else float)
    return RealTable(name or stem, np.hstack(columns).astype(float), y, has_classes)
