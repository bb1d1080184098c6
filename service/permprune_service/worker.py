"""The process that owns the back end. Each request has a thread, which admits and computes it."""

import gc
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from threading import Lock, Semaphore, Thread
from typing import Any

from permprune import BackendError
from permprune._calls import BackendName, Choice, answer_request, describe, run_request
from permprune._requests import CompareRequest, tree_count
from permprune_core.trees.progress import Meter, at_checkpoints
from permprune_service import frames
from permprune_service.admission import Admitted, admit, run_in_a_child
from permprune_service.monitoring import log, log_to_standard_error
from permprune_service.page import PAGE_ROUTE
from permprune_service.page.submission import READING_SECONDS, admit_form
from permprune_service.refusals import RefusedError, Reply, check_limit, out_of_memory, refused
from permprune_service.settings import Limits, Settings
from permprune_service.sizes import WORK_PER_SECOND, path_work
from permprune_service.turns import Cancelled, Turn, Turns

BackendChooser = Callable[[BackendName], Choice]

_LARGE_BODY_BYTES, _HUGE_BODY_BYTES = 2**20, 2**23
_SWITCH_SECONDS = 0.001  # after each kernel, a short request waits this long for a busy thread
_DROPPED = Reply(0, b"")


def main(channel: socket.socket, settings: Settings, choose: BackendChooser) -> None:
    """Greets the server, and then answers its requests until it has gone."""
    # A signal to the whole process group must not cut short what the server is finishing.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # A child that kept the channel open would hide the worker's death from the server.
    os.register_at_fork(after_in_child=channel.close)
    log_to_standard_error()
    try:
        choice = choose(settings.backend)
    except BackendError as error:
        channel.sendall(frames.encode({"error": str(error)}))
        return
    greeting = {"info": describe(choice, settings.limits).model_dump(), "choice": str(choice)}
    _unlock_cached_properties()
    gc.freeze()
    gc.set_threshold(50_000)  # or a large answer's objects are searched again and again
    sys.setswitchinterval(_SWITCH_SECONDS)
    channel.sendall(frames.encode(greeting))
    try:
        _Worker(channel, choice, settings.limits).listen()
    finally:
        os._exit(0)


def _unlock_cached_properties() -> None:
    """Removes the lock that, before Python 3.12, all instances share for a `cached_property`.

    One request would wait for another's property, and for ever in a child that was forked then.
    """
    for each in gc.get_objects():
        if type(each) is cached_property:
            vars(each)["lock"] = nullcontext()


@dataclass
class _Visit:
    """One request's stay in the worker, from its first frame to its reply."""

    ticket: int
    route: str
    request_id: str
    arrival: float = field(default_factory=time.perf_counter)
    parts: list[bytes] = field(default_factory=list)  # of its body
    turn: Turn = field(default_factory=Turn)
    trees: int = 0  # these two are for the metrics
    tests: int = 0

    def take_body(self) -> bytes:
        body, self.parts = b"".join(self.parts), []
        if self.turn.is_cancelled:
            raise Cancelled
        return body


