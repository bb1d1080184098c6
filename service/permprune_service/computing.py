"""One admitted request on the back end, with what can go wrong there."""

import traceback
from dataclasses import dataclass
from typing import Any

from permprune._internal import (
    Backend,
    CompareRequest,
    Meter,
    answer_compare,
    answered,
    checkpoint,
    tree_count,
    within_memory,
)
from permprune_service import refusals
from permprune_service.admission import ROUTES, Admitted
from permprune_service.logs import log
from permprune_service.refusals import RefusedError, Reply, check_limit
from permprune_service.sizes import WORK_PER_SECOND, path_work


class BrokenBackendError(Exception):
    """Only a new process can use the device again."""


@dataclass
class Computation:
    admitted: Admitted
    request_id: str
    limits: dict[str, int]
    path_work: int = 0  # what the depth of its trees adds, once they are read

    def seconds(self) -> float:
        return (self.admitted.work + self.path_work) / WORK_PER_SECOND

    def reply(self, backend: Backend) -> Reply:
        meter, answer = Meter(self._count_paths), ROUTES[self.admitted.route].answer
        request, write = self.admitted.request, self.admitted.write or _as_json
        try:
            response = within_memory(answer, backend, request, meter, self._warn)
            usage = {"trees": tree_count(request), "tests": meter.tests}
            return Reply(200, write(response), usage)
        except RefusedError as refusal:
            return refusal.reply
        except MemoryError:
            return refusals.out_of_memory().reply
        except Exception as error:
            log_failure(self.request_id, error)
            _check(backend)
            return refusals.unexpected_failure().reply

    def _count_paths(self, steps: int) -> None:
        request = self.admitted.request
        assert not isinstance(request, CompareRequest)
        self.path_work = path_work(steps, len(request.data.X))
        check_limit(self.limits, "work", self.admitted.work + self.path_work)

    def _warn(self, tile_bytes: int) -> None:
        log.warning("id=%s out of memory: tiles of %d bytes", self.request_id, tile_bytes)


def _as_json(response: Any) -> bytes:
    """Result by result, as no other thread can run while pydantic writes."""
    parts = [
        response.model_copy(update={"results": []}).model_dump_json().encode().removesuffix(b"]}")
    ]
    for number, result in enumerate(response.results):
        parts += (b"," * bool(number), result.__pydantic_serializer__.to_json(result))
        checkpoint()
    return b"".join([*parts, b"]}"])


def log_failure(request_id: str, error: BaseException) -> None:
    """Without the error's message, which could quote the request."""
    place = "".join(traceback.format_tb(error.__traceback__))
    log.error("id=%s failed with %s\n%s", request_id, type(error).__name__, place)


def _check(backend: Backend) -> None:
    trifle = CompareRequest.model_validate({"reference": [1], "candidates": [[1]]})
    try:
        answered(answer_compare, backend, trifle)
    except Exception as error:
        raise BrokenBackendError from error
