"""Finds a bounded feature, such as a narrow peak, that a formula lost between rows and probes."""

import math

import numpy as np

from permprune_core.backend.steps import ALLOWANCE_CAP, DRIFT_FACTOR, LANES, Backend
from permprune_core.pruning.formulas.divisors import among, divisors, tangents_angles, with_bodies
from permprune_core.pruning.formulas.probes import PROBE_ROWS, dense_rows, make_probes
from permprune_core.trees.arrays import Bools, Floats, Ints, even_tiles
from permprune_core.trees.losses import SQUARED_LOSSES, drift_loss, loss_between
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_POLYNOMIALS_AND_WAVES = "constant variable add sub mul neg square cube muladd sin cos"
_IS_BROAD = among(_POLYNOMIALS_AND_WAVES)
_IS_ANALYTIC = among(f"{_POLYNOMIALS_AND_WAVES} div inv aq tan log sqrt")
# For a tree of several columns and of one. A bump of an analytic tree has long tails that show.
_DENSE_ROWS, _DENSE_ROWS_IF_ANALYTIC = (2048, 1024), (1024, 256)
_REAL_ROWS = 256  # on which the usual loss and drift are measured
_MOST_SUSPECTS = 256
_NEAR_A_POLE = 0.05  # the share of all rows on which a divisor is closest to 0
_ROUNDING = 1e-6  # of the outputs' size


def are_analytic(batch: Batch) -> Bools:
    """Returns whether each tree lacks any switch, or any exponential that could underflow."""
    return np.logical_and.reduceat(_IS_ANALYTIC[batch.nodes["op"]], batch.offsets[:-1])


def lost_bumps(
    backend: Backend, table: Table, before: Batch, after: Batch, options: Options
) -> dict[int, Floats]:
    """Returns rows that show each loss, by position in `after`, whose ids are places in `before`.

    Such a row lies within the columns' ranges and near no pole. Had it been one of the probes, it
    alone would have made the guard stop the change.
    """
    is_broad = np.logical_and.reduceat(_IS_BROAD[before.nodes["op"]], before.offsets[:-1])
    found: dict[int, Floats] = {}
    if is_broad[after.ids].all():
        return found
    counts = np.where(are_analytic(before)[:, None], _DENSE_ROWS_IF_ANALYTIC, _DENSE_ROWS)
    counts = (np.where(_read_one_column(before), counts[:, 1], counts[:, 0]) * ~is_broad)[after.ids]
    both = Batch.joined([before, after])
    for count in sorted(set(counts.tolist()) - {0}):
        positions = np.flatnonzero(counts == count)
        pairs = both.take(np.column_stack([after.ids[positions], len(before) + positions]).ravel())
        witnesses = _witnesses(backend, table, pairs, count, options)
        found |= {int(positions[at]): rows for at, rows in witnesses.items()}
    return found


def _read_one_column(batch: Batch) -> Bools:
    columns = np.where(batch.nodes["op"] == VARIABLE, batch.nodes["column"], np.nan)
    firsts = batch.offsets[:-1]
    return np.asarray(np.fmin.reduceat(columns, firsts) == np.fmax.reduceat(columns, firsts))


def _witnesses(
    backend: Backend, table: Table, pairs: Batch, count: int, options: Options
) -> dict[int, Floats]:
    """Compares each tree with the changed one that follows it, on so many dense rows."""
    pairs, columns = pairs.narrowed()
    real = table.select(np.arange(len(table)) % math.ceil(len(table) / _REAL_ROWS) == 0)
    dense = dense_rows(table, columns, count, options.seed)
    rows, found = backend.load_points(np.vstack([real.X[:, columns], dense])), {}
    for tile in even_tiles(len(pairs) // 2, backend.vectors_per_tile(8 * rows.count)):
        both = pairs.tile(slice(2 * tile.start, 2 * tile.stop))
        values = backend.predict(rows, both)
        for at, suspects in _straying(values[::2], values[1::2], real, options).items():
            around = make_probes(table.narrowed(columns), options.seed).X
            tree = both.tile(slice(2 * at, 2 * at + 1))
            is_near = _are_near_a_pole(backend, tree, dense[suspects], around)
            if not is_near.all():
                found[tile.start + at] = witnesses = np.tile(table.X[0], (LANES, 1))
                witnesses[:, columns] = dense[np.resize(suspects[~is_near], LANES)]
    return found


@np.errstate(all="ignore")
def _straying(old: Floats, new: Floats, real: Table, options: Options) -> dict[int, Ints]:
    """Returns the dense rows on which each tree strays too far, the furthest first.

    The outputs are on the `real` rows, and then on the dense ones.
    """
    assert real.y is not None
    loss = drift_loss(options.loss)
    losses, weights = loss_between(old[:, : len(real)], real.y, loss), real.unit_weights()
    if loss in SQUARED_LOSSES:
        losses = np.minimum(losses, ALLOWANCE_CAP * np.sort(losses)[:, len(real) // 2, None])
    changes = loss_between(new, old, loss)
    drifts, gaps = changes[:, : len(real)], changes[:, len(real) :]
    usual = (weights * (DRIFT_FACTOR * drifts + options.margin * losses)).sum(axis=1) / len(real)
    size = np.abs(old[:, : len(real)]).max(axis=1)
    limits = PROBE_ROWS * usual + loss_between(size * (1 + _ROUNDING), size, loss)
    found = {}
    for at in np.flatnonzero(np.fmax.reduce(gaps, axis=1) > limits).tolist():
        rows = np.flatnonzero((gaps[at] > limits[at]) & np.isfinite(old[at, len(real) :]))
        found[at] = rows[np.argsort(-gaps[at, rows], kind="stable")][:_MOST_SUSPECTS]
    return found


def _are_near_a_pole(backend: Backend, tree: Batch, suspects: Floats, probes: Floats) -> Bools:
    """Returns whether, on each suspect row, some divisor that changes sign is nearly 0.

    The probes reach past the rows, so the flank of a pole just outside them counts too.
    """
    tree = with_bodies(tree)
    angles = tangents_angles(tree)
    if not len(nodes := np.append(angles, divisors(tree))):
        return np.zeros(len(suspects), dtype=np.bool_)
    rows = backend.load_points(np.vstack([suspects, probes]))
    values = np.array(backend.node_values(rows, tree, nodes))
    with np.errstate(all="ignore"):
        values[: len(angles)] = np.cos(values[: len(angles)])
    sizes = np.abs(values[(values <= 0).any(axis=1) & (values >= 0).any(axis=1)])
    small = np.sort(sizes[:, len(suspects) :])[:, int(_NEAR_A_POLE * PROBE_ROWS), None]
    return np.asarray((sizes[:, : len(suspects)] <= small).any(axis=0))
