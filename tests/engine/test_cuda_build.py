"""What can be checked of the CUDA back end without a GPU."""

import inspect
import io
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import device
from benchmarks.corpus import library_models, rockett_models
from benchmarks.workloads import chain_of_terms, cubic_rows, different_trees
from permprune_gpu import cuda_backend
from permprune_gpu.cuda import COMPILER_OPTIONS, CudaDevice, cuda_source
from permprune_gpu.formulas import load
from permprune_gpu.source import kernel_parameters
from tests.engine.calls import (
    NUMPY,
    compare,
    evaluate,
    leaf_counts,
    linearised,
    prune,
    regressed,
    table,
)
from tests.engine.emulator.stand_in import StandInCuPy
from tests.engine.random_trees import staircases
from tests.engine.test_decision_trees import leaf, tree_of

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def cupy():
    return __import__("cupy") if os.environ.get("CI") else pytest.importorskip("cupy")


@pytest.mark.parametrize("architecture", ["75", "90"])
@pytest.mark.slow
def test_every_kernel_compiles_as_cupy_does_it_without_warnings_or_spills(
    cupy, monkeypatch, architecture
):
    """Through CuPy's own compiler call, which adds options. Only loading needs a device."""
    compiler, log, loaded = cupy.cuda.compiler, io.StringIO(), []
    module = type("Module", (), {"load": loaded.append, "_set_mapping": lambda *_: None})
    monkeypatch.setattr(compiler, "function", type("function", (), {"Module": module}))
    target = (f"-arch=sm_{architecture}", "cubin")
    monkeypatch.setattr(compiler, "_get_arch_for_options_for_nvrtc", lambda _: target)
    monkeypatch.setattr(compiler, "_get_arch", lambda: architecture)
    # This step needs the toolkit's headers, as does each of CuPy's own kernels.
    options = cupy._core.core.assemble_cupy_compiler_options(
        (*COMPILER_OPTIONS, "--ptxas-options=-v")
    )
    included = [Path(option[2:]) for option in options if option.startswith("-I")]
    [toolkit] = [folder for folder in included if (folder / "cuda_fp16.h").exists()]
    assert toolkit.is_relative_to(sys.prefix), "a machine with only a driver would lack them"
    compiler._compile_with_cache_cuda(
        cuda_source(), options, architecture, log_stream=log, cache_in_memory=True
    )
    text = log.getvalue()
    assert loaded[0].startswith(b"\x7fELF")
    assert set(re.findall(r"entry function 'launch_(\w+)'", text)) == set(kernel_parameters())
    assert "warning" not in text
    assert set(re.findall(r"(\d+) bytes spill", text)) == {"0"}


def test_the_stand_in_offers_only_what_cupy_has(cupy):
    for name, _ in inspect.getmembers(StandInCuPy, inspect.isfunction):
        assert name.startswith("_") or callable(getattr(cupy, name))
    assert all(hasattr(cupy.cuda.runtime, name) for name in vars(StandInCuPy().cuda.runtime))
    assert hasattr(cupy.RawModule, "get_function")
    assert hasattr(cupy.get_default_memory_pool(), "free_all_blocks")
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)


def test_an_argument_that_a_kernel_would_misread_is_refused():
    gpu = CudaDevice(StandInCuPy())
    rows = load(gpu, cubic_rows(20), None).stored.struct
    outputs, places, sums = gpu.zeros(1, 32), gpu.zeros(1, dtype=np.int64), gpu.empty(1)
    for arguments in [
        (rows, 0, outputs, places, np.zeros(1)),
        (rows, 0, outputs, sums, sums),
        (rows, 0.0, outputs, places, sums),
        (outputs, 0, outputs, places, sums),
        (rows, outputs, places, sums),
    ]:
        with pytest.raises(Exception, match=r"is not a|integer"):
            gpu.launch("block_losses", 1, *arguments)
    gpu.launch("block_losses", 1, rows, 0, np.zeros((1, 32)), places, sums)
    assert gpu.download(sums) == pytest.approx(np.square(cubic_rows(20).y).sum())
    with pytest.raises(TypeError):
        np.asarray(sums.array)


def test_releasing_gives_back_the_pinned_host_memory_too():
    cupy = StandInCuPy()
    cuda_backend(cupy=cupy).release()
    assert cupy.traffic["releases"] == cupy.traffic["pinned_releases"] == 1


def traffic_of(trees, rows, **options):
    cupy = StandInCuPy()
    backend = cuda_backend(2**30, cupy)
    cupy.traffic.clear()
    results = prune(backend, trees, rows, **options)
    return cupy.traffic, results


@pytest.mark.parametrize("count", [1, 40, 400])
def test_launches_and_waits_go_by_rounds_however_many_different_trees(count):
    traffic, results = traffic_of(different_trees(count), cubic_rows(20), permutations=2000)
    assert len({result["tree"] for result in results}) > count / 2
    rounds = traffic["forward"]
    assert 2 <= rounds <= 16
    assert traffic["launches"] <= 20 * rounds + 6
    # Trees that are good only once scaled are pruned twice, and each time are checked for bumps.
    assert traffic["uploads"] <= 48
    assert traffic["downloads"] <= rounds + 15


