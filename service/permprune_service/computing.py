"""One admitted request on the back end, with what can go wrong there."""

import copy
import traceback
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from permprune._answers import Backend, Work
from permprune._requests import Request
from permprune_service import refusals
from permprune_service.admission import ROUTES
from permprune_service.logs import log
from permprune_service.refusals import Reply

_SMALLEST_TILE_BYTES = 2**16


class BrokenBackendError(Exception):
    """Only a new process can use the device again."""


@dataclass
class Computation:
    route: str
    request: Request
    request_id: str
    tests: list[int] = field(default_factory=list)  # a list, as several threads may add to it

    def reply(self, backend: Backend) -> Work[Reply]:
        tile_bytes = backend.tile_bytes
        while True:
            try:
                response = yield from ROUTES[self.route].answer(
                    self._metered(backend, tile_bytes), self.request
                )
                usage = {"trees": len(getattr(self.request, "trees", ())), "tests": sum(self.tests)}
                return Reply(200, response.model_dump_json().encode(), usage)
            except MemoryError:
                # No result depends on the tile size, so starting again changes only the time.
                if (tile_bytes := tile_bytes // 4) < _SMALLEST_TILE_BYTES:
                    return refusals.out_of_memory().reply
                log.warning("id=%s out of memory: tiles of %d bytes", self.request_id, tile_bytes)
            except Exception as error:
                log_failure(self.request_id, error)
                _check(backend)
                return refusals.unexpected_failure().reply

    def _metered(self, backend: Backend, tile_bytes: int) -> Backend:
        def integers(differences: Any) -> Any:  # every permutation test begins here
            self.tests.append(differences.shape[0])
            return backend.integers(differences)

        own: Any = copy.copy(backend)
        own.tile_bytes, own.integers = tile_bytes, integers
        return own


def log_failure(request_id: str, error: BaseException) -> None:
    """Without the error's message, which could quote the request."""
    place = "".join(traceback.format_tb(error.__traceback__))
    log.error("id=%s failed with %s\n%s", request_id, type(error).__name__, place)


def _check(backend: Backend) -> None:
    try:
        backend.sums(backend.upload(np.ones((1, 1))))
    except Exception as error:
        raise BrokenBackendError from error
