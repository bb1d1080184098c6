"""Each build of the kernels, and each of their shortcuts, gives the very numbers of NumPy."""

import os
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks.corpus import library_models, notation_for, rockett_models
from benchmarks.workloads import chain_of_terms, sum_of_sines, summed
from permprune_core.pruning.formulas.cohort import path_steps
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from permprune_gpu import formula_rounds
from permprune_native import NotBuiltError, native_backend
from permprune_native.build import build, failures
from permprune_native.libraries import (
    INSTRUCTION_SETS,
    usable_instruction_sets,
)
from tests.engine.calls import NUMPY, compare, evaluate, prune, table
from tests.engine.emulator.build import SANITIZED, SANITIZER_FLAGS, host_libraries
from tests.engine.test_invariance import BROKEN

TREES = [model.tree for model in rockett_models()[:8]] + BROKEN + ["x", "2", "aq(1, 2) - 1 / 0"]
ROWS = rockett_models(120)[0].validation


def everything(backend):
    losses = np.random.default_rng(0).normal(size=(20, 77))
    answers = [evaluate(backend, TREES, ROWS), compare(backend, np.zeros(77), losses).tolist()]
    for rule in ("noninferior", "rockett-literal"):
        answers.append(prune(backend, TREES, ROWS, rule=rule, permutations=999))
    return answers


@pytest.fixture(scope="module")
def plain():
    return everything(NUMPY)


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_every_instruction_set_of_the_native_build(plain, instruction_set):
    if instruction_set not in usable_instruction_sets(host_libraries()):
        pytest.skip("this processor lacks it")
    backend = native_backend(instruction_set=instruction_set, folder=host_libraries())
    assert everything(backend) == plain
    for model in library_models("gplearn")[::9] + library_models("operon")[::9]:
        arguments = ([model.tree], model.validation, model.dialect)
        [ours], [theirs] = evaluate(backend, *arguments), evaluate(NUMPY, *arguments)
        np.testing.assert_allclose(ours["predictions"], theirs["predictions"], 1e-6, 1e-9)


def test_a_library_built_from_other_source_is_not_used(tmp_path):
    with pytest.raises(NotBuiltError, match="not compiled"):
        native_backend(folder=tmp_path)
    [current] = host_libraries().glob("portable-*.so")
    (tmp_path / "portable-0123456789abcdef.so").write_bytes(current.read_bytes())
    with pytest.raises(NotBuiltError, match="older than their source"):
        native_backend(folder=tmp_path)


def test_a_library_that_fails_to_compile_costs_only_itself_and_says_why(
    tmp_path, monkeypatch, caplog
):
    [portable] = host_libraries().glob("portable-*.so")
    (tmp_path / portable.name).write_bytes(portable.read_bytes())
    monkeypatch.setenv("CXX", "c++ -fno-such-flag")
    assert "-fno-such-flag" in failures(build(tmp_path))
    backend = native_backend(folder=tmp_path)
    assert "portable" in backend.device and evaluate(backend, TREES, ROWS) == evaluate(
        NUMPY, TREES, ROWS
    )
    assert "-fno-such-flag" in caplog.text and "install g++" not in caplog.text

    (tmp_path / "empty").mkdir()
    for compiler, cause in (("c++ -fno-such-flag", "-fno-such-flag"), ("absent++", "install g")):
        monkeypatch.setenv("CXX", compiler)
        build(tmp_path / "empty")
        with pytest.raises(NotBuiltError, match=cause):
            native_backend(folder=tmp_path / "empty")


@pytest.mark.parametrize("rows", [30, 31, 97, 1500])
def test_rough_sums_leave_near_ties_to_exact_ones(kernels, rows, once):
    rng = np.random.default_rng(0)
    candidates = rng.integers(-3, 4, (30, rows)) + rng.normal(0, 1e-11, (30, rows))
    candidates[:5, 0] = 1e5  # which leaves the rough sums few bits for the rest
    arguments = (np.zeros(rows), candidates)
    expected = once(compare, NUMPY, *arguments, permutations=3001)
    np.testing.assert_array_equal(compare(kernels, *arguments, permutations=3001), expected)


def deep_affine_tree(rng):
    """With terms from the dead to the decisive, and slopes that vanish or change sign."""
    text = "x"
    for _ in range(rng.integers(20, 50)):
        term = f"{rng.choice([0, 1e-13, 1e-9, 1e-3, 0.1, 1, 1e9 * rng.integers(2)])} * z"
        forms = [f"({text} + {term})", f"({term} - {text})", f"-({text})", f"aq({text}, x)"]
        forms += [f"({text} * (x - 1))", f"protected_div({text}, x)", f"({text} + 1e9 - 1e9)"]
        text = rng.choice(forms, p=[0.4, 0.3, 0.06, 0.06, 0.06, 0.06, 0.06])
    return text