@pytest.mark.parametrize("count", [1, 30])
def test_decision_trees_are_routed_once_for_all_rounds_and_each_round_waits_once(count):
    traffic, _ = traffic_of(*staircases(count, 700), dialect="json", permutations=1000, margin=0.03)
    rounds = traffic["suggest_leaves"]
    assert rounds >= 2
    assert traffic["route"] <= 4
    assert traffic["downloads"] <= rounds + 12
    assert traffic["uploads"] <= 30


def test_only_a_few_numbers_per_proposal_leave_the_device_however_many_rows():
    trees = [model.tree for model in rockett_models()[:4]]
    for rows in (20, 2000):
        traffic, results = traffic_of(trees, cubic_rows(rows), permutations=2000)
        nodes = sum(result["nodes_before"] for result in results)
        assert traffic["launches"] <= 22 * traffic["forward"] + 6
        assert traffic["bytes_down"] <= 110 * nodes
        assert traffic["bytes_up"] <= 550 * nodes + 3 * 8 * rows


def test_the_engine_and_its_tests_need_no_web_packages():
    script = (
        "import sys, pytest\n"
        "absent = ['fastapi', 'pydantic', 'httpx', 'typer']\n"
        "sys.modules.update(dict.fromkeys(absent))\n"
        "status = pytest.main(['-q', '--collect-only', 'tests/engine'])\n"
        "import benchmarks.device, permprune_native.build\n"
        "sys.exit(status)"
    )
    paths = os.pathsep.join(str(ROOT / name) for name in ("core", "cpu_fallback", "gpu", "native"))
    environment = os.environ | {"PYTHONPATH": paths}
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True
    )
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]


def small_jobs(backend):
    """One of every kind, small enough for a thread per lane."""
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 3, (2, 37))
    rows = table(x=x, z=z, y=2 * x + rng.normal(0, 0.2, 37))
    formula = "Max(2 * x * 1, 0, -z) + 0.001 * z - aq(0.002, x * 1)"
    results = [prune(backend, [formula], rows, permutations=200, explain=True, alpha=0.3)]
    for rule in ("rockett", "rockett-literal"):
        results.append(prune(backend, ["2 * x + 0.1 * z"], rows, rule=rule, permutations=100))
    results.append(prune(backend, [formula, "x", "2 * x"], rows, permutations=999, correction="by"))
    results.append(prune(backend, ["x * 1"], rows, holdout=rows, permutations=100))
    in_pairs = replace(rows, groups=np.arange(37) % 34 * 1.0)
    results.append(prune(backend, ["2 * x + 0.01 * z"], in_pairs, permutations=100, explain=True))
    chain, its_rows = chain_of_terms(69, 20)
    results.append(prune(backend, [f"1e-3 * x7 + {chain}"], its_rows, permutations=200, margin=1))
    results += [each.tolist() for each in linearised(backend, [formula, "x / 3"], rows)]
    results.append(regressed(backend, ["x * z", "1 / x"], rows, x, z[None]).round(9).tolist())
    ties = rng.integers(-2, 3, (2, 9)), rng.integers(-2, 3, (1, 1100))
    results += [compare(backend, 0 * d[0], d, permutations=256 * len(d)).tolist() for d in ties]

    split = {"split": "x", "cuts": [0, 1.5], "float32": True, "value": 0}
    tree = tree_of(
        split, leaf(0), leaf(1), split | {"cuts": [2.5]}, leaf(0), leaf(1), classes=[0, 1]
    )
    labelled = table(x=np.append(x, 1e-40), y=np.append(x < 1.5, True))
    results.append(prune(backend, [tree], labelled, "json", permutations=100, explain=True))
    results.append(leaf_counts(backend, [tree], labelled, "json"))
    [steps], line = staircases(1, 70, depth=3, seed=10)
    options = {"permutations": 100, "explain": True, "margin": 0.5, "correction": "none"}
    results.append(prune(backend, [steps], line, "json", **options))
    return [*results, evaluate(backend, [tree], labelled, "json")]


def test_with_a_thread_for_each_lane_the_cuda_source_gets_numpys_answers():
    cupy = StandInCuPy(warps=True, multiprocessors=1)
    assert small_jobs(cuda_backend(cupy=cupy)) == small_jobs(NUMPY)
    assert set(kernel_parameters()) <= set(cupy.traffic)


def test_a_short_job_that_launches_every_kernel_gets_numpys_answers(kernels):
    model = library_models("sklearn")[0]
    assert small_jobs(kernels) == small_jobs(NUMPY)
    arguments = ([model.tree], model.validation, "sklearn")
    assert prune(kernels, *arguments, explain=True) == prune(NUMPY, *arguments, explain=True)


def test_the_device_benchmark_runs(capsys):
    device.report(StandInCuPy(), shrink=2000)
    timings, calibration = capsys.readouterr().out.split("| Kernels + host |")
    assert timings.count(" rows | ") == calibration.count(" rows | ") == len(device.JOBS)
