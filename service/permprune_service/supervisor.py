"""The server's side of the worker: sends it requests, and replaces it when it dies."""

import asyncio
import multiprocessing
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from permprune import BackendError
from permprune._calls import choose_backend
from permprune._results import Info
from permprune_service import frames, monitoring, worker
from permprune_service.monitoring import log
from permprune_service.refusals import Reply, no_worker
from permprune_service.settings import Settings
from permprune_service.worker import BackendChooser

_LONGEST_PAUSE_SECONDS = 30
_CHUNK_BYTES = 2**20


@dataclass
class _Pending:
    """A request that the worker has not yet answered in full."""

    request_id: str
    reply: asyncio.Future[Reply] = field(default_factory=asyncio.Future)
    parts: list[bytes] = field(default_factory=list)  # of the reply's body
    progress: list[int] = field(default_factory=list)


class Supervisor:
    info: Info

    def __init__(self, settings: Settings, choose: BackendChooser = choose_backend) -> None:
        self._settings, self._choose = settings, choose
        self._has_had_gpu = False
        self._tickets = count()
        self._pending: dict[int, _Pending] = {}  # by ticket
        self.ready = False

    async def start(self) -> None:
        """Starts a worker, and raises `BackendError` if it cannot use the back end."""
        ours, theirs = socket.socketpair()
        self._process = multiprocessing.get_context("spawn").Process(  # CUDA cannot be forked
            target=worker.main, args=(theirs, self._settings, self._choose), name="permprune-worker"
        )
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
        self.ready = True
        log.info("worker pid=%s is ready. %s", self._process.pid, greeting["choice"])

    async def stop(self) -> None:
        """Kills the worker, and refuses the requests that it had."""
        self.ready = False
        for pending in self._pending.values():
            pending.reply.set_result(no_worker().reply)
        self._pending.clear()
        if hasattr(self, "_writer"):  # it may still be starting
            self._writer.close()
        if hasattr(self, "_process") and self._process.pid:
            self._process.kill()
            await asyncio.to_thread(self._process.join)

    async def keep_running(self) -> None:
        """Passes on the worker's replies, and starts another whenever it dies."""
        while True:
            with suppress(EOFError, OSError):
                while True:
                    await self._read_frame()
            monitoring.RESTARTS.inc()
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
        """Returns the worker's reply to a request. Cancelling this stops the work."""
        if not self.ready:
            raise no_worker()
        ticket, writer, pending = next(self._tickets), self._writer, _Pending(request_id)
        self._pending[ticket] = pending
        head = {"ticket": ticket, "route": route, "id": request_id}
        try:
            with suppress(OSError):  # the reading side notices too
                for frame in frames.split(head, body):
                    writer.write(frame)
                    await writer.drain()
                    await asyncio.sleep(0)  # lets another request's frame pass
            return await asyncio.shield(pending.reply)
        except asyncio.CancelledError:
            if not pending.reply.done():
                writer.write(frames.encode({"ticket": ticket, "drop": True}))
                timer = asyncio.get_running_loop().call_later(
                    self._settings.stop_seconds, self._kill_stuck_worker
                )
                pending.reply.add_done_callback(lambda _: timer.cancel())
            raise

    @property
    def load(self) -> int:
        """Returns how many requests the worker has."""
        return len(self._pending)

    def progress_of(self, request_id: str) -> list[int]:
        """Returns the trees that are finished and their total, once the worker has said."""
        found = (each.progress for each in self._pending.values() if each.request_id == request_id)
        return next(found, [])

    def _kill_stuck_worker(self) -> None:
        log.error("the worker did not drop a request in time, and is killed")
        self._process.kill()

    async def _read_frame(self) -> None:
        head, part = await frames.read(self._reader)
        pending = self._pending[head["ticket"]]
        if "progress" in head:
            pending.progress = head["progress"]
            return
        pending.parts.append(part)
        if not head["more"]:
            del self._pending[head["ticket"]]
            monitoring.TREES.inc(head["trees"])
            monitoring.TESTS.inc(head["tests"])
            monitoring.WAITING.observe(head["waiting"])
            monitoring.COMPUTING.observe(head["computing"])
            pending.reply.set_result(Reply(head["status"], b"".join(pending.parts)))
            pending.parts.clear()
