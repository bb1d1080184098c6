"""The process that owns the back end. It admits requests, and computes them by turns."""

import gc
import os
import signal
import socket
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Lock, Thread
from typing import Any

from permprune import BackendError
from permprune._internal import (
    Backend,
    Choice,
    CompareRequest,
    Meter,
    answer_compare,
    answered,
    at_checkpoints,
    checkpoint,
    describe,
    tree_count,
    within_memory,
)
from permprune_service import frames, monitoring, refusals
from permprune_service.admission import ROUTES, Admitted, admit, in_a_child
from permprune_service.frames import Head
from permprune_service.monitoring import log
from permprune_service.page import ROUTE as PAGE
from permprune_service.page.submission import READING_SECONDS, admit_form
from permprune_service.refusals import RefusedError, Reply, check_limit
from permprune_service.sizes import WORK_PER_SECOND, path_work
from permprune_service.turns import Cancelled, Turn, Turns

_LARGE_BODY_BYTES, _HUGE_BODY_BYTES = 2**20, 2**23
_SWITCH_SECONDS = 0.001  # after each kernel, a short request waits this long for a busy thread
_DROPPED = Reply(0, b"")


def main(channel: socket.socket, choose: Callable[[], Choice], limits: dict[str, int]) -> None:
    # A signal to the whole process group must not cut short what the server is finishing.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # A child that kept the channel open would hide the worker's death from the server.
    os.register_at_fork(after_in_child=channel.close)
    monitoring.configure()
    try:
        choice = choose()
    except BackendError as error:
        channel.sendall(frames.opening({"error": str(error)}))
        return
    greeting = {"info": describe(choice, limits).model_dump(), "choice": str(choice)}
    gc.freeze()
    gc.set_threshold(50_000)  # or a large answer's objects are searched again and again
    sys.setswitchinterval(_SWITCH_SECONDS)
    channel.sendall(frames.opening(greeting))
    _Worker(channel, choice, limits).run()


class _Worker:
    def __init__(self, channel: socket.socket, choice: Choice, limits: dict[str, int]) -> None:
        self._channel, self._choice, self._limits = channel, choice, limits
        self._sending = Lock()
        self._turns = Turns()
        self._arrivals: dict[int, float] = {}  # of the requests that are still wanted

    def run(self) -> None:
        Thread(target=self._listen, daemon=True).start()
        self._turns.keep_time()

    def _listen(self) -> None:
        """Admits beside the computing, so that a refusal waits for no tile."""
        large, forms = ThreadPoolExecutor(1), ThreadPoolExecutor(2)
        arriving = defaultdict[int, list[bytes]](list)
        try:
            while True:
                head, part = frames.receive(self._channel)
                ticket = head["ticket"]
                if "route" not in head:
                    arriving.pop(ticket, None)
                    self._drop(ticket)
                    continue
                self._arrivals.setdefault(ticket, time.perf_counter())
                arriving[ticket].append(part)
                if head["more"]:
                    continue
                if head["route"] == PAGE:  # even a small one may unpack to much
                    forms.submit(self._admit, head, arriving.pop(ticket))
                elif sum(map(len, arriving[ticket])) > _LARGE_BODY_BYTES:
                    large.submit(self._admit, head, arriving.pop(ticket))
                else:
                    self._admit(head, arriving.pop(ticket))
        finally:
            os._exit(0)  # the server has gone

    def _admit(self, head: Head, parts: list[bytes]) -> None:
        ticket = head["ticket"]
        if ticket not in self._arrivals:  # it was dropped while it waited
            return None
        try:
            body = b"".join(parts)
            parts.clear()
            if isinstance(outcome := self._admitted(head["route"], body), Reply):
                return self._answer(ticket, outcome)
        except RefusedError as refusal:
            return self._answer(ticket, refusal.reply)
        except MemoryError:
            return self._answer(ticket, refusals.out_of_memory().reply)
        except Exception as error:
            log_failure(head["id"], error)
            return self._answer(ticket, refusals.unexpected_failure().reply)
        try:
            return Thread(target=self._compute, args=(head, outcome), daemon=True).start()
        except RuntimeError:  # no memory is left for its stack
            return self._answer(ticket, refusals.out_of_memory().reply)

    def _admitted(self, route: str, body: bytes) -> Admitted | Reply:
        if route == PAGE:
            return in_a_child(partial(admit_form, body, self._limits), READING_SECONDS)
        admitting = partial(admit, route, body, self._limits)
        return in_a_child(admitting) if len(body) > _HUGE_BODY_BYTES else admitting()

    def _compute(self, head: Head, admitted: Admitted) -> None:
        """Runs one request in its turns, and answers it."""
        ticket, finished = head["ticket"], 0
        computation = Computation(admitted, head["id"], self._limits)
        turn = Turn(computation.seconds)

        def at_checkpoint(done: int) -> None:
            nonlocal finished
            if done and head["route"] == PAGE:
                finished += done
                progress = [finished, tree_count(admitted.request)]
                self._send({"ticket": ticket, "progress": progress}, b"")
            turn.wait()

        self._turns.join(ticket, turn)
        if ticket not in self._arrivals:  # it was dropped while it was admitted
            self._turns.cancel(ticket)
        try:
            turn.wait()
            with at_checkpoints(at_checkpoint):
                reply = computation.reply(self._choice.backend_for(admitted.request))
        except Cancelled:
            reply = _DROPPED
        except BrokenBackendError:
            monitoring.log.error("the back end is broken, so the worker stops")
            os._exit(1)  # without waiting for threads, or for the device
        finally:
            self._turns.leave(ticket)
        self._answer(ticket, reply, turn.spent)

    def _drop(self, ticket: int) -> None:
        """Stops a request. One that is computing is answered only once it has stopped."""
        if not self._turns.cancel(ticket):
            self._answer(ticket, _DROPPED)
            self._turns.cancel(ticket)  # in case it joined meanwhile

    def _answer(self, ticket: int, reply: Reply, computing: float = 0.0) -> None:
        """Every request is answered exactly once, also one that was dropped."""
        if (arrival := self._arrivals.pop(ticket, None)) is None:
            return
        times = {"computing": computing, "waiting": time.perf_counter() - arrival - computing}
        head = {"ticket": ticket, "status": reply.status, "usage": reply.usage | times}
        if len(reply.body) > _LARGE_BODY_BYTES:
            Thread(target=self._send, args=(head, reply.body), daemon=True).start()
        else:
            self._send(head, reply.body)

    def _send(self, head: Head, body: bytes) -> None:
        for opening, part in frames.parts(head, body):
            with self._sending:
                self._channel.sendall(opening)
                self._channel.sendall(part)
            time.sleep(0)  # lets another reply take the lock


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
