"""Each fast path of the NumPy back end gives the very numbers of the plain one."""

import numpy as np
import pytest

from benchmarks.corpus import library_models, rockett_models
from permprune_core import engine
from permprune_cpu import CpuBackend, counting, suggest
from tests.engine.calls import NUMPY, compare, evaluate, prune
from tests.engine.test_invariance import BROKEN

TREES = [model.tree for model in rockett_models()[:8]] + BROKEN + ["x", "2", "aq(1, 2) - 1 / 0"]
ROWS = rockett_models(120)[0].validation


def everything(backend):
    answers = [evaluate(backend, TREES, ROWS), prune(backend, TREES, ROWS, permutations=999)]
    for model in library_models("gplearn")[::9] + library_models("deap")[::9]:
        answers.append(evaluate(backend, [model.tree], model.validation, model.dialect))
    return answers


@pytest.fixture(scope="module")
def plain():
    return everything(NUMPY)


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (suggest, "_ROWS_FOR_SHORTLIST", 10**9),
        (counting, "_WIDEST_FOR_FLOAT32", 0),
    ],
)
def test_the_path_for_other_row_counts(plain, monkeypatch, module, name, value):
    monkeypatch.setattr(module, name, value)
    assert everything(NUMPY) == plain


def test_threads(plain, monkeypatch):
    monkeypatch.setattr(engine, "_CELLS_PER_THREAD", 1)
    monkeypatch.setattr(engine, "_ROWS_FOR_EVALUATING_THREADS", 1)
    assert everything(CpuBackend(threads=3)) == plain


def test_a_few_wide_lines_count_as_they_do_among_many():
    candidates = np.random.default_rng(0).normal(size=(counting._FEW_LINES + 1, 1001))
    among_many, _ = compare(NUMPY, np.zeros(1001), candidates)
    few, _ = compare(NUMPY, np.zeros(1001), candidates[:5])
    assert len(set(few)) == 5
    np.testing.assert_array_equal(few, among_many[:5])


def test_float32_leaves_near_ties_to_float64(monkeypatch):
    rng = np.random.default_rng(0)
    candidates = rng.integers(-3, 4, (50, 30)) + rng.normal(0, 1e-9, (50, 30))
    rough = compare(NUMPY, np.zeros(30), candidates)
    monkeypatch.setattr(counting, "_WIDEST_FOR_FLOAT32", 0)
    np.testing.assert_array_equal(compare(NUMPY, np.zeros(30), candidates), rough)
