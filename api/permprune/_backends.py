"""Choosing a back end, and saying why."""

import logging
import os
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, get_args

from permprune._errors import BackendError, RequestError
from permprune._estimates import gains_from_a_gpu
from permprune._requests import Request
from permprune_core.backend.steps import Backend
from permprune_core.text.dialect import Scope
from permprune_cpu import numpy_backend
from permprune_gpu import CudaUnavailableError, cuda_backend
from permprune_native import NotBuiltError, native_backend

BackendName = Literal["auto", "cpu", "cuda", "numpy"]

_ASKED = "it was asked for"
_CUDA_ADVICE = (
    "It needs an NVIDIA GPU, its driver, and CuPy. In a clone of permprune, run: "
    'pip install ".[cuda]", or ".[cuda12]" for a driver older than 580'
)
_ON_NUMPY = 'permprune is on NumPy, which is far slower, as %s. backend="numpy" silences this.'

_FIRST_PROCESS = os.getpid()


def cores_given() -> int:
    """OMP_NUM_THREADS limits NumPy's BLAS too, and process pools set it for their workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Choice:
    backend: Backend
    reason: str
    for_small_jobs: Backend | None = None

    def __str__(self) -> str:
        return f"Back end: {self.backend.name} ({self.backend.device}), because {self.reason}."

    def backend_for(self, request: Request) -> Backend:
        return self.for_small_jobs if self.for_small_jobs and _is_small(request) else self.backend


def choose_backend(name: BackendName, request: Request | None = None) -> Choice:
    """Given a small request, `auto` does not even look for a GPU."""
    if name not in get_args(BackendName):
        raise RequestError(f"backend: expected 'auto', 'cpu', 'cuda' or 'numpy', not {name!r}")
    if name == "numpy":
        return Choice(numpy_backend(), _ASKED)
    if name == "cpu":
        return _cpu(_ASKED)
    if name == "cuda":
        cuda = _cuda(os.getpid())
        if isinstance(cuda, str):
            raise BackendError(f"The CUDA back end cannot run: {cuda}. {_CUDA_ADVICE}")
        return Choice(cuda, _ASKED)
    if os.getpid() != _FIRST_PROCESS:
        return _cpu("this process was forked, and CUDA does not survive a fork")
    if request is not None and _is_small(request):
        return _cpu("the job has too little work for the kernels to gain from a GPU")
    cuda = _cuda(os.getpid())
    if isinstance(cuda, str):
        return _cpu(cuda)
    return Choice(cuda, "a CUDA device is usable", _host()[0])


def host_backend(scope: Scope) -> Backend:
    """For a little work on trees that are already read. Only NumPy can call Python functions."""
    return numpy_backend() if any(map(callable, scope.own_functions)) else _host()[0]


def _is_small(request: Request) -> bool:
    return not gains_from_a_gpu(request, cores_given())


def _cpu(reason: str) -> Choice:
    backend, problem = _host()
    return Choice(backend, f"{reason}, and {problem}" if problem else reason)


@cache
def _host() -> tuple[Backend, str]:
    """The fastest back end without a GPU, and why that is only NumPy if it is."""
    try:
        return native_backend(threads=cores_given()), ""
    except NotBuiltError as cause:
        logging.getLogger("permprune").warning(_ON_NUMPY, cause)
        return replace(numpy_backend(), name="cpu"), str(cause)


@cache
def _cuda(process: int) -> Backend | str:
    """The back end or the cause of its absence. A forked child must not use its parent's."""
    try:
        return replace(cuda_backend(), text=_host()[0].text)
    except CudaUnavailableError as cause:
        return str(cause)
