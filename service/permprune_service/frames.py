"""Messages between the server and its worker: a small JSON head, and a body of bytes.

A long body goes in several frames, between which others can pass. A head says if `more` follow.
"""

import json
import socket
import struct
from asyncio import StreamReader
from collections.abc import Iterator
from typing import Any

Head = dict[str, Any]
_PART_BYTES = 2**21
_LENGTHS = struct.Struct("!QQ")


def encode(head: Head, part: bytes | memoryview = b"") -> bytes:
    text = json.dumps(head).encode()
    return _LENGTHS.pack(len(text), len(part)) + text + part


def split(head: Head, body: bytes) -> Iterator[bytes]:
    """Yields the frames of a message."""
    for first in range(0, len(body) or 1, _PART_BYTES):
        part = memoryview(body)[first : first + _PART_BYTES]
        yield encode(head | {"more": first + len(part) < len(body)}, part)


async def read(stream: StreamReader) -> tuple[Head, bytes]:
    """Reads one frame in the server."""
    head, body = _LENGTHS.unpack(await stream.readexactly(_LENGTHS.size))
    return json.loads(await stream.readexactly(head)), await stream.readexactly(body)


def receive(channel: socket.socket) -> tuple[Head, bytes]:
    """Reads one frame in the worker."""
    head, body = _LENGTHS.unpack(_receive_exactly(channel, _LENGTHS.size))
    return json.loads(_receive_exactly(channel, head)), _receive_exactly(channel, body)


def _receive_exactly(channel: socket.socket, length: int) -> bytes:
    # One call for it all: after each, a thread must win the interpreter back from the computing.
    content = b""
    while len(content) < length:
        if not (more := channel.recv(length - len(content), socket.MSG_WAITALL)):
            raise EOFError
        content += more
    return content
