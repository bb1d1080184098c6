"""The shared libraries: their sources, their names, and loading them."""

import ctypes
import hashlib
from functools import cache
from pathlib import Path

from permprune_gpu.source import kernel_source

HERE = Path(__file__).parent
FOLDER = HERE / "lib"

# From the least to the most demanding, each with its compiler flags.
INSTRUCTION_SETS = {
    "portable": "",
    "AVX2": "-mavx2",
    "AVX-512": "-mavx512f -mavx512dq -mavx512vl -mavx512bw -mprefer-vector-width=512",
}


class NotBuiltError(Exception):
    """The message is the cause."""


def own_file(name: str) -> str:
    return f'#line 1 "{name}"\n{(HERE / name).read_text(encoding="utf-8")}'


@cache
def kernels_source() -> str:
    return kernel_source(own_file("schedule.h") + own_file("lanes_host.h"))


def file_name(name: str, source: str) -> str:
    """It holds the source's digest, so that a library is never run with other Python code."""
    return f"{name}-{hashlib.sha256(source.encode()).hexdigest()[:16]}.so"


@cache
def load(name: str, source: str, folder: Path = FOLDER) -> ctypes.CDLL:
    path = folder / file_name(name, source)
    if not path.exists():
        is_stale = any(folder.glob(f"{name}-*.so"))
        raise NotBuiltError(
            "the compiled kernels are older than their source"
            if is_stale
            else "the kernels were not compiled when permprune was installed"
        )
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise NotBuiltError(f"the compiled kernels do not load: {error}") from error


def usable_instruction_sets(folder: Path = FOLDER) -> list[str]:
    best = load("portable", kernels_source(), folder).best_instruction_set()
    return list(INSTRUCTION_SETS)[: best + 1]
