"""Compiles the kernels while the package is built. Without a compiler, the build still succeeds."""

import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path[:0] = [str(Path(self.root, folder)) for folder in ("core", "gpu", "native")]
        from permprune_native.build import build, failures

        made = build()
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in made]
        if causes := failures(made):
            self.app.display_warning(f"permprune will be slower than it could be, as {causes}")
        if all(made.values()):
            return
        # The libraries are loaded by ctypes, so they suit every version of Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
