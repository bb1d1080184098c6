"""Power products with real exponents. A product's `column` leads from a column to its logarithm."""

import numpy as np

from permprune_core.trees.arrays import Floats
from permprune_core.trees.operators import POWER, PRODUCT
from permprune_core.trees.tree import Batch
from permprune_cpu.sums import quietly


@quietly
def values(columns: Floats, batch: Batch) -> Floats:
    return batch.nodes["value"][batch.nodes["op"] == PRODUCT, None] * _powers(columns, batch)


@quietly
def pass_down(columns: Floats, batch: Batch, slopes: Floats) -> None:
    """Turns each product's slope into those of its factor and its exponents."""
    nodes = batch.nodes
    products, powers = np.flatnonzero(nodes["op"] == PRODUCT), np.flatnonzero(nodes["op"] == POWER)
    owners = batch.links.parent[powers]
    by_factor = slopes[products] * _powers(columns, batch)
    slopes[products] = np.where(np.isfinite(by_factor), by_factor, 0.0)
    logs = columns[nodes["column"][powers] + nodes["column"][owners]]
    slopes[powers] = slopes[owners] * nodes["value"][owners, None] * logs


def _powers(columns: Floats, batch: Batch) -> Floats:
    """A negative value gives its sign to the product if its exponent is nearest an odd number."""
    nodes = batch.nodes
    products = np.flatnonzero(nodes["op"] == PRODUCT)
    arity, to_logs = nodes["arity"][products], nodes["column"][products]
    sums, signs = np.zeros((2, len(products), columns.shape[1]))
    signs += 1
    for slot in range(arity.max()):
        has = arity > slot
        powers = nodes[(products - arity + slot)[has]]
        sums[has] += powers["value"][:, None] * columns[powers["column"] + to_logs[has]]
        is_odd = np.rint(powers["value"]) % 2 == 1
        signs[has] *= np.where(is_odd[:, None] & (columns[powers["column"]] < 0), -1, 1)
    return signs * np.exp(sums)
