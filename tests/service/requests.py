"""Request bodies of a chosen size."""

import json

from benchmarks.workloads import cubic_rows, different_trees


def body(trees=("X0",), rows=3, columns=1, **fields):
    data = {"X": [[row] * columns for row in range(rows)], "y": list(range(rows))}
    return json.dumps({"dialect": "gplearn", "trees": list(trees), "data": data} | fields)


def long_body(trees=1000):
    """Work for minutes on any processor, as every one of a million flips is counted."""
    table = cubic_rows(100)
    data = {"columns": ["x"], "X": table.X.tolist(), "y": table.y.tolist()}
    fields = {"rule": "rockett-literal", "permutations": 10**6, "data": data}
    return json.dumps({"dialect": "infix", "trees": different_trees(trees), **fields})


def chain(nodes):
    return "neg(" * (nodes - 1) + "X0" + ")" * (nodes - 1)