@pytest.mark.parametrize("loss", ["squared", "absolute", "zero-one"])
def test_estimates_along_affine_paths_change_no_result(kernels, monkeypatch, loss):
    rng = np.random.default_rng(1)
    x, z = rng.integers(0, 9, 50) / 4, rng.normal(size=50)
    for tree in (deep_affine_tree(rng) for _ in range(12)):
        [truth] = evaluate(NUMPY, [tree], table(x=x, z=z))
        y = truth["predictions"] * rng.normal(1, 0.2, 50)
        rows = table(x=x, z=z, y=y > np.quantile(y, 0.3) if loss == "zero-one" else y)
        pruning = partial(prune, kernels, [tree], rows, loss=loss, permutations=999)
        monkeypatch.setattr(formula_rounds, "LONG_PATH", 1)
        estimated = pruning()
        monkeypatch.setattr(formula_rounds, "LONG_PATH", 10**9)
        assert estimated == pruning()


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_leaping_up_a_long_sum_gives_the_p_values_of_walking_it(kernels, monkeypatch, loss):
    tree, rows = sum_of_sines(1400, 40)
    trees = [tree, f"1e9 + {tree} - 1e9"]  # in which the rounding is too coarse for a leap
    pruning = partial(
        prune, kernels, trees, rows, loss=loss, permutations=999, margin=0.2, explain=True
    )
    leapt = pruning()
    assert leapt[0]["edits"] and len({each["p"] for each in leapt[0]["proposals"]}) > 100
    monkeypatch.setattr(formula_rounds, "LONG_PATH", 10**9)
    assert leapt == pruning()


def test_estimates_alone_rule_out_every_proposal_on_a_chain_of_real_terms(kernels, monkeypatch):
    tree, rows = chain_of_terms(201)
    device, launched = kernels.formulas.device, []
    run = device.run

    def without_screening(name, *rest):
        launched.append(name)
        return () if name == "screen" else run(name, *rest)

    monkeypatch.setattr(device, "run", without_screening)
    assert prune(kernels, [tree], rows)[0]["status"] == "unchanged"
    assert "estimate" in launched and "differences" not in launched


def test_the_cost_of_paths_leaves_out_those_that_are_affine():
    read = notation_for("infix", Table(np.zeros((1, 1)))).read
    affine, bent = (Batch.pack([read(text).nodes]) for text in ("-(x0 + 1)", "sin(x0 + 1)"))
    assert [path_steps(batch, False) for batch in (affine, bent)] == [2 * 2 + 3, 2 * 2 + 3]
    assert [path_steps(batch, True) for batch in (affine, bent)] == [0, 2 * 2 + 3]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="preloads the sanitizer's runtime")
def test_the_contract_suite_is_clean_under_asan_and_ubsan(tmp_path):
    host_libraries()
    assert not failures(build(tmp_path, SANITIZER_FLAGS))
    runtimes = [
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    settings = {
        SANITIZED: str(tmp_path),
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=2",
    }
    selection = "(emulated or native or compiled) and not naive and not true_null and not scipys"
    command = [sys.executable, "-m", "pytest", "-qxs", "tests/engine", "-k", selection]
    run = subprocess.run(
        [*command, "-m", "not slow"],
        cwd=Path(__file__).parents[2],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]
    assert " passed" in run.stdout


def test_a_balanced_sum_of_32767_nodes_needs_little_memory():
    tracemalloc.start()
    x = np.linspace(-1, 1, 100)
    tree, rows = summed(["x"] * 2**14), table(x=x, y=x * x)
    [result] = prune(native_backend(folder=host_libraries()), [tree], rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result["status"] == "pruned" and peak < 300 * 2**20


def test_trees_that_are_evaluated_in_several_launches_get_numpys_values(kernels, once):
    rows = table(x=np.linspace(1, 2, 70))
    trees = ["x" + " * 0.9999 + x" * count for count in (2047, 2048, 4100, 3)]
    for batch in (trees, [*trees, "x + (" * 30 + "x" + ")" * 30]):  # too high for the stack
        assert evaluate(kernels, batch, rows) == once(evaluate, NUMPY, batch, rows)
