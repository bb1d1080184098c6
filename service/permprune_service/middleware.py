"""What every request passes first: its id and the key, and afterwards the log and the count."""

import hashlib
import hmac
import re
import time
import uuid
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from permprune_service import refusals
from permprune_service.logs import log
from permprune_service.metrics import Metrics
from permprune_service.refusals import Reply

PROBES = ("/health", "/ready")
_POLLED = (*PROBES, "/metrics", "/page/progress")
_PLAIN_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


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
