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
    INSTALL_A_COMPILER,
    INSTRUCTION_SETS,
    NotBuiltError,
    failure_note,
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
# g++ would clear lanes with a string instruction, which costs more than summing a warp of rows.
_IF_KNOWN = "-fno-tree-loop-distribute-patterns"
_LONGEST_LOG = 4000


def compile_library(source: str, path: Path, flags: Sequence[str] = ()) -> None:
    unfinished = path.with_suffix(f".{os.getpid()}.part")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    command = [*compiler, *_FLAGS, *flags, "-x", "c++", "-", "-o", str(unfinished)]
    try:
        trial = [*compiler, _IF_KNOWN, "-E", "-x", "c++", "-"]
        if subprocess.run(trial, input=b"", capture_output=True, check=False).returncode == 0:
            command.append(_IF_KNOWN)
        subprocess.run(command, input=source.encode(), capture_output=True, check=True)
    except OSError as error:
        raise NotBuiltError(f"there is no C++ compiler ({error}). {INSTALL_A_COMPILER}") from error
    except subprocess.CalledProcessError as error:
        log = error.stderr.decode(errors="replace").strip()[:_LONGEST_LOG]
        raise NotBuiltError(f"{compiler[0]} could not compile {path.name}:\n{log}") from error
    unfinished.replace(path)


def build(folder: Path = FOLDER, flags: Sequence[str] = ()) -> dict[Path, str]:
    """Builds what is missing or out of date, and removes what that replaces.

    Gives each file that it leaves. A library comes with no text, and a failure note with its cause.
    """
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    names = list(INSTRUCTION_SETS) if is_x86 else ["portable"]
    sources = dict.fromkeys(names, kernels_source()) | {"text": text_source()}

    def build_one(name: str) -> tuple[Path, str]:
        path = folder / file_name(name, sources[name])
        own_flags = INSTRUCTION_SETS.get(name, "").split()
        try:
            if not path.exists():
                compile_library(sources[name], path, [*own_flags, *flags])
        except NotBuiltError as cause:
            failure_note(path).write_text(str(cause), encoding="utf-8")
            return failure_note(path), str(cause)
        return path, ""

    folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool:
        made = dict(pool.map(build_one, sources))
    for stale in {*folder.glob("*.so"), *folder.glob("*.failed")} - made.keys():
        stale.unlink()
    return made


def failures(made: dict[Path, str]) -> str:
    """Lists each different cause of failure once."""
    return "\n".join(dict.fromkeys(filter(None, made.values())))


if __name__ == "__main__":
    if causes := failures(build()):
        sys.exit(f"Not everything was compiled, as {causes}")
