"""Fixtures that need only NumPy, so that the engine's tests run on a bare GPU host."""

import os
from functools import cache, partial

import pytest

from permprune_cpu import numpy_backend
from permprune_gpu import CudaUnavailableError, cuda_backend
from permprune_native import native_backend
from tests.engine.emulator.build import host_libraries
from tests.engine.emulator.stand_in import StandInCuPy

ON_KERNELS = ["native", "emulated", "on_device"]


@cache
def why_no_gpu():
    try:
        cuda_backend()
    except CudaUnavailableError as cause:
        return str(cause)
    return None


def pytest_report_header():
    return f"GPU tests are skipped: {why_no_gpu()}" if why_no_gpu() else "GPU tests will run"


def maker_of(kind):
    """Builds one back end, given a tile size or none."""
    if kind == "numpy":
        return numpy_backend
    if kind == "native":
        return partial(native_backend, threads=3, folder=host_libraries())
    if kind == "emulated":
        return partial(cuda_backend, cupy=StandInCuPy())
    if why_no_gpu() and not os.environ.get("PERMPRUNE_TEST_REQUIRE_GPU"):
        pytest.skip(f"no GPU: {why_no_gpu()}")
    if os.environ.get("PERMPRUNE_TEST_NO_POOL"):
        __import__("cupy").cuda.set_allocator(None)
    return cuda_backend


@pytest.fixture(scope="session", params=["numpy", *ON_KERNELS])
def make_backend(request):
    return maker_of(request.param)


@pytest.fixture(scope="session")
def backend(make_backend):
    return make_backend()


@pytest.fixture(scope="session", params=ON_KERNELS)
def kernels(request):
    """Every back end but NumPy, for tests that hold them to NumPy."""
    return maker_of(request.param)()
