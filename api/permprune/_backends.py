"""The back ends that this machine has."""

import logging
import os
from dataclasses import replace
from functools import cache

from permprune_core.backend.steps import Backend
from permprune_core.text.dialect import Scope
from permprune_cpu import numpy_backend
from permprune_gpu import CudaUnavailableError, cuda_backend
from permprune_native import NotBuiltError, native_backend

_ON_NUMPY = 'permprune is on NumPy, which is far slower, as %s. backend="numpy" silences this.'


def cores_given() -> int:
    """Returns how many threads the kernels may use."""
    # This variable limits NumPy's BLAS too, and process pools set it for their workers.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def find_cpu() -> tuple[Backend, str]:
    """Returns the fastest back end without a GPU, and why that is only NumPy if it is."""
    try:
        return native_backend(threads=cores_given()), ""
    except NotBuiltError as cause:
        logging.getLogger("permprune").warning(_ON_NUMPY, cause)
        return replace(numpy_backend(), name="cpu"), str(cause)


@cache
def find_cuda(process: int) -> Backend | str:
    """Returns the back end or the cause of its absence. A child must not use its parent's."""
    try:
        return replace(cuda_backend(), text=find_cpu()[0].text)
    except CudaUnavailableError as cause:
        return str(cause)


def host_backend(scope: Scope) -> Backend:
    """Returns the back end for a little work on parsed trees. Only NumPy calls Python functions."""
    return numpy_backend() if any(map(callable, scope.own_functions)) else find_cpu()[0]
