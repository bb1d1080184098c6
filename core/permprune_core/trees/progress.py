"""Checkpoints in long computations, at which a caller can show progress, pause or cancel."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

Hook = Callable[[int], None]
_hook: ContextVar[Hook] = ContextVar("hook", default=lambda done: None)


def checkpoint(done: int = 0) -> None:
    """Tells the hook how many trees were finished since the last call. It may block or raise."""
    _hook.get()(done)


@contextmanager
def at_checkpoints(hook: Hook) -> Iterator[None]:
    """Calls `hook` at each checkpoint that this thread passes within the block."""
    token = _hook.set(hook)
    try:
        yield
    finally:
        _hook.reset(token)


def without_progress() -> AbstractContextManager[None]:
    """Counts no trees as finished within the block, for a step that has more work after it."""
    outer = _hook.get()
    return at_checkpoints(lambda done: outer(0))


@contextmanager
def without_collection() -> Iterator[None]:
    """Pauses the garbage collector, which would walk many new, long-lived objects many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass
class Meter:
    """What the engine tells its caller about a job's cost."""

    # Told, once the trees are read, how many operator steps lead from all their nodes to the roots.
    on_path_steps: Callable[[int], None] = lambda steps: None
    tests: int = 0
