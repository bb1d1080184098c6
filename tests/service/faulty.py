"""Serves on a back end that fails when `y[0]` asks it to, as a real device can."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

from permprune._calls import Choice
from permprune_core.trees.progress import checkpoint
from permprune_gpu import kernel_backend
from permprune_gpu.formulas import KernelFormulas
from permprune_native.host import HostDevice
from permprune_native.libraries import kernels_source, load, usable_instruction_sets
from permprune_service.server import serve
from permprune_service.settings import Settings

NEEDS_SMALL_TILES, NEVER_FITS, BREAKS_THE_DEVICE, HAS_A_BUG, HANGS, EXITS = range(1001, 1007)
# The folder that PERMPRUNE_GATE names lets a test order events without a clock. This wish makes the
# file `reached`, and works on until `open` exists. While `hold` exists, no worker can start.
WAITS_AT_THE_GATE = 1007


def gate(name):
    return Path(os.environ["PERMPRUNE_GATE"], name)


class FaultyDevice(HostDevice):
    broken = False

    def run(self, kernel, groups, arguments):
        if FaultyDevice.broken:
            raise RuntimeError("an illegal memory access was encountered")
        return super().run(kernel, groups, arguments)


@dataclass(frozen=True)
class FaultyFormulas(KernelFormulas):
    def evaluate(self, rows, batch, spent):
        wish = rows.stored.struct.fields["target"].array.flat[0]
        if wish == NEVER_FITS or (wish == NEEDS_SMALL_TILES and len(batch) > 4):
            raise MemoryError
        if wish in (BREAKS_THE_DEVICE, HAS_A_BUG):
            FaultyDevice.broken = wish == BREAKS_THE_DEVICE
            raise RuntimeError(f"row zero is {wish}")
        if wish == HANGS:
            time.sleep(1000)
        if wish == EXITS:
            os._exit(9)
        while wish == WAITS_AT_THE_GATE and not gate("open").exists():
            gate("reached").touch()
            time.sleep(0.01)
            checkpoint()
        return super().evaluate(rows, batch, spent)


def choose(name):
    while "PERMPRUNE_GATE" in os.environ and gate("hold").exists():
        time.sleep(0.01)
    device = FaultyDevice(load(usable_instruction_sets()[-1], kernels_source()), 1)
    backend = kernel_backend("cpu", "a faulty device", device, 2**25)
    return Choice(replace(backend, formulas=FaultyFormulas(device)), "this is a test")


if __name__ == "__main__":
    serve(Settings(), choose)
