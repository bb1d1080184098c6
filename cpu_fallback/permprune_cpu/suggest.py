"""What could stand in for a subtree: its mean, or its closest descendant."""

import numpy as np

from permprune_core.arrays import Bools, Floats, Ints, even_tiles, joined_ranges, run_offsets, runs
from permprune_core.backend import Cache
from permprune_core.pruning.edits import NO_SOURCE
from permprune_cpu.reductions import averages, sums

_BLOCK_CELLS = 2**15  # temporaries of this size stay in the processor's cache
_ROWS_FOR_SHORTLIST = 100


def means(cache: Cache) -> Floats:
    result = np.empty(len(cache.values))
    for block in even_tiles(len(result), _BLOCK_CELLS // cache.rows.count):
        values = cache.values[block]
        steady = (values == values[:, :1]).all(axis=1)
        result[block] = np.where(steady, values[:, 0], averages(cache.rows, values))
    return result


def closest(cache: Cache, nodes: Ints) -> Ints:
    batch = cache.batch
    descendants = batch.size[nodes] - 1
    asker = np.repeat(np.arange(len(nodes)), descendants)
    node, source = nodes[asker], joined_ranges(batch.start[nodes], descendants)
    types = batch.nodes["type"]
    eligible = (batch.links.parent[source] != node) & (types[source] == types[node])
    asker, node, source = asker[eligible], node[eligible], source[eligible]

    if cache.rows.count >= _ROWS_FOR_SHORTLIST and len(node):
        likely = _shortlist(cache, asker, node, source)
        asker, node, source = asker[likely], node[likely], source[likely]

    distance = np.empty(len(node))
    for block in even_tiles(len(node), _BLOCK_CELLS // cache.rows.count):
        distance[block] = _distances(cache.values, node[block], source[block])

    result = np.full(len(nodes), NO_SOURCE)
    if len(node):
        offsets = run_offsets(asker)
        least = np.fmin.reduceat(distance, offsets[:-1])
        nearest = distance == np.repeat(least, np.diff(offsets))
        total = len(batch.nodes)
        rank = np.where(nearest, batch.size[source] * total + source, np.iinfo(np.int64).max)
        best = np.minimum.reduceat(rank, offsets[:-1]) % total
        result[asker[offsets[:-1]]] = np.where(np.isfinite(least), best, NO_SOURCE)
    return result


def _shortlist(cache: Cache, asker: Ints, node: Ints, source: Ints) -> Bools:
    """The pairs that may be the closest, by inner products and a bound on their rounding."""
    batch, values = cache.batch, cache.values
    squares, products = np.einsum("ij,ij->i", values, values), np.empty(len(node))
    for pairs in runs(batch.tree[node]):
        top, first = node[pairs.start], source[pairs].min()
        stop = node[pairs.stop - 1] + 1
        inner = values[top:stop] @ values[first:stop].T
        products[pairs] = inner[node[pairs] - top, source[pairs] - first]
    both = squares[node] + squares[source]
    estimate = both - 2 * products
    error = 8 * (cache.rows.count + 2) * (np.finfo(float).eps * both + np.finfo(float).tiny)
    offsets = run_offsets(asker)
    bound = np.repeat(np.fmin.reduceat(estimate + error, offsets[:-1]), np.diff(offsets))
    return ~(estimate - error > bound)  # NaN rules nothing out


def _distances(values: Floats, node: Ints, source: Ints) -> Floats:
    gaps = values.take(node, axis=0)
    gaps -= values.take(source, axis=0)
    gaps *= gaps
    distances = sums(gaps)
    if len(doubtful := np.flatnonzero(np.isnan(distances))):
        # Rows on which both are NaN, or the same infinity, agree.
        a, b = values[node[doubtful]], values[source[doubtful]]
        agree = (a == b) | (np.isnan(a) & np.isnan(b))
        distances[doubtful] = sums(np.where(agree, 0.0, gaps[doubtful]))
    return distances
