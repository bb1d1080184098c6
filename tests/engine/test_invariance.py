"""A tree's result depends on the tree, the data, the options and the seed, and nothing else."""

import numpy as np
import pytest

from benchmarks.corpus import library_models, notation_for, rockett_models
from benchmarks.workloads import cubic_rows
from permprune_core import calls
from permprune_core.trees.options import Options, Rule
from permprune_core.trees.progress import at_checkpoints
from permprune_core.trees.table import Table
from permprune_native import native_backend
from tests.engine.calls import NUMPY, compare, evaluate, prune
from tests.engine.emulator.build import host_libraries
from tests.engine.random_trees import noisy_rows, random_tree

RULES = Rule.__args__
TRANSCENDENTAL = ("sin(", "cos(", "tan(", "log(")
# Overflow, NaN on some rows and on all, and poles on the probe rows.
BROKEN = [
    "x * 1e308 * 10 + (x - x)",
    "sqrt(x) * 1 + x * 0.0001",
    "(x - x) / (x - x) + x * 1",
    "x * x * 1e200 + 1e-3 * x",
    "x + 1e-6 / (x - 1.1)",
]


@pytest.fixture(scope="module")
def population():
    models = rockett_models()[:12]
    return [model.tree for model in models] + BROKEN + ["x", "2", "x +"], models[0].validation


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.skip_stand_in
def test_batch_order_and_batch_size_change_nothing(backend, population, rule):
    trees, rows = population
    options = {"rule": rule, "permutations": 2000, "holdout": rockett_models()[1].validation}
    together = prune(backend, trees, rows, **options)
    assert prune(backend, trees[::-1], rows, **options)[::-1] == together
    assert [prune(backend, [tree], rows, **options)[0] for tree in trees] == together


@pytest.mark.parametrize("rule", RULES)
def test_tile_size_changes_nothing(make_backend, population, rule):
    trees, rows = population
    options = {"rule": rule, "permutations": 1500, "holdout": rows, "explain": True}
    expected = prune(make_backend(), trees[8:], rows, **options)
    for tile_bytes in (20_000, 700_000):
        assert prune(make_backend(tile_bytes), trees[8:], rows, **options) == expected
        assert evaluate(make_backend(tile_bytes), trees, rows) == evaluate(NUMPY, trees, rows)


@pytest.mark.parametrize("correction", ["bh", "by", "none"])
@pytest.mark.skip_stand_in
def test_explaining_changes_no_edit(backend, population, correction):
    trees, rows = population
    plain = prune(backend, trees, rows, correction=correction)
    explained = prune(backend, trees, rows, correction=correction, explain=True)
    assert [r.get("edits") for r in plain] == [r.get("edits") for r in explained]
    assert any(edit["p"] for result in plain for edit in result.get("edits", []))


@pytest.mark.parametrize("rule", RULES)
def test_corpus_trees_get_numpys_very_bits(kernels, population, rule, once):
    trees, rows = population
    options = {"rule": rule, "explain": True, "permutations": 3000}
    assert prune(kernels, trees, rows, **options) == once(prune, NUMPY, trees, rows, **options)
    for system in ("gplearn", "deap"):
        exact = [m for m in library_models(system) if not any(f in m.tree for f in TRANSCENDENTAL)]
        for model in [model for model in exact if model.nodes < 150][::6]:
            loss = "squared" if model.task == "regression" else "zero-one"
            arguments = ([model.tree], model.validation, system)
            ours = prune(kernels, *arguments, loss=loss, **options)
            assert ours == once(prune, NUMPY, *arguments, loss=loss, **options), model.name


def test_weighted_random_trees_get_numpys_very_bits(kernels, once):
    rng = np.random.default_rng(0)
    for loss in ["squared", "absolute"] * 8:
        tree = random_tree(rng, 6)
        data = noisy_rows(rng, tree, 130)
        rows = Table(data.X, data.y, rng.integers(0, 4, 130).astype(float))
        options = {"loss": loss, "explain": True, "permutations": 1000}
        assert prune(kernels, [str(tree)], rows, **options) == once(
            prune, NUMPY, [str(tree)], rows, **options
        )


@pytest.mark.parametrize("rows", [7, 100])
def test_compare_gets_numpys_very_bits_at_any_tile_size(make_backend, rows):
    rng = np.random.default_rng(rows)
    reference, candidates = rng.exponential(size=rows), rng.exponential(size=(70, rows))
    expected = compare(NUMPY, reference, candidates, seed=9)
    for backend in (make_backend(2**25), make_backend(20_000)):
        np.testing.assert_array_equal(compare(backend, reference, candidates, seed=9), expected)
    assert rows == 7 or (compare(NUMPY, reference, candidates, seed=10) != expected).any()


@pytest.mark.parametrize("rule", ["noninferior", "rockett"])
@pytest.mark.parametrize("rows", [400, 1600])
def test_one_block_of_rows_and_several_get_numpys_very_bits(kernels, population, rule, rows, once):
    trees, data = population[0][9:], cubic_rows(rows)
    trees += ["protected_div(x, x * x - 0.25) * Max(x, 1e-9, 2) + (x + 1e9) - 1e9"]
    options = {"rule": rule, "permutations": 1000, "explain": True}
    explained = prune(kernels, trees, data, **options)
    assert explained == once(prune, NUMPY, trees, data, **options)
    assert evaluate(kernels, trees, data) == once(evaluate, NUMPY, trees, data)
    plain = prune(kernels, trees, data, **options | {"explain": False})
    assert [r.get("edits") for r in plain] == [r.get("edits") for r in explained]


def test_threads_and_repeated_trees_change_nothing(population):
    trees, rows = population[0], cubic_rows(6000)
    one, four = (native_backend(threads=n, folder=host_libraries()) for n in (1, 4))
    alone = prune(one, trees, rows, permutations=500)
    order = np.random.default_rng(0).integers(len(trees), size=60).tolist()
    repeated = [trees[at] + " " * (at % 2) for at in order]
    together = prune(four, repeated, rows, permutations=500)
    assert [(r.get("edits"), r.get("loss_after")) for r in together] == [
        (alone[at].get("edits"), alone[at].get("loss_after")) for at in order
    ]
    losses = [r.get("loss") for r in evaluate(four, repeated, rows)]
    assert losses == [alone[at].get("loss_before") for at in order]


def test_progress_counts_every_tree_once(make_backend, population):
    trees, rows, backend = population[0] * 2, cubic_rows(60), make_backend(700_000)
    job = calls.Job(notation_for("infix", rows), trees, rows)
    pruned, evaluated = [], []
    with at_checkpoints(pruned.append):
        calls.prune(backend, job, Options(rule="identical"))
    with at_checkpoints(evaluated.append):
        calls.evaluate(backend, job)
    assert sum(pruned) == sum(evaluated) == len(trees)


@pytest.mark.parametrize("correction", ["bh", "by", "none"])
@pytest.mark.parametrize("explain", [False, True])
def test_rounds_on_the_device_give_the_plain_rules_edits_and_q_values(
    kernels, population, correction, explain, once
):
    trees, rows = population
    options = {"correction": correction, "explain": explain, "alpha": 0.2, "permutations": 2000}
    assert prune(kernels, trees, rows, **options) == once(prune, NUMPY, trees, rows, **options)
