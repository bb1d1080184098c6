"""A table carries every vector that goes by row, whatever is done to it."""

import numpy as np

from permprune_core.trees.table import Table

X = np.arange(8.0).reshape(4, 2)
VECTORS = {name: np.arange(1.0, 5) for name in ("y", "weight", "labels", "groups", "sigma")}


def test_taking_narrowing_and_joining_keep_every_vector():
    table = Table(X, **VECTORS)
    assert table.vectors.keys() == VECTORS.keys()
    for name, vector in VECTORS.items():
        assert table.take(np.array([3, 0])).vectors[name].tolist() == [4, 1]
        assert table.narrowed(np.array([1])).vectors[name] is vector
        joined = Table.joined(table, table).vectors[name].astype(float)
        assert np.allclose(joined / joined[0], np.tile(vector, 2))


def test_joined_rows_without_a_group_or_a_weight_count_once_each():
    grouped = Table(X, groups=np.array([1.0, 1, 2, 2]), weight=np.array([10.0, 10, 30, 30]))
    joined = Table.joined(grouped, Table(X), Table(X[:1], groups=np.array([2.0])))
    assert joined.group_codes.tolist() == [0, 0, 1, 1, 2, 3, 4, 5, 1]
    assert np.allclose(joined.weight, [0.5, 0.5, 1.5, 1.5, 1, 1, 1, 1, 1])
