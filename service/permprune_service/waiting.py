"""The bounded queue. It reads each body within the limits, and waits for the worker's answer."""

import asyncio

from starlette.requests import ClientDisconnect, Request

from permprune_service import refusals
from permprune_service.metrics import Metrics
from permprune_service.refusals import RefusedError, Reply, check_limit
from permprune_service.settings import Settings
from permprune_service.supervisor import Supervisor

_PROGRESS_BYTES = 1024  # a body that only drips counts as idle
_CLIENT_GONE = Reply(499, b"")  # nobody reads it, but the log and the metrics count it


class Queue:
    def __init__(self, settings: Settings, supervisor: Supervisor, metrics: Metrics) -> None:
        self._settings, self._supervisor, self._limits = settings, supervisor, settings.limits
        self._depth = 0
        self._bytes: dict[int, int] = {}  # held for each request, also while it is still arriving
        metrics.queue_depth.set_function(lambda: self._depth)

    async def answer(self, route: str, request: Request) -> Reply:
        self._bytes[id(request)] = 0
        try:
            async with asyncio.timeout(self._settings.deadline_seconds):
                self._check_headers(request)
                return await self._compute(route, await self._body(request), request)
        except RefusedError as refusal:
            return refusal.reply
        except TimeoutError:
            return refusals.too_late(self._settings.deadline_seconds).reply
        except ClientDisconnect:
            return _CLIENT_GONE
        finally:
            del self._bytes[id(request)]

    def _check_headers(self, request: Request) -> None:
        check_limit(self._limits, "body_bytes", int(request.headers.get("Content-Length", 0)))
        # A web page can make a browser post any other type to a local port unasked.
        media_type = request.headers.get("Content-Type", "").partition(";")[0]
        if not media_type.strip().lower().endswith("json"):
            message = "Send JSON, with the header Content-Type: application/json"
            raise refusals.refused(422, "content_type", message, "body")
        self._check_room()

    def _check_room(self) -> None:
        if not self._supervisor.ready:
            raise refusals.no_worker()
        if self._depth >= self._settings.queue_size:
            raise refusals.queue_full("QUEUE_SIZE")

    async def _body(self, request: Request) -> bytes:
        chunks, length, idle, loop = [], 0, self._settings.idle_seconds, asyncio.get_running_loop()
        try:
            async with asyncio.timeout(idle) as timer:
                async for chunk in request.stream():
                    if (length + len(chunk)) // _PROGRESS_BYTES > length // _PROGRESS_BYTES:
                        timer.reschedule(loop.time() + idle)
                    length = self._bytes[id(request)] = length + len(chunk)
                    check_limit(self._limits, "body_bytes", length)
                    if sum(self._bytes.values()) > max(self._settings.queue_bytes, length):
                        raise refusals.queue_full("QUEUE_BYTES")
                    chunks.append(chunk)
        except TimeoutError:
            raise refusals.stalled(idle) from None
        return b"".join(chunks)

    async def _compute(self, route: str, body: bytes, request: Request) -> Reply:
        self._check_room()
        self._depth += 1
        work = asyncio.create_task(self._supervisor.compute(route, body, request.state.request_id))
        # After the body, the only message left to receive is that the client has gone.
        gone = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait((work, gone), return_when=asyncio.FIRST_COMPLETED)
            return work.result() if work.done() else _CLIENT_GONE
        finally:
            self._depth -= 1
            work.cancel()
            gone.cancel()
