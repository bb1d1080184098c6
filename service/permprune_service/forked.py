"""Admits a large body in a child process, as parsing it would hold up every thread of this one."""

import os
import pickle
import signal
from collections.abc import Callable
from typing import NoReturn

from permprune_service.admission import Admitted
from permprune_service.refusals import RefusedError, Reply, slow_to_read

Admitting = Callable[[], Admitted | Reply]


def in_a_child(admitting: Admitting, seconds: int = 0) -> Admitted | Reply:
    """Gives what `admitting` does, or its refusal. With `seconds`, it may take only so long."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.close(reading)
        signal.alarm(seconds)
        _admit_into(writing, admitting)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            outcome = pickle.load(pipe)  # noqa: S301  # the child's own objects, not the user's text
    except (EOFError, pickle.UnpicklingError):
        outcome = MemoryError()  # the system has killed it
    finally:
        _, status = os.waitpid(child, 0)
    if os.waitstatus_to_exitcode(status) == -signal.SIGALRM:
        raise slow_to_read(seconds)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _admit_into(descriptor: int, admitting: Admitting) -> NoReturn:
    """It touches neither the device nor a lock that another thread might have held."""
    outcome: object
    try:
        try:
            outcome = admitting()
            if isinstance(outcome, Admitted):
                request = outcome.request
                for cached in vars(request).keys() - type(request).model_fields.keys():
                    del vars(request)[cached]
        except RefusedError as refusal:
            outcome = refusal.reply
        except Exception as error:
            outcome = error
        with os.fdopen(descriptor, "wb") as pipe:
            pickle.dump(outcome, pipe, pickle.HIGHEST_PROTOCOL)
    finally:
        os._exit(0)
