"""Sharing the processor's cores between our threads and those of BLAS."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any


def cores_given() -> int:
    """OMP_NUM_THREADS limits NumPy's BLAS too, and process pools set it for their workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController  # a bare GPU host never gets here

    return ThreadpoolController()


class _BlasLimit:
    """The limit holds for the whole process, so overlapping calls share it until the last ends."""

    def __init__(self) -> None:
        self._lock, self._holders, self._undo = Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                share = max(1, cores_given() // threads)
                self._undo.enter_context(_thread_pools().limit(limits=share, user_api="blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


shared_by = _BlasLimit()
