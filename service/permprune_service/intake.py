"""The bounded queue. It reads each body within the limits, and waits for the worker's answer."""

import asyncio
import hashlib
import hmac
import re
import time
import uuid
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from permprune_service import refusals
from permprune_service.monitoring import Metrics, log
from permprune_service.refusals import RefusedError, Reply, check_limit
from permprune_service.settings import Settings
from permprune_service.supervisor import Supervisor

PROBES = ("/health", "/ready")
_POLLED = (*PROBES, "/metrics", "/page/progress")
_PLAIN_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_PROGRESS_BYTES = 1024  # a body that only drips counts as idle
_CLIENT_GONE = Reply(499, b"")  # nobody reads it, but the log and the metrics count it


def respond(reply: Reply) -> Response:
    return Response(reply.body, reply.status, _HEADERS.get(reply.status), "application/json")


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not even reveal the key's."""
    return hashlib.sha256(key.strip()).digest()


class RequestMiddleware:
    def __init__(
        self,
        app: ASGIApp,
        key: str,
        metrics: Metrics,
        paths: Collection[str],
        open_paths: Collection[str],
    ) -> None:
        self._open_paths = {*PROBES, *open_paths}
        self._app, self._metrics, self._paths = app, metrics, paths
        self._key = _digest(key.encode()) if key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, start, status = Headers(scope=scope), time.perf_counter(), 500
        offered = headers.get("X-Request-ID", "")
        request_id = offered if _PLAIN_ID.fullmatch(offered) else uuid.uuid4().hex
        scope.setdefault("state", {})["request_id"] = request_id

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Request-ID"] = request_id
            await send(message)

        allowed = scope["path"] in self._open_paths or self._has_key(headers)
        app = self._app if allowed else respond(refusals.unauthorized().reply)
        try:
            return await app(scope, receive, send_with_id)
        finally:
            # An unknown path is the user's text, and would also make endless labels.
            route = scope["path"] if scope["path"] in self._paths else "other"
            self._metrics.requests.labels(route, status).inc()
            if route not in _POLLED or status != 200:
                seconds = time.perf_counter() - start
                log.info(
                    "id=%s route=%s status=%d seconds=%.3f", request_id, route, status, seconds
                )

    def _has_key(self, headers: Headers) -> bool:
        if self._key is None:
            return True
        scheme, _, key = headers.get("Authorization", "").encode("latin-1").partition(b" ")
        return hmac.compare_digest(_digest(key), self._key) and scheme.lower() == b"bearer"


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
