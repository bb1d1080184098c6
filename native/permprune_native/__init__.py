"""The kernels compiled for the host, and the compiled text reader and printer. Internal."""

import logging
from dataclasses import replace
from pathlib import Path

from permprune_core.backend.steps import Backend
from permprune_gpu import kernel_backend
from permprune_native.host import HostDevice
from permprune_native.libraries import (
    FOLDER,
    NotBuiltError,
    kernels_source,
    load,
    usable_instruction_sets,
)
from permprune_native.text import NativeText, text_source

__all__ = ["NotBuiltError", "native_backend"]
_TEXT_IN_PYTHON = "permprune has its kernels, but reads and writes text more slowly, as %s"


def native_backend(
    tile_bytes: int = 2**25,
    threads: int = 1,
    instruction_set: str | None = None,
    folder: Path = FOLDER,
) -> Backend:
    """Loads the kernels, by default the best for this processor, or raises `NotBuiltError`."""
    instruction_set = instruction_set or usable_instruction_sets(folder)[-1]
    device = HostDevice(load(instruction_set, kernels_source(), folder), threads)
    unit = "threads" if threads > 1 else "thread"
    description = f"compiled kernels, {instruction_set}, {threads} {unit}"
    backend = kernel_backend("cpu", description, device, tile_bytes)
    try:
        return replace(backend, text=NativeText(load("text", text_source(), folder)))
    except NotBuiltError as cause:
        logging.getLogger("permprune").warning(_TEXT_IN_PYTHON, cause)
        return backend
