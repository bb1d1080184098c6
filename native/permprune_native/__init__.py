"""The kernels compiled for the host, and the compiled text reader and printer. Internal."""

from permprune_native.backend import native_backend
from permprune_native.libraries import NotBuiltError

__all__ = ["NotBuiltError", "native_backend"]
