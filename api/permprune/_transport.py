"""One POST, tried again while the service is busy, restarting or out of reach."""

import os
from random import SystemRandom

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception, retry_if_result

from permprune._errors import ServiceError

_CONNECT_SECONDS = 10.0
_FIRST_CONTACT_SECONDS = 3.0  # a service that has never answered is most likely a wrong URL
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0
_TRANSIENT = (429, 502, 503)  # a proxy says 502 for a lost connection
_LOST = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout)
_jitter = SystemRandom()  # the caller's own `random` stays as it was


class Transport:
    def __init__(
        self, url: str, timeout: float | None, api_key: str | None, retry_seconds: float
    ) -> None:
        self._url, self._retry_seconds, self._has_answered = url, retry_seconds, False
        headers = {b"Content-Type": b"application/json"}
        if key := (api_key or os.environ.get("PERMPRUNE_API_KEY", "")).strip():
            if not key.isprintable():
                raise ServiceError("The API key holds a control character.")
            headers[b"Authorization"] = f"Bearer {key}".encode()
        try:
            waits = httpx.Timeout(timeout, connect=_CONNECT_SECONDS)
            self._http = httpx.Client(base_url=url, timeout=waits, headers=headers)
        except httpx.InvalidURL as error:
            raise ServiceError(f"{url!r} is not a URL: {error}") from error

    def close(self) -> None:
        self._http.close()

    def post(self, route: str, body: bytes) -> httpx.Response:
        """The service keeps no state, so sending a request twice is safe."""
        attempts = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, _LOST))
            | retry_if_result(lambda reply: reply.status_code in _TRANSIENT),
            wait=_backoff,
            stop=self._out_of_time,
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            return attempts(self._post_once, route, body)
        except httpx.HTTPError as error:
            raise ServiceError(f"No answer from {self._url}: {error}") from error

    def _post_once(self, route: str, body: bytes) -> httpx.Response:
        reply = self._http.post(route, content=body)
        self._has_answered = True
        return reply

    def _out_of_time(self, state: RetryCallState) -> bool:
        """Only waiting counts, so a long request that fails late is still tried again."""
        assert state.outcome is not None
        unreached = isinstance(state.outcome.exception(), httpx.ConnectError | httpx.ConnectTimeout)
        budget = self._retry_seconds
        if unreached and not self._has_answered:
            return (state.seconds_since_start or 0) >= min(budget, _FIRST_CONTACT_SECONDS)
        return state.idle_for + state.upcoming_sleep > budget


def _backoff(state: RetryCallState) -> float:
    assert state.outcome is not None
    asked = "" if state.outcome.failed else state.outcome.result().headers.get("Retry-After", "")
    least = min(float(asked), _LONGEST_WAIT) if asked.isdecimal() else 0.0
    doubled = min(_FIRST_WAIT * 2 ** min(state.attempt_number - 1, 16), _LONGEST_WAIT)
    return least + doubled * _jitter.uniform(0.5, 1)
