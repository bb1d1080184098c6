"""The libraries that stand in for a GPU."""

import ctypes
import os
import tempfile
from functools import cache
from pathlib import Path

import pytest

from permprune_native.build import build, compile_library, failures
from permprune_native.libraries import FOLDER, NotBuiltError

# Names a folder of libraries that were built with the sanitizers.
SANITIZED = "PERMPRUNE_TEST_SANITIZED"
# Undefined behaviour stops with an illegal instruction, which is far quicker to check for than one
# with a message. Drop the last flag to get the message.
SANITIZER_FLAGS = [
    *("-O2", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
    "-fsanitize-undefined-trap-on-error",
]


@cache
def host_libraries():
    """Their folder. They are brought up to date first, so that no test runs on an old kernel."""
    if SANITIZED in os.environ:
        return Path(os.environ[SANITIZED])
    if causes := failures(build()):
        if os.environ.get("CI") or "no C++ compiler" not in causes:
            raise NotBuiltError(causes)
        pytest.skip(causes)
    return FOLDER


@cache
def warp_library(cuda_source):
    """The very source that CuPy gets, with a thread for each lane."""
    host_libraries()
    header = Path(__file__).with_name("cuda_on_cpu.h").read_text()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "warps.so")
        flags = ["-std=c++20", "-O1", "-fvisibility=default", "-Wall", "-Werror"]
        compile_library(header + cuda_source, path, [*flags, "-Wno-unknown-pragmas"])
        return ctypes.CDLL(str(path))
