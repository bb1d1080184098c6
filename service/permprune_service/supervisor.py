"""The server's side of the worker: sends it requests, and replaces it when it dies."""

import asyncio
import multiprocessing
import socket
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count

from permprune import BackendError
from permprune._internal import BackendName, Choice, Info, choose_backend
from permprune_service import frames, refusals
from permprune_service.monitoring import Metrics, log
from permprune_service.refusals import Reply
from permprune_service.settings import Settings

_LONGEST_PAUSE_SECONDS = 30
_CHUNK_BYTES = 2**20


def _work(channel: socket.socket, choose: Callable[[], Choice], limits: dict[str, int]) -> None:
    from permprune_service import worker  # with the file readers, which the server does not need

    worker.main(channel, choose, limits)


class Supervisor:
    info: Info

    def __init__(
        self,
        settings: Settings,
        metrics: Metrics,
        choose: Callable[[BackendName], Choice] = choose_backend,
    ) -> None:
        self._settings, self._metrics, self._choose = settings, metrics, choose
        self._has_had_gpu = False
        self._tickets = count()
        self._pending: dict[int, asyncio.Future[Reply]] = {}
        self._outbox: asyncio.Queue[tuple[frames.Part, Iterator[frames.Part]]] = asyncio.Queue()
        self._progress: dict[int, tuple[str, list[int]]] = {}  # by ticket, with its request's id
        self.ready = False

    async def start(self) -> None:
        """Raises `BackendError` if the worker cannot use the back end."""
        ours, theirs = socket.socketpair()
        arguments = (theirs, partial(self._choose, self._settings.backend), self._settings.limits)
        # CUDA does not survive a fork.
        spawn = multiprocessing.get_context("spawn")
        self._process = spawn.Process(target=_work, args=arguments, name="permprune-worker")
        with theirs:
            self._process.start()
        self._reader, self._writer = await asyncio.open_connection(sock=ours, limit=_CHUNK_BYTES)
        try:
            greeting, _ = await frames.read(self._reader)
        except (EOFError, OSError):
            greeting = {"error": "The worker stopped while it was starting."}
        if self._has_had_gpu and "info" in greeting and greeting["info"]["backend"] != "cuda":
            # A later worker must not fall back to the CPU unnoticed.
            greeting = {"error": f"The GPU is no longer usable. {greeting['choice']}"}
        if "error" in greeting:
            await self.stop()
            raise BackendError(greeting["error"])
        self.info = Info.model_validate(greeting["info"])
        self._has_had_gpu = self.info.backend == "cuda"
        self._outbox, self.ready = asyncio.Queue(), True
        log.info("worker pid=%s is ready. %s", self._process.pid, greeting["choice"])

    async def stop(self) -> None:
        self.ready = False
        for answer in self._pending.values():
            answer.set_result(refusals.no_worker().reply)
        self._pending.clear()
        self._writer.close()
        self._process.kill()
        await asyncio.to_thread(self._process.join)

    async def keep_running(self) -> None:
        while True:
            await self._relay()
            self._metrics.restarts.inc()
            await self.stop()
            log.error("worker pid=%s stopped with %s", self._process.pid, self._process.exitcode)
            for failures in count():
                try:
                    await self.start()
                    break
                except (BackendError, OSError) as error:
                    log.error("no new worker yet: %s", error)
                    await asyncio.sleep(min(2**failures, _LONGEST_PAUSE_SECONDS))

    async def compute(self, route: str, body: bytes, request_id: str) -> Reply:
        """Cancelling this stops the work."""
        if not self.ready:
            raise refusals.no_worker()
        ticket, loop = next(self._tickets), asyncio.get_running_loop()
        answer = self._pending[ticket] = loop.create_future()
        parts = frames.parts({"ticket": ticket, "route": route, "id": request_id}, body)
        # Taking its first part now makes sure that the worker hears of it before it is dropped.
        self._outbox.put_nowait((next(parts), parts))
        self._progress[ticket] = request_id, []
        try:
            return await asyncio.shield(answer)
        except asyncio.CancelledError:
            if not answer.done():
                parts.close()
                notice = frames.parts({"ticket": ticket}, b"")
                self._outbox.put_nowait((next(notice), notice))
                timer = loop.call_later(self._settings.stop_seconds, self._kill_stuck_worker)
                answer.add_done_callback(lambda _: timer.cancel())
            raise
        finally:
            del self._progress[ticket]

    def progress_of(self, request_id: str) -> list[int]:
        """The trees that are finished and their total, or nothing if the worker has not said."""
        return next((own for known, own in self._progress.values() if known == request_id), [])

    def _kill_stuck_worker(self) -> None:
        log.error("the worker did not drop a request in time, and is killed")
        self._process.kill()

    async def _relay(self) -> None:
        """Returns when the worker has died."""
        sending = asyncio.create_task(self._send())
        arriving = defaultdict[int, list[bytes]](list)
        try:
            while True:
                head, part = await frames.read(self._reader)
                if "progress" in head:
                    self._progress.get(head["ticket"], ("", []))[1][:] = head["progress"]
                    continue
                arriving[ticket := head["ticket"]].append(part)
                if not head["more"]:
                    self._metrics.record(head["usage"])
                    reply = Reply(head["status"], b"".join(arriving.pop(ticket)))
                    self._pending.pop(ticket).set_result(reply)
                    del reply
        except (EOFError, OSError):
            return
        finally:
            sending.cancel()

    async def _send(self) -> None:
        with suppress(OSError):  # the reading side notices too
            while True:
                (opening, part), rest = await self._outbox.get()
                self._writer.write(opening)
                self._writer.write(part)
                await self._writer.drain()
                await asyncio.sleep(0)
                if following := next(rest, None):
                    self._outbox.put_nowait((following, rest))
                del part, rest, following
