"""Serves on a back end that fails when `y[0]` asks it to, as a real device can."""

import os
import time

from permprune._backends import Choice
from permprune_cpu import CpuBackend
from permprune_service.server import serve
from permprune_service.settings import Settings

NEEDS_SMALL_TILES, NEVER_FITS, BREAKS_THE_DEVICE, HAS_A_BUG, HANGS, EXITS = range(1001, 1007)


class FaultyBackend(CpuBackend):
    broken = False

    def upload(self, array):
        if FaultyBackend.broken:
            raise RuntimeError("an illegal memory access was encountered")
        return super().upload(array)

    def forward(self, rows, batch):
        wish = rows.target[0]
        if wish == NEVER_FITS or (wish == NEEDS_SMALL_TILES and self.tile_bytes > 2**20):
            raise MemoryError
        if wish in (BREAKS_THE_DEVICE, HAS_A_BUG):
            FaultyBackend.broken = wish == BREAKS_THE_DEVICE
            raise RuntimeError(f"row zero is {wish}")
        if wish == HANGS:
            time.sleep(1000)
        if wish == EXITS:
            os._exit(9)
        return super().forward(rows, batch)


def choose(name):
    return Choice(FaultyBackend(), "this is a test")


if __name__ == "__main__":
    serve(Settings(), choose)
