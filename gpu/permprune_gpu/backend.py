"""The steps of this package on one device, gathered as a `Backend`."""

from permprune_core.backend.steps import Backend
from permprune_gpu.counting import KernelTests
from permprune_gpu.decisions import KernelDecisions
from permprune_gpu.device import Device
from permprune_gpu.fitting import KernelFitting
from permprune_gpu.formulas import KernelFormulas
from permprune_gpu.rounds import KernelRounds


def kernel_backend(name: str, description: str, device: Device, tile_bytes: int) -> Backend:
    steps = (
        KernelFormulas(device),
        KernelDecisions(device),
        KernelTests(device),
        KernelFitting(device, tile_bytes),
    )
    return Backend(
        name, description, tile_bytes, *steps, KernelRounds(device), release=device.release
    )
