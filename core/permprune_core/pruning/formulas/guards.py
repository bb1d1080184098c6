"""Finds the protected operators whose protection never comes into play."""

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.pruning.formulas.probes import make_probes
from permprune_core.trees.arrays import Bools, Floats, even_tiles
from permprune_core.trees.operators import CODES, PLAIN_FORMS, TABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_PROTECTED = [CODES[name] for name in PLAIN_FORMS]


def without_idle_guards(backend: Backend, table: Table, batch: Batch) -> Batch:
    """Puts in the plain operator wherever that gives the same on the rows and the probes."""
    if not np.isin(batch.nodes["op"], _PROTECTED).any():
        return batch
    rows = backend.load_points(np.vstack([table.X, make_probes(table, 0).X]))
    budget, ops = backend.vectors_per_tile(3 * rows.count), []
    for tile in batch.tiles(budget):
        evaluation = backend.formulas.evaluate(rows, tile, None)
        ops.append(op := tile.nodes["op"].copy())
        for code in set(op.tolist()) & set(_PROTECTED):
            everywhere = np.flatnonzero(tile.nodes["op"] == code)
            plain = PLAIN_FORMS[TABLE[code].name]
            for nodes in (everywhere[part] for part in even_tiles(len(everywhere), budget)):
                wanted = [nodes, *tile.operands(nodes)]
                values = backend.formulas.node_values(evaluation, np.concatenate(wanted))
                own, *operands = np.split(values, len(wanted))
                for name in ("log_abs", plain) if plain == "log" else (plain,):
                    op[nodes[_agrees(name, own, operands)]] = CODES[name]
    changed = batch.nodes.copy()
    changed["op"] = np.concatenate(ops)
    return batch.with_nodes(changed)


@np.errstate(all="ignore")
def _agrees(name: str, own: Floats, operands: list[Floats]) -> Bools:
    function = TABLE[CODES[name]].numpy
    assert function is not None
    return np.all(np.isclose(function(*operands), own, rtol=1e-12, atol=0, equal_nan=True), axis=1)
