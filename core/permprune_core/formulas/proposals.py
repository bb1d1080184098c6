"""The simplifications to try on each tree."""

import numpy as np

from permprune_core.arrays import Floats, Ints, Words, costed_tiles, run_starts
from permprune_core.backend import Backend, Cache, Work, lines_per_tile
from permprune_core.operators import CONSTANT
from permprune_core.pruning.edits import NO_SOURCE, Edits
from permprune_core.stats.splitmix import mix
from permprune_core.tree import BOOLEAN, Batch

_HASH_BASE = 0x9E3779B97F4A7C15
_HASH_BASE_INVERSE = pow(_HASH_BASE, -1, 2**64)


def leaf_proposals(batch: Batch) -> Edits:
    """Turn each split of a decision tree into a leaf with its stored training value."""
    node = np.flatnonzero(batch.nodes["arity"])
    return Edits(node, np.full(len(node), NO_SOURCE), batch.nodes["value"][node])


def constant_proposals(backend: Backend, cache: Cache) -> Edits:
    """Replace each node that is not a constant by its mean output, or its majority if Boolean."""
    if cache.batch.decides:
        return leaf_proposals(cache.batch)
    nodes, means = cache.batch.nodes, backend.means(cache)
    node = np.flatnonzero(
        (nodes["op"] != CONSTANT) & (nodes["type"] <= BOOLEAN) & np.isfinite(means)
    )
    values = np.where(nodes["type"][node] == BOOLEAN, means[node] > 0.5, means[node])
    return Edits(node, np.full(len(node), NO_SOURCE), values + 0.0)  # no -0.0 in the text


def all_proposals(backend: Backend, cache: Cache) -> Work[Edits]:
    """Every distinct constant and hoist that saves a node, grouped by the node replaced."""
    batch = cache.batch
    constants = constant_proposals(backend, cache)
    if batch.decides:
        return constants
    constants = constants[batch.size[constants.node] > 1]

    children, types = batch.links.children, batch.nodes["type"]
    children = children[types[children] == types[batch.links.parent[children]]]

    grandparents = np.flatnonzero(batch.size > batch.nodes["arity"] + 1)
    closest = np.empty_like(grandparents)
    # A back end holds a few numbers for each pair of a node and a descendant.
    for tile in costed_tiles(batch.size[grandparents], lines_per_tile(backend, 8)):
        closest[tile] = backend.closest(cache, grandparents[tile])
        yield 0
    found = closest != NO_SOURCE

    hoists = len(children) + int(found.sum())
    edits = Edits(
        np.concatenate([batch.links.parent[children], grandparents[found], constants.node]),
        np.concatenate([children, closest[found], constants.source]),
        np.concatenate([np.zeros(hoists), constants.value]),
    )
    return edits[_distinct(batch, edits)]


def _distinct(batch: Batch, edits: Edits) -> Ints:
    """Of the edits that put equal subtrees in one place, keep the first hoist."""
    content = np.where(
        edits.hoists, _subtree_hashes(batch)[edits.source], _node_hashes(edits.value, CONSTANT)
    )
    place_and_content = mix(content + edits.node.astype(np.uint64))
    source = np.where(edits.hoists, edits.source, len(batch.nodes))
    order = np.argsort(edits.node * (len(batch.nodes) + 1) + source)
    by_content = np.argsort(place_and_content[order], kind="stable")
    return order[np.sort(by_content[run_starts(place_and_content[order][by_content])])]


def _node_hashes(value: Floats, signature: Words | int) -> Words:
    return mix(mix((value + 0.0).view(np.uint64)) + np.asarray(signature, dtype=np.uint64))


def _subtree_hashes(batch: Batch) -> Words:
    """A polynomial hash of each subtree's slice. A collision would only cost a proposal."""
    nodes = batch.nodes
    shape = (nodes["arity"].astype(np.int64) << 32) + (nodes["column"].astype(np.int64) << 8)
    signature = (shape + nodes["op"]).astype(np.uint64)
    keys = _node_hashes(nodes["value"], signature + mix(nodes["threshold"].view(np.uint64)))
    powers = np.cumprod(np.full(len(nodes), _HASH_BASE, dtype=np.uint64))
    inverse_powers = np.cumprod(np.full(len(nodes), _HASH_BASE_INVERSE, dtype=np.uint64))
    terms = keys * powers
    totals = np.cumsum(terms)
    hashes: Words = (totals - (totals - terms)[batch.start]) * inverse_powers[batch.start]
    return hashes
