"""What can be checked of the CUDA back end without a GPU."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import device
from benchmarks.corpus import library_models, rockett_models
from benchmarks.workloads import cubic_rows
from permprune_gpu import CudaBackend
from permprune_gpu.source import COMPILER_OPTIONS, kernel_source
from tests.engine.calls import NUMPY, leaf_counts, prune
from tests.engine.emulator.build import SANITIZE, signatures
from tests.engine.emulator.stand_in import StandInCuPy

ROOT = Path(__file__).parents[2]
IN_CI = bool(os.environ.get("CI"))
needs_compiler = pytest.mark.skipif(not shutil.which("g++") and not IN_CI, reason="needs g++")


@pytest.fixture(scope="module")
def cupy():
    return __import__("cupy") if IN_CI else pytest.importorskip("cupy")


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_every_kernel_compiles_with_nvrtc_without_warnings_or_spills(cupy, architecture):
    nvrtc = cupy.cuda.nvrtc
    program = nvrtc.createProgram(kernel_source(), "permprune.cu", [], [])
    try:
        options = [*COMPILER_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v"]
        nvrtc.compileProgram(program, options)
    finally:
        print(log := nvrtc.getProgramLog(program))
    assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")
    assert set(re.findall(r"entry function '(\w+)'", log)) == set(signatures(kernel_source()))
    assert "warning" not in log
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}


def test_the_stand_in_offers_only_what_cupy_has(cupy):
    for name, _ in inspect.getmembers(StandInCuPy, inspect.isfunction):
        assert name.startswith("_") or callable(getattr(cupy, name))
    assert all(hasattr(cupy.cuda.runtime, name) for name in vars(StandInCuPy.cuda.runtime))
    assert hasattr(cupy.RawModule, "compile") and hasattr(cupy.RawModule, "get_function")


@needs_compiler
def test_the_stand_in_refuses_what_a_device_would_misread():
    cupy = StandInCuPy()
    module = cupy.RawModule(code=kernel_source(), options=COMPILER_OPTIONS)
    module.compile()
    matrix, totals = cupy.asarray(np.ones((2, 3))), cupy.empty((2,), np.float64)
    for arguments in [
        (2, 3, np.ones((2, 3)), totals),
        (2, 3, matrix.T, totals),
        (2, 3.0, matrix, totals),
        (2, 3, cupy.asarray(np.ones((2, 3), np.float32)), totals),
    ]:
        with pytest.raises(TypeError):
            module.get_function("sums")((1,), (32,), arguments)
    with pytest.raises(TypeError):
        np.asarray(matrix)


@needs_compiler
def test_launches_and_transfers_do_not_grow_with_the_batch():
    model, traffic = rockett_models()[3], []
    for copies in (1, 40):
        cupy = StandInCuPy()
        trees = [model.tree + " " * copy for copy in range(copies)]
        prune(CudaBackend(2**30, cupy), trees, model.validation)
        traffic.append([cupy.traffic[kind] for kind in ("launches", "uploads", "downloads")])
    assert traffic[0] == traffic[1]


@needs_compiler
@pytest.mark.skipif(sys.platform != "linux", reason="preloads the sanitizer's runtime")
def test_the_contract_suite_is_clean_under_asan_and_ubsan():
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    settings = {SANITIZE: "1", "LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    selection = "emulated and not naive and not true_null and not scipys and not 2000"
    command = [sys.executable, "-m", "pytest", "-qxs", "tests/engine", "-k", selection]
    run = subprocess.run(
        command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]
    assert " passed" in run.stdout


def test_the_engine_and_its_tests_need_no_web_packages():
    script = (
        "import sys, pytest\n"
        "absent = ['fastapi', 'pydantic', 'httpx', 'typer', 'threadpoolctl']\n"
        "sys.modules.update(dict.fromkeys(absent))\n"
        "status = pytest.main(['-q', '--collect-only', 'tests/engine'])\n"
        "import benchmarks.device\n"
        "sys.exit(status)"
    )
    paths = os.pathsep.join(str(ROOT / name) for name in ("core", "cpu_fallback", "gpu"))
    environment = os.environ | {"PYTHONPATH": paths}
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True
    )
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]


def exercise(backend):
    """A small job of every kind."""
    model, tree = rockett_models()[3], library_models("sklearn")[0]
    results = [
        prune(backend, [model.tree], model.validation, rule=rule, permutations=3000)
        for rule in ("noninferior", "rockett", "rockett-literal")
    ]
    results.append(prune(backend, [tree.tree], tree.validation, "sklearn", explain=True))
    labelled = next(tree for tree in library_models("sklearn") if tree.task == "classification")
    return [*results, leaf_counts(backend, [labelled.tree], labelled.validation, "sklearn")]


def test_a_short_job_that_launches_every_kernel_gets_numpys_answers(backend):
    assert exercise(backend) == exercise(NUMPY)


@needs_compiler
def test_the_short_job_leaves_no_kernel_out():
    cupy = StandInCuPy()
    exercise(CudaBackend(cupy=cupy))
    assert set(signatures(kernel_source())) <= set(cupy.traffic)


@needs_compiler
def test_the_device_benchmark_runs(capsys):
    device.report(StandInCuPy(), shrink=2000)
    assert capsys.readouterr().out.count("| NumPy") == 4


@needs_compiler
def test_only_a_few_numbers_per_proposal_leave_the_device_however_many_rows():
    trees = [model.tree for model in rockett_models()[:4]]
    for rows in (20, 2000):
        cupy = StandInCuPy()
        results = prune(CudaBackend(2**30, cupy), trees, cubic_rows(rows), permutations=2000)
        nodes = sum(result["nodes_before"] for result in results)
        assert cupy.traffic["launches"] <= 160
        assert cupy.traffic["bytes_down"] <= 110 * nodes
        assert cupy.traffic["bytes_up"] <= 550 * nodes + 3 * 8 * rows
