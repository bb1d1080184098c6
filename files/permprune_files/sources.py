"""A file's bytes, unpacked if need be, and its text."""

import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import IO

import ftfy
import safer

from permprune import PermpruneError

STANDARD_INPUT = Path("-")
MOST_UNPACKED_BYTES = 2**31
_FENCE = re.compile(r"^```\w*(?=\s*$)", re.MULTILINE)  # around text that was pasted from a chat
_ARCHIVE_FAULTS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


class FileError(PermpruneError):
    """A file cannot be read or written. The message names it, and the place in it."""


@dataclass(frozen=True)
class Source:
    name: str
    content: bytes

    @property
    def is_workbook(self) -> bool:
        return self.content.startswith(b"PK") and b"xl/workbook." in self.content

    def text(self, encoding: str | None) -> str:
        try:
            text = self.content.decode(encoding) if encoding else ftfy.guess_bytes(self.content)[0]
        except (LookupError, UnicodeError) as error:
            raise FileError(f"{self.name}: {error}") from None
        return _FENCE.sub("", text.removeprefix("\ufeff"))


def load(path: Path) -> Source:
    if path == STANDARD_INPUT:
        return unpacked(Source("standard input", sys.stdin.buffer.read()))
    try:
        return unpacked(Source(str(path), path.read_bytes()))
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}.") from None


def unpacked(source: Source, most_bytes: int = MOST_UNPACKED_BYTES) -> Source:
    """The one file in a gzip or zip archive. Anything else stays as it is."""
    try:
        if source.content.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(source.content)) as file:
                return replace(source, content=_read(source, file, most_bytes))
        if source.content.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
                return _from_zip(source, archive, most_bytes)
    except _ARCHIVE_FAULTS as error:
        raise FileError(f"{source.name} cannot be unpacked: {error}.") from None
    return source


def _from_zip(source: Source, archive: zipfile.ZipFile, most_bytes: int) -> Source:
    if sum(each.file_size for each in archive.infolist()) > most_bytes:
        raise too_large(source, most_bytes)
    if source.is_workbook:
        return source
    # macOS adds hidden files of its own.
    names = [
        each.filename
        for each in archive.infolist()
        if not each.is_dir() and not PurePath(each.filename).name.startswith(".")
    ]
    if len(names) != 1:
        listed = f": {', '.join(names[:5])}" * bool(names)
        raise FileError(f"{source.name} holds {len(names)} files{listed}. Send the one to read.")
    with archive.open(names[0]) as file:
        inner = replace(source, content=_read(source, file, most_bytes))
    return (
        unpacked(inner, most_bytes)
        if names[0].lower().endswith(".xlsx") and inner.is_workbook
        else inner
    )


def _read(source: Source, file: IO[bytes] | gzip.GzipFile, most_bytes: int) -> bytes:
    content = bytearray()
    while part := file.read(2**20):
        content += part
        if len(content) > most_bytes:
            raise too_large(source, most_bytes)
    return bytes(content)


def too_large(source: Source, most_bytes: int) -> FileError:
    return FileError(
        f"{source.name} unpacks to more than {most_bytes:,} bytes, which is the limit."
    )


def refuse_binary(source: Source, text: str, wanted: str) -> None:
    if (nul := text.find("\0")) < 0:
        return
    # In UTF-16 or UTF-32, Latin letters come with NULs at every other place.
    start = text[:200]
    if {*start[::2]} == {"\0"} or {*start[1::2]} == {"\0"}:
        raise FileError(f"{source.name} may be UTF-16 without a mark. Try --encoding utf-16-le.")
    if (
        not text[:nul].replace("\n", "").replace("\r", "").replace("\t", "").isprintable()
        or nul < 8
    ):
        raise FileError(f"{source.name} is in a format that is not read. {wanted}")
    row = text.count("\n", 0, nul) + 1
    raise FileError(f"{source.name}, row {row}: a NUL character. The file may be damaged.")


def write_whole(path: Path, content: bytes) -> None:
    is_new = not path.exists()
    with safer.open(path.resolve(), "wb", temp_file=True) as file:
        file.write(content)
    if is_new:  # it has a temporary file's mode, which lets nobody else read it
        os.umask(mask := os.umask(0o077))
        path.chmod(0o666 & ~mask)
