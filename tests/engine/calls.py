"""Short ways to call the pipeline, without the api package."""

from dataclasses import replace

import numpy as np

from benchmarks.corpus import notation_for
from permprune_core import calls
from permprune_core.backend.steps import Regressions, SolverOptions
from permprune_core.calls import refining
from permprune_core.fitting.descent import fit, problem_of
from permprune_core.fitting.fit import fits_of
from permprune_core.fitting.goals import load_targets
from permprune_core.refining.options import RefineOptions
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from permprune_cpu import numpy_backend

NUMPY = numpy_backend()


def table(y=None, weight=None, **columns):
    X = np.column_stack([np.asarray(column, dtype=float) for column in columns.values()])
    y, weight = (None if v is None else np.asarray(v, dtype=float) for v in (y, weight))
    return Table(X, y, weight, tuple(columns))


def prune(backend, trees, rows, dialect="infix", holdout=None, loss=None, **options):
    job = calls.Job(notation_for(dialect, rows), trees, rows, loss, holdout)
    return calls.prune(backend, job, Options(**options)).results


def evaluate(backend, trees, rows, dialect="infix", **fields):
    job = calls.Job(notation_for(dialect, rows), trees, rows, **fields)
    return calls.evaluate(backend, job, predictions=True)


def predict(backend, tree, rows, dialect="infix"):
    """With NaN for whatever is not finite."""
    [result] = evaluate(backend, [tree], rows, dialect)
    assert result["status"] == "ok", result
    return np.array(result["predictions"], dtype=float)


def compare(backend, reference, candidates, **options):
    arrays = np.asarray(reference, dtype=float), np.asarray(candidates, dtype=float)
    results = calls.compare(backend, *arrays, Options(**options))
    return np.array([[result["p"], result["q"]] for result in results]).T


def leaf_counts(backend, trees, rows, dialect, **fields):
    job = calls.Job(notation_for(dialect, rows), trees, rows, **fields)
    results = calls.evaluate(backend, job, leaf_counts=True)
    return [result["leaf_counts"] for result in results]


def refine(backend, trees, rows, dialect="infix", training=None, loss=None, **options):
    job = calls.Job(notation_for(dialect, rows), trees, rows, loss)
    return refining.refine(backend, job, training, RefineOptions(**options)).results


def fit_of(backend, rows, loss, batch):
    [found] = fits_of(backend, rows, loss, problem_of(batch), is_rounded=True)
    return found


def linearised(backend, trees, rows, loss="squared", dialect="infix", notation=None):
    """The trees' inner products and vectors, their constants after a short fit, and outputs."""
    notation = notation or notation_for(dialect, rows)
    batch = Batch.pack([notation.read(tree).nodes for tree in trees])
    batch = replace(batch, own_functions=notation.scope.own_functions)
    problem = problem_of(batch.with_trees(batch.nodes, batch.offsets, 0 * batch.ids))
    given = (rows.y[None], rows.unit_weights()[None], np.array([0.01]))
    targets, steps = load_targets(backend, rows.X, loss, *given), backend.fitting
    prepared, columns = steps.prepare(targets, problem), problem.counts.max() + 1
    gram = steps.gram(targets.rows, prepared, batch.ids, problem.constants(columns))
    fitted = fit(backend, targets, problem, np.zeros(1), SolverOptions(3, 1e-9))
    evaluation = backend.formulas.evaluate(targets.rows, batch, None)
    values = backend.formulas.node_values(evaluation, batch.roots)
    vectors = steps.vectors(targets.rows, prepared, problem.constants(columns))
    return gram, vectors, fitted.batch.nodes["value"], values


def regressed(backend, formulas, rows, factor, others):
    """Returns how far each formula times the factor lowers the squares that `others` leave."""
    notation = notation_for("infix", rows)
    batch, loaded = (
        Batch.pack([notation.read(each).nodes for each in formulas]),
        backend.load_points(rows.X),
    )
    basis = np.linalg.qr(others.T)[0].T
    vectors = factor * np.array([factor, rows.y - basis @ rows.y @ basis, *basis])
    outputs, firsts = backend.formulas.outputs(loaded, batch), np.array([0, len(vectors)])
    return backend.fitting.regress(loaded, [Regressions(outputs, firsts, vectors)])[0][0]
