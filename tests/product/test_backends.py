"""Which back end a call gets, with a stand-in for CuPy."""

import multiprocessing
import os
import subprocess
import sys

import pytest

import permprune
from benchmarks.workloads import cubic_rows, different_trees
from permprune import _backends
from permprune._calls import choose_backend
from permprune._requests import PruneRequest, RefineRequest
from tests.engine.emulator.stand_in import StandInCuPy

ROWS = cubic_rows(30)


@pytest.fixture
def cupy(monkeypatch):
    stand_in = StandInCuPy()
    stand_in.__version__ = "14.1.0"
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    _backends.find_cuda.cache_clear()
    yield stand_in
    _backends.find_cuda.cache_clear()


def pruned(backend, trees=8):
    options = {"dialect": "infix", "columns": ["x"], "backend": backend}
    return permprune.prune(different_trees(trees), ROWS.X, ROWS.y, **options)


def test_every_name_gives_the_same_results(cupy):
    assert pruned("numpy") == pruned("cpu") == pruned("cuda") == pruned("auto")
    assert choose_backend("numpy").backend.device.startswith("NumPy")
    assert choose_backend("cpu").backend.device.startswith("compiled kernels")


@pytest.mark.parametrize(
    ("kind", "trees", "rows", "threads", "name"),
    [
        (PruneRequest, 10, 30, 2, "cpu"),
        (PruneRequest, 1000, 30, 2, "cuda"),
        (PruneRequest, 1000, 30, 16, "cpu"),  # the host's work would be the larger part
        (PruneRequest, 100, 10_000, 16, "cuda"),
        (RefineRequest, 1000, 30, 2, "cpu"),
        (RefineRequest, 2, 300_000, 2, "cuda"),
    ],
)
def test_auto_takes_the_gpu_where_the_kernels_work_outweighs_the_hosts(
    cupy, monkeypatch, kind, trees, rows, threads, name
):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    table = cubic_rows(rows)
    request = kind.from_arguments(
        different_trees(trees), table.X, table.y, "infix", {"columns": ["x"]}
    )
    assert choose_backend("auto", request).backend.name == name
    assert choose_backend("auto").backend_for(request).name == name  # as the service asks


def test_auto_takes_the_cpu_in_a_forked_child(cupy):
    assert choose_backend("auto").backend.name == "cuda"
    fork = multiprocessing.get_context("fork")
    said = fork.SimpleQueue()
    child = fork.Process(target=lambda: said.put(str(choose_backend("auto"))))
    child.start()
    child.join()
    assert child.exitcode == 0
    choice = said.get()
    assert choice.startswith("Back end: cpu") and "forked" in choice


def test_an_old_cupy_is_not_used(cupy):
    cupy.__version__ = "14.0.1"
    assert choose_backend("auto").reason == "CuPy 14.0.1 is older than 14.1"
    with pytest.raises(permprune.BackendError, match=r"older than 14\.1"):
        pruned("cuda")


def test_auto_falls_back_when_the_real_cupy_cannot_make_its_cache_folder(tmp_path):
    pytest.importorskip("cupy")
    (tmp_path / "file").touch()
    script = "from permprune._calls import choose_backend; print(choose_backend('auto'))"
    variables = os.environ | {"CUPY_CACHE_DIR": str(tmp_path / "file" / "cache")}
    printed = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert printed.startswith("Back end: cpu") and "NotADirectoryError" in printed


def test_a_call_gives_its_memory_back_even_if_it_fails(cupy):
    pruned("cuda")
    assert cupy.traffic["releases"] == 1
    cupy._largest_array = 100
    with pytest.raises(MemoryError):
        pruned("cuda")
    assert cupy.traffic["releases"] > 2


def test_a_call_tries_smaller_tiles_when_memory_runs_out(cupy):
    cupy._largest_array = 2**20
    assert pruned("cuda", 40) == pruned("cpu", 40)
    assert cupy.traffic["releases"] > 1
