"""Choosing a back end, and saying why."""

from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

from permprune._errors import BackendError, RequestError
from permprune_core.backend import Backend
from permprune_cpu import CpuBackend, cores_given

BackendName = Literal["auto", "cpu", "cuda"]

_CUDA_ADVICE = (
    "It needs an NVIDIA GPU, a driver for CUDA 13, and CuPy. "
    'In a clone of permprune, run: pip install ".[cuda]"'
)


@dataclass(frozen=True)
class Choice:
    backend: Backend
    reason: str

    def __str__(self) -> str:
        return f"Back end: {self.backend.name} ({self.backend.device}), because {self.reason}."


@cache
def choose_backend(name: BackendName) -> Choice:
    if name not in get_args(BackendName):
        raise RequestError(f"backend: expected 'auto', 'cpu' or 'cuda', not {name!r}")
    if name == "cpu":
        return Choice(CpuBackend(threads=cores_given()), "it was asked for")
    from permprune_gpu import CudaBackend, CudaUnavailableError

    try:
        reason = "it was asked for" if name == "cuda" else "a CUDA device is usable"
        return Choice(CudaBackend(), reason)
    except CudaUnavailableError as cause:
        if name == "cuda":
            raise BackendError(f"The CUDA back end cannot run: {cause}. {_CUDA_ADVICE}") from cause
        return Choice(CpuBackend(threads=cores_given()), str(cause))
