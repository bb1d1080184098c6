"""Messages between the server and its worker: a small JSON head, and a body of bytes.

A long body goes in parts, between which others can pass. Each part's head says if `more` follow.
"""

import json
import socket
import struct
from asyncio import StreamReader
from collections.abc import Generator
from typing import Any

Head = dict[str, Any]
Part = tuple[bytes, memoryview]
_PART_BYTES = 2**21
_LENGTHS = struct.Struct("!QQ")


def opening(head: Head, body_length: int = 0) -> bytes:
    """What goes before the body."""
    text = json.dumps(head).encode()
    return _LENGTHS.pack(len(text), body_length) + text


def parts(head: Head, body: bytes) -> Generator[Part, None, None]:
    """Each with its opening."""
    for first in range(0, len(body) or 1, _PART_BYTES):
        part = memoryview(body)[first : first + _PART_BYTES]
        yield opening(head | {"more": first + len(part) < len(body)}, len(part)), part


async def read(stream: StreamReader) -> tuple[Head, bytes]:
    head, body = _LENGTHS.unpack(await stream.readexactly(_LENGTHS.size))
    return json.loads(await stream.readexactly(head)), await stream.readexactly(body)


def receive(channel: socket.socket) -> tuple[Head, bytes]:
    head, body = _LENGTHS.unpack(_exactly(channel, _LENGTHS.size))
    return json.loads(_exactly(channel, head)), _exactly(channel, body)


def _exactly(channel: socket.socket, length: int) -> bytes:
    # One call for it all: after each, a thread must win the interpreter back from the computing.
    content = b""
    while len(content) < length:
        if not (more := channel.recv(length - len(content), socket.MSG_WAITALL)):
            raise EOFError
        content += more
    return content
