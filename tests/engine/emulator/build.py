"""Builds the kernels' source as a shared library, with a launcher for each kernel."""

import ctypes
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

SANITIZE = "PERMPRUNE_TEST_SANITIZE"
_SANITIZER_FLAGS = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def signatures(source):
    """Each kernel's parameter types, without `const`."""
    return {
        name: [" ".join(p.replace("const ", "").split()[:-1]) for p in parameters.split(",")]
        for name, parameters in re.findall(r"^KERNEL (\w+)\(([^)]*)\)", source, re.MULTILINE)
    }


def _launcher(name, types):
    parameters = ", ".join(f"{c_type} p{number}" for number, c_type in enumerate(types))
    arguments = ", ".join(f"p{number}" for number in range(len(types)))
    return (
        f'extern "C" void launch_{name}(unsigned blocks, unsigned block_threads, {parameters})'
        f"{{ run_grid(blocks, block_threads, [&] {{ {name}({arguments}); }}); }}"
    )


@cache
def build(source):
    launchers = [_launcher(name, types) for name, types in signatures(source).items()]
    flags = _SANITIZER_FLAGS if os.environ.get(SANITIZE) else ["-O2"]
    header = Path(__file__).with_name("cuda_on_cpu.h")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "kernels.so"
        command = ["g++", "-std=c++20", "-shared", "-fPIC", "-ffp-contract=off", "-Wall", "-Werror"]
        command += [*flags, "-include", header, "-x", "c++", "-", "-o", library]
        # The sanitizer's runtime is for the kernels, not for the compiler.
        environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
        text = "\n".join([source, *launchers])
        subprocess.run(command, input=text, text=True, check=True, env=environment)
        return ctypes.CDLL(str(library))