class _Worker:
    def __init__(self, channel: socket.socket, choice: Choice, limits: Limits) -> None:
        self._channel, self._choice, self._limits = channel, choice, limits
        self._sending = Lock()
        self._reading_forms, self._reading_large_bodies = Semaphore(2), Semaphore(1)
        self._turns = Turns()
        self._unanswered: dict[int, _Visit] = {}  # by ticket

    def listen(self) -> None:
        Thread(target=self._turns.keep_time, daemon=True).start()
        while True:
            self._read_frame()

    def _read_frame(self) -> None:
        head, part = frames.receive(self._channel)
        ticket = head["ticket"]
        if "drop" in head:
            # A request that is computing is answered only once it has stopped.
            if (visit := self._unanswered.get(ticket)) and not self._turns.cancel(visit.turn):
                visit.parts = []
                self._answer(visit, _DROPPED)
            return
        visit = self._unanswered.setdefault(ticket, _Visit(ticket, head["route"], head["id"]))
        visit.parts.append(part)
        if not head["more"]:
            try:
                Thread(target=self._serve, args=(visit,), daemon=True).start()
            except RuntimeError:  # no memory is left for its stack
                self._answer(visit, out_of_memory().reply)

    def _serve(self, visit: _Visit) -> None:
        try:
            outcome = self._admit(visit)
            reply = outcome if isinstance(outcome, Reply) else self._compute(visit, outcome)
        except Cancelled:
            reply = _DROPPED
        except RefusedError as error:
            reply = error.reply
        except MemoryError:
            reply = out_of_memory().reply
        except Exception as error:
            # Its message is not logged, as that could quote the request.
            place = "".join(traceback.format_tb(error.__traceback__))
            log.error("id=%s failed with %s\n%s", visit.request_id, type(error).__name__, place)
            self._exit_if_broken()
            message = "The service failed. Its log has the place, by request id."
            reply = refused(500, "internal", message).reply
        self._answer(visit, reply)

    def _admit(self, visit: _Visit) -> Admitted | Reply:
        """Checks a request outside the turns, so that a refusal waits for no computing."""
        if visit.route == PAGE_ROUTE:  # even a small form may unpack to much
            with self._reading_forms:
                reading = partial(admit_form, visit.take_body(), self._limits)
                return run_in_a_child(reading, READING_SECONDS)
        size = sum(map(len, visit.parts))
        with self._reading_large_bodies if size > _LARGE_BODY_BYTES else nullcontext():
            admitting = partial(admit, visit.route, visit.take_body(), self._limits)
            return run_in_a_child(admitting) if size > _HUGE_BODY_BYTES else admitting()

    def _compute(self, visit: _Visit, admitted: Admitted) -> Reply:
        """Computes a request and writes its reply, in its turns."""
        request: Any = admitted.request
        turn, finished = visit.turn, 0

        def at_checkpoint(done: int) -> None:
            nonlocal finished
            if done and visit.route == PAGE_ROUTE:
                finished += done
                self._send({"ticket": visit.ticket, "progress": [finished, tree_count(request)]})
            turn.wait()

        def count_paths(steps: int) -> None:
            work = admitted.work + path_work(steps, len(request.data.X))
            check_limit(self._limits, "work", work)
            turn.estimate = work / WORK_PER_SECOND

        def warn(tile_bytes: int) -> None:
            log.warning("id=%s out of memory: tiles of %d bytes", visit.request_id, tile_bytes)

        turn.estimate = admitted.work / WORK_PER_SECOND
        self._turns.join(turn)
        try:
            turn.wait()
            backend, meter = self._choice.backend_for(request), Meter(count_paths)
            with at_checkpoints(at_checkpoint):
                body = admitted.write(answer_request(backend, request, meter, warn))
        finally:
            self._turns.leave(turn)
        visit.trees, visit.tests = tree_count(request), meter.tests
        return Reply(200, body)

    def _exit_if_broken(self) -> None:
        """Ends the process if even a trifle fails, as only a new one can use the device again."""
        trifle = CompareRequest.model_validate({"reference": [1], "candidates": [[1]]})
        try:
            run_request(self._choice.backend, trifle)
        except Exception:
            log.error("the back end is broken, so the worker stops")
            os._exit(1)  # without waiting for threads, or for the device

    def _answer(self, visit: _Visit, reply: Reply) -> None:
        """Sends a request's reply, unless it has had one. A dropped request gets one too."""
        if self._unanswered.pop(visit.ticket, None):
            computing = visit.turn.spent
            waiting = time.perf_counter() - visit.arrival - computing
            head = {"ticket": visit.ticket, "status": reply.status}
            counts = {"trees": visit.trees, "tests": visit.tests}
            self._send(head | counts | {"computing": computing, "waiting": waiting}, reply.body)

    def _send(self, head: frames.Head, body: bytes = b"") -> None:
        for frame in frames.split(head, body):
            with self._sending:
                self._channel.sendall(frame)
            time.sleep(0)  # lets another reply take the lock
