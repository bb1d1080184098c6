"""A result's tree on new rows."""

from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from permprune._backends import host_backend
from permprune._data import Data
from permprune._errors import PermpruneError, RequestError, checked
from permprune._lineage import Lineage
from permprune._requests import Rows, as_array, as_one_column, as_vector
from permprune_core import calls
from permprune_core.calls.bands import Band, Uncertainty, band
from permprune_core.calls.suitability import Suitability
from permprune_core.text.dialect import Scope
from permprune_core.text.forms.program import columns_read
from permprune_core.trees.arrays import Floats
from permprune_core.trees.errors import quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree


def predict(lineage: Lineage, tree: Tree, X: Any) -> NDArray[Any]:
    scope, table = lineage.scope, _table(lineage, tree, X)
    if lineage.is_formula:
        tree = lineage.printing.completed(tree)
    return _restored(lineage, calls.predictions(host_backend(scope), scope, tree, table))


def predict_band(
    lineage: Lineage, tree: Tree, X: Any, known: Any, interval: Any, sigma: Any
) -> Band:
    """`known` is the result's `uncertainty`."""
    found = band_of(lineage.scope, tree, _table(lineage, tree, X), known, interval, sigma)
    prediction, *bounds = (_restored(lineage, each) for each in found)
    return Band(prediction, *np.sort(bounds, axis=0))


def band_of(
    scope: Scope, tree: Tree, table: Table, known: Any, interval: Any, sigma: Any = None
) -> Band:
    if not (isinstance(interval, Real) and 0 < float(interval) < 1):
        raise RequestError("interval: expected a share between 0 and 1, such as 0.95")
    constants = np.sum(tree.nodes["op"] == CONSTANT)
    if known is None or len(known.factor) != constants or len(set(map(len, known.factor))) > 1:
        raise PermpruneError(
            "This result has no band: its rows were too few to measure the noise, or it was saved "
            "by an earlier release."
        )
    own, backend = Uncertainty(**dict(known)), host_backend(scope)
    if sigma is not None:
        own = own._replace(noise=_noise(sigma, len(table)))
        if own.scale == "log":
            with np.errstate(all="ignore"):
                own = own._replace(noise=own.noise / calls.predictions(backend, scope, tree, table))
    return band(backend, Batch.of_one(tree, scope.own_functions), table.X, own, float(interval))


def _noise(sigma: Any, rows: int) -> Floats:
    with suppress(TypeError, ValueError):
        noise = np.broadcast_to(np.asarray(as_vector(sigma), dtype=np.float64), rows)
        if (noise >= 0).all():
            return noise
    raise RequestError("sigma: expected a standard error from 0 up, or one for each row")


def _table(lineage: Lineage, tree: Tree, X: Any) -> Table:
    scope, prepare = lineage.scope, lineage.wrapping.before
    X = as_one_column(X) if lineage.setup.fits and scope.width == 1 else X
    fields = Rows(prepare(X) if prepare else _in_order(X, scope, tree), None).fields()
    table = checked(Data, {"X": fields["X"]}).table()
    if (width := table.X.shape[1]) != scope.width:
        raise RequestError(f"X: the model takes {scope.width} columns, not {width}")
    for error in (
        Suitability(table, "data", None).errors(Forest.of({0: tree}, scope.labels)).values()
    ):
        raise RequestError(f"X: {error.message}")
    return table


def _restored(lineage: Lineage, predictions: NDArray[Any]) -> NDArray[Any]:
    restore = lineage.wrapping.after
    return np.ravel(restore(predictions[:, None])) if restore else predictions


def _in_order(X: Any, scope: Scope, tree: Tree) -> Any:
    """A frame is matched by name, unless it has none of the names. It needs only those in use.

    If the model's columns are only numbered, it must have them all, as its own x1 need not be ours.
    """
    names = [name.strip() if isinstance(name, str) else name for name in getattr(X, "columns", ())]
    wanted = list(map(scope.shown_name, range(scope.width)))
    if not (any if scope.names else all)(name in names for name in wanted):
        return X
    for column in sorted(columns_read(tree, scope)):
        if wanted[column] not in names:
            raise RequestError(f"X: the rows lack the column {quoted(wanted[column])}")
    return np.asarray(as_array(X))[
        :, [names.index(name) if name in names else 0 for name in wanted]
    ]
