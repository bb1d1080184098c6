"""Fixtures that need only NumPy, so that the engine's tests run on a bare GPU host."""

import os
import shutil
from functools import cache

import pytest

from permprune_cpu import CpuBackend
from permprune_gpu import CudaBackend, CudaUnavailableError
from tests.engine.emulator.stand_in import StandInCuPy


@cache
def why_no_gpu():
    try:
        CudaBackend()
    except CudaUnavailableError as cause:
        return str(cause)
    return None


def pytest_report_header():
    return f"GPU tests are skipped: {why_no_gpu()}" if why_no_gpu() else "GPU tests will run"


@pytest.fixture(scope="session", params=["numpy", "emulated", "on_device"])
def make_backend(request):
    """Builds one back end, given a tile size or none."""
    if request.param == "numpy":
        return CpuBackend
    if request.param == "emulated":
        if not shutil.which("g++") and not os.environ.get("CI"):
            pytest.skip("emulating CUDA needs g++")
        return lambda tile_bytes=None: CudaBackend(tile_bytes, StandInCuPy())
    if why_no_gpu() and not os.environ.get("PERMPRUNE_TEST_REQUIRE_GPU"):
        pytest.skip(f"no GPU: {why_no_gpu()}")
    if os.environ.get("PERMPRUNE_TEST_NO_POOL"):
        __import__("cupy").cuda.set_allocator(None)
    return CudaBackend


@pytest.fixture(scope="session")
def backend(make_backend):
    return make_backend()
