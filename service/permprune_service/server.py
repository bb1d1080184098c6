"""Starts the worker and the HTTP server. On SIGTERM, what was accepted is finished first."""

import asyncio
import ipaddress
import signal

import uvicorn

from permprune._calls import choose_backend
from permprune_service.app import create_app
from permprune_service.monitoring import log, log_to_standard_error
from permprune_service.pool import Pool
from permprune_service.settings import Settings
from permprune_service.worker import BackendChooser

_KEEP_ALIVE_SECONDS = 75  # longer than a client's or a proxy's, so that they hang up first


def serve(settings: Settings, choose: BackendChooser = choose_backend) -> None:
    log_to_standard_error()
    if is_exposed(settings):
        log.warning(
            "listening on %s with no key: anyone who can reach this port can use the service. "
            "Set PERMPRUNE_API_KEY.",
            settings.host,
        )
    asyncio.run(_serve(settings, Pool(settings, choose)))


def _local_address(settings: Settings) -> str:
    """Returns the service's address for a browser on this machine."""
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}/"


def is_exposed(settings: Settings) -> bool:
    """Says whether other machines can use the service without a key."""
    try:
        is_local = ipaddress.ip_address(settings.host).is_loopback
    except ValueError:
        is_local = settings.host == "localhost"
    return not is_local and settings.api_key is None


async def _serve(settings: Settings, pool: Pool) -> None:
    config = uvicorn.Config(
        create_app(settings, pool),
        settings.host,
        settings.port,
        log_config=None,
        access_log=False,  # it would print query strings
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=int(settings.deadline_seconds + settings.stop_seconds) + 1,
    )
    server = uvicorn.Server(config)
    # uvicorn finishes the accepted requests, and then raises the signal again.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    await pool.start()
    log.info("the front page is at %s, and the API's manual at /docs", _local_address(settings))
    try:
        await server.serve()
    finally:
        await pool.stop()
