"""Compiles the libraries. It needs only NumPy and g++ or clang++, or whichever CXX names.

Installing runs it. In a bare checkout, run: python -m permprune_native.build
"""

import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from permprune_native.libraries import (
    FOLDER,
    INSTRUCTION_SETS,
    NotBuiltError,
    file_name,
    kernels_source,
)
from permprune_native.text import text_source

# Every operation must round as NumPy's does, so there is no -ffast-math and no contraction.
# Without errno and traps, the compiler may vectorise square roots and selections.
_FLAGS = (
    "-std=c++17 -O3 -shared -fPIC -pthread -fvisibility=hidden -fopenmp-simd "
    "-ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing"
).split()


def compile_library(source: str, path: Path, flags: Sequence[str] = ()) -> None:
    unfinished = path.with_suffix(f".{os.getpid()}.part")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    command = [*compiler, *_FLAGS, *flags, "-x", "c++", "-", "-o", str(unfinished)]
    try:
        subprocess.run(command, input=source.encode(), capture_output=True, check=True)
    except OSError as error:
        raise NotBuiltError(f"there is no C++ compiler: {error}") from error
    except subprocess.CalledProcessError as error:
        log = error.stderr.decode(errors="replace")[:4000]
        raise NotBuiltError(f"{compiler[0]} failed:\n{log}") from error
    unfinished.replace(path)


def build(folder: Path = FOLDER, flags: Sequence[str] = ()) -> list[Path]:
    """Builds what is missing or out of date, and removes what that replaces."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    names = list(INSTRUCTION_SETS) if is_x86 else ["portable"]
    sources = dict.fromkeys(names, kernels_source()) | {"text": text_source()}
    paths = {name: folder / file_name(name, source) for name, source in sources.items()}

    def build_one(name: str) -> None:
        own_flags = INSTRUCTION_SETS.get(name, "").split()
        compile_library(sources[name], paths[name], [*own_flags, *flags])

    folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(build_one, [name for name, path in paths.items() if not path.exists()]))
    for stale in set(folder.glob("*.so")) - set(paths.values()):
        stale.unlink()
    return list(paths.values())


if __name__ == "__main__":
    try:
        build()
    except NotBuiltError as cause:
        sys.exit(f"The kernels were not compiled, as {cause}")
