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
    "AVX2": "-mavx2 -mprefer-vector-width=256",
    "AVX-512": "-mavx512f -mavx512dq -mavx512vl -mavx512bw -mprefer-vector-width=512",
}
INSTALL_A_COMPILER = "For the fast path, install g++ or clang++, and then install permprune again"
_REBUILD = "Run: python -m permprune_native.build"


class NotBuiltError(Exception):
    """The message is the cause, and what to do about it."""


def own_file(name: str) -> str:
    return f'#line 1 "{name}"\n{(HERE / name).read_text(encoding="utf-8")}'


@cache
def kernels_source() -> str:
    return kernel_source(own_file("schedule.h") + own_file("lanes_host.h"))


def file_name(name: str, source: str) -> str:
    """Returns a name with the source's digest, so that a library never meets other Python code."""
    return f"{name}-{hashlib.sha256(source.encode()).hexdigest()[:16]}.so"


def failure_note(library: Path) -> Path:
    """Returns the file that stands in for a library that did not compile, and says why."""
    return library.with_suffix(".failed")


@cache
def load(name: str, source: str, folder: Path = FOLDER) -> ctypes.CDLL:
    path = folder / file_name(name, source)
    if not path.exists():
        if failure_note(path).exists():
            raise NotBuiltError(failure_note(path).read_text(encoding="utf-8"))
        if any(folder.glob(f"{name}-*.so")):
            raise NotBuiltError(f"the compiled kernels are older than their source. {_REBUILD}")
        raise NotBuiltError(
            f"the kernels were not compiled when permprune was installed. {INSTALL_A_COMPILER}"
        )
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise NotBuiltError(f"the compiled kernels do not load: {error}") from error


def usable_instruction_sets(folder: Path = FOLDER) -> list[str]:
    best = load("portable", kernels_source(), folder).best_instruction_set()
    names = list(INSTRUCTION_SETS)[: best + 1]
    return [name for name in names if (folder / file_name(name, kernels_source())).exists()]
