"""What a request passes before the worker: its id, the key, and the bounded queue."""

import asyncio
import hashlib
import hmac
import re
import time
import uuid
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from gzip import GzipFile
from io import BytesIO

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from permprune_service.monitoring import QUEUE_DEPTH, REQUESTS, log
from permprune_service.pool import Pool
from permprune_service.refusals import (
    RefusedError,
    Reply,
    check_limit,
    no_worker,
    queue_full,
    refused,
)
from permprune_service.settings import PREFIX, Settings

_POLLED = ("/health", "/ready", "/metrics", "/page/progress")
_PLAIN_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_NEEDS_KEY = f"Send the service's {PREFIX}API_KEY in the header `Authorization: Bearer KEY`."
_PROGRESS_BYTES = 1024  # a body that only drips counts as idle
_UNZIPPED_BYTES = 2**20
_CLIENT_GONE = Reply(499, b"")  # nobody reads it, but the log and the metrics count it


def _encoding_of(request: Request) -> str:
    return request.headers.get("Content-Encoding", "").strip().lower().removeprefix("x-")


def respond(reply: Reply) -> Response:
    return Response(reply.body, reply.status, _HEADERS.get(reply.status), "application/json")


@dataclass
class RequestMiddleware:
    """Gives each request an id, checks its key, and afterwards logs and counts it."""

    app: ASGIApp
    settings: Settings
    paths: Collection[str]
    open_paths: Collection[str]  # which need no key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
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

        app = self.app
        if scope["path"] not in self.open_paths and not self._has_key(headers):
            app = respond(refused(401, "unauthorized", _NEEDS_KEY).reply)
        try:
            return await app(scope, receive, send_with_id)
        finally:
            # An unknown path is the user's text, and would also make endless labels.
            route = scope["path"] if scope["path"] in self.paths else "other"
            REQUESTS.labels(route, status).inc()
            if route not in _POLLED or status != 200:
                took = time.perf_counter() - start
                log.info("id=%s route=%s status=%d seconds=%.3f", request_id, route, status, took)

    def _has_key(self, headers: Headers) -> bool:
        if not self.settings.api_key:
            return True
        scheme, _, offered = headers.get("Authorization", "").encode("latin-1").partition(b" ")
        keys = offered, self.settings.api_key.get_secret_value().encode()
        # Digests have one length, so comparing them does not even reveal the key's.
        theirs, ours = (hashlib.sha256(key.strip()).digest() for key in keys)
        return hmac.compare_digest(theirs, ours) and scheme.lower() == b"bearer"


class Queue:
    """Reads each body within the limits, and waits for the worker's reply."""

    def __init__(self, settings: Settings, pool: Pool) -> None:
        self._settings, self._pool, self._limits = settings, pool, settings.limits
        self._depth = 0
        self._bytes: dict[int, int] = {}  # held for each request, also while it is still arriving
        QUEUE_DEPTH.set_function(lambda: self._depth)

    async def answer(self, route: str, request: Request) -> Reply:
        self._bytes[id(request)] = 0
        try:
            async with asyncio.timeout(seconds := self._settings.deadline_seconds):
                self._check_headers(request)
                body = await self._read_body(request)
                if _encoding_of(request) == "gzip":
                    body = await self._unzipped(body, request)
                return await self._compute(route, body, request)
        except RefusedError as refusal:
            return refusal.reply
        except TimeoutError:
            message = f"The work was stopped at its deadline of {seconds:g} s"
            return refused(504, "deadline", f"{message} ({PREFIX}DEADLINE_SECONDS).").reply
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
            raise refused(422, "content_type", message, "body")
        if _encoding_of(request) not in ("", "identity", "gzip"):
            raise refused(422, "content_encoding", "Send the body as it is, or as gzip.", "body")
        self._check_room()

    def _check_room(self) -> None:
        if not self._pool.ready:
            raise no_worker()
        if self._depth >= self._settings.queue_size:
            raise queue_full("QUEUE_SIZE")

    async def _read_body(self, request: Request) -> bytes:
        chunks, length, idle, loop = [], 0, self._settings.idle_seconds, asyncio.get_running_loop()
        try:
            async with asyncio.timeout(idle) as timer:
                async for chunk in request.stream():
                    if (length + len(chunk)) // _PROGRESS_BYTES > length // _PROGRESS_BYTES:
                        timer.reschedule(loop.time() + idle)
                    self._hold(length := length + len(chunk), request)
                    chunks.append(chunk)
        except TimeoutError:
            message = f"The body stopped arriving for {idle:g} s ({PREFIX}IDLE_SECONDS)."
            raise refused(408, "stalled", message, "body") from None
        return b"".join(chunks)

    async def _unzipped(self, body: bytes, request: Request) -> bytes:
        """Unpacks a body piece by piece, so that the limits hold for what comes out."""
        chunks, length = [], 0
        try:
            with GzipFile(fileobj=BytesIO(body)) as file:
                while chunk := await asyncio.to_thread(file.read, _UNZIPPED_BYTES):
                    self._hold(length := length + len(chunk), request)
                    chunks.append(chunk)
        except (OSError, EOFError, zlib.error) as error:
            raise refused(422, "content_encoding", f"Invalid gzip: {error}", "body") from None
        return b"".join(chunks)

    def _hold(self, length: int, request: Request) -> None:
        """Counts so many bytes for the request, or refuses it."""
        self._bytes[id(request)] = length
        check_limit(self._limits, "body_bytes", length)
        if sum(self._bytes.values()) > max(self._settings.queue_bytes, length):
            raise queue_full("QUEUE_BYTES")

    async def _compute(self, route: str, body: bytes, request: Request) -> Reply:
        self._check_room()
        self._depth += 1
        work = asyncio.create_task(self._pool.compute(route, body, request.state.request_id))
        # After the body, the only message left to receive is that the client has gone.
        gone = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait((work, gone), return_when=asyncio.FIRST_COMPLETED)
            return work.result() if work.done() else _CLIENT_GONE
        finally:
            self._depth -= 1
            work.cancel()
            gone.cancel()
