"""Short ways to call the pipeline, without the api package."""

import numpy as np

from benchmarks.corpus import notation_for
from permprune_core import pipeline
from permprune_core.options import Options
from permprune_core.table import Table
from permprune_core.work import finish
from permprune_cpu import numpy_backend

NUMPY = numpy_backend()


def table(y=None, weight=None, **columns):
    X = np.column_stack([np.asarray(column, dtype=float) for column in columns.values()])
    y, weight = (None if v is None else np.asarray(v, dtype=float) for v in (y, weight))
    return Table(X, y, weight, tuple(columns))


def prune(backend, trees, rows, dialect="infix", holdout=None, loss=None, **options):
    job = pipeline.Job(notation_for(dialect, rows), trees, rows, loss, holdout)
    return finish(pipeline.prune(backend, job, Options(**options))).results


def evaluate(backend, trees, rows, dialect="infix", **fields):
    job = pipeline.Job(notation_for(dialect, rows), trees, rows, **fields)
    return finish(pipeline.evaluate(backend, job, predictions=True))


def predict(backend, tree, rows, dialect="infix"):
    """With NaN for whatever is not finite."""
    [result] = evaluate(backend, [tree], rows, dialect)
    assert result["status"] == "ok", result
    return np.array(result["predictions"], dtype=float)


def compare(backend, reference, candidates, **options):
    arrays = np.asarray(reference, dtype=float), np.asarray(candidates, dtype=float)
    results = finish(pipeline.compare(backend, *arrays, Options(**options)))
    return np.array([[result["p"], result["q"]] for result in results]).T


def leaf_counts(backend, trees, rows, dialect, **fields):
    job = pipeline.Job(notation_for(dialect, rows), trees, rows, **fields)
    results = finish(pipeline.evaluate(backend, job, leaf_counts=True))
    return [result["leaf_counts"] for result in results]
