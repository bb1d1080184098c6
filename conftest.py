"""Fixtures that need only NumPy, so that the engine's tests run on a bare GPU host."""

import gc
import os
from functools import cache, partial
from itertools import count

import pytest

from permprune_cpu import numpy_backend
from permprune_gpu import CudaUnavailableError, cuda_backend
from permprune_native import native_backend
from tests.engine.emulator.build import SANITIZED, host_libraries
from tests.engine.emulator.stand_in import StandInCuPy

ON_KERNELS = ["native", "emulated", "on_device"]
MARKERS = (
    "slow_on_numpy: its case on the NumPy back end is marked slow",
    "skip_stand_in: native shows the same, so the emulated case runs only under the sanitizers",
)
# What takes longest starts first, so that the processes finish together.
RUN_FIRST = ("under_asan", "tests/service")


@cache
def why_no_gpu():
    try:
        cuda_backend()
    except CudaUnavailableError as cause:
        return str(cause)
    return None


def pytest_report_header():
    return f"GPU tests are skipped: {why_no_gpu()}" if why_no_gpu() else "GPU tests will run"


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


def parameters_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def backend_of(item):
    """Returns the kind of back end that a test case runs on, or None."""
    parameters = parameters_of(item)
    return parameters.get("make_backend") or parameters.get("kernels")


def repeats_native(item):
    return backend_of(item) == "emulated" and item.get_closest_marker("skip_stand_in")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    if SANITIZED not in os.environ:
        items[:] = [item for item in items if not repeats_native(item)]
    for item in items:
        if backend_of(item) == "numpy" and item.get_closest_marker("slow_on_numpy"):
            item.add_marker("slow")
    items.sort(key=lambda item: [name not in item.nodeid for name in RUN_FIRST])


def pytest_collection_finish():
    # The collector would spend a tenth of the run on walking the imported libraries.
    gc.freeze()
    gc.set_threshold(20_000)


def maker_of(kind):
    """Returns a function that builds a back end of this kind, given a tile size or none."""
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


@pytest.fixture(scope="session")
def references():
    return {}


@pytest.fixture
def once(request, references):
    """Calls a function for a reference answer, which the test's cases on other back ends reuse.

    Answers are matched by the order of the calls, so no call may depend on the back end.
    """
    test, calls = request.node, count()
    case = [
        (name, repr(value))
        for name, value in parameters_of(test).items()
        if name not in ("make_backend", "kernels")
    ]

    def once(function, *arguments, **keywords):
        key = (test.function, *case, next(calls))
        if key not in references:
            references[key] = function(*arguments, **keywords)
        return references[key]

    return once
