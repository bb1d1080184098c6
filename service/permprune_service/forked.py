"""Admits a large body in a child process, as parsing it would hold up every thread of this one."""

import os
import pickle
from typing import NoReturn

from permprune._internal import Request
from permprune_service.admission import admit
from permprune_service.refusals import RefusedError, Reply


def admit_in_a_child(
    route: str, body: bytes, limits: dict[str, int]
) -> tuple[Request, int] | Reply:
    """Gives what `admit` does, or its refusal."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.close(reading)
        _admit_into(writing, route, body, limits)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            outcome = pickle.load(pipe)  # noqa: S301  # the child's own objects, not the user's text
    except (EOFError, pickle.UnpicklingError):
        raise MemoryError from None  # the system has killed it
    finally:
        os.waitpid(child, 0)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _admit_into(descriptor: int, route: str, body: bytes, limits: dict[str, int]) -> NoReturn:
    """It touches neither the device nor a lock that another thread might have held."""
    outcome: object
    try:
        try:
            outcome = request, _ = admit(route, body, limits)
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
