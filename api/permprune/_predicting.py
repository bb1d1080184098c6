"""A result's tree on new rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from permprune._arguments import checked
from permprune._backends import host_backend
from permprune._data import Data
from permprune._errors import RequestError
from permprune._lineage import Lineage
from permprune._rows import Rows, as_array
from permprune_core import calls
from permprune_core.text.dialect import Scope
from permprune_core.text.forms.code.interface import columns_read
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.tree import Tree
from permprune_core.trees.work import finish


def predict(lineage: Lineage, tree: Tree, X: Any) -> NDArray[Any]:
    scope, (prepare, restore) = lineage.scope, lineage.wrapping
    fields = Rows(prepare(X) if prepare else _in_order(X, scope, tree), None).fields()
    table = checked(Data, {"X": fields["X"]}).table()
    if (width := table.X.shape[1]) != scope.width:
        raise RequestError(f"X: the model takes {scope.width} columns, not {width}")
    if lineage.is_formula:
        tree = lineage.printing.completed(tree)
    try:
        predictions = finish(calls.predictions(host_backend(scope), scope, tree, table))
    except TreeError as error:
        raise RequestError(f"X: {error.message}") from None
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
