"""Reads a file's bytes, unpacked if need be, and its text. Writes a file safely."""

import gzip
import io
import os
import re
import sys
import unicodedata
import zipfile
import zlib
from dataclasses import dataclass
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

    def text(self, encoding: str | None, wanted: str) -> str:
        """Decodes the content. `wanted` says what to send, for a file that is not text."""
        try:
            text = self.content.decode(encoding) if encoding else ftfy.guess_bytes(self.content)[0]
        except (LookupError, UnicodeError) as error:
            raise FileError(f"{self.name}: {error}") from None
        text = unicodedata.normalize("NFC", _FENCE.sub("", text.removeprefix("\ufeff")))
        before, nul, _ = text.partition("\0")
        if not nul:
            return text
        if {"\0"} in ({*text[:200:2]}, {*text[1:200:2]}):  # a NUL beside each Latin letter
            raise FileError(f"{self.name} may be UTF-16 without a mark. Try --encoding utf-16-le.")
        if len(before) < 8 or not re.sub("[\n\r\t]", "", before).isprintable():
            raise FileError(f"{self.name} is in a format that is not read. {wanted}")
        row = before.count("\n") + 1
        raise FileError(f"{self.name}, row {row}: a NUL character. The file may be damaged.")

    def check_size(self, size: int, most_bytes: int) -> None:
        if size > most_bytes:
            problem = f"unpacks to more than {most_bytes:,} bytes, which is the limit"
            raise FileError(f"{self.name} {problem}.")


def read_file(path: Path) -> Source:
    if path == STANDARD_INPUT:
        return unpacked(Source("standard input", sys.stdin.buffer.read()))
    try:
        return unpacked(Source(str(path), path.read_bytes()))
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}.") from None


def unpacked(source: Source, most_bytes: int = MOST_UNPACKED_BYTES) -> Source:
    """Returns the one file in a gzip or zip archive. Anything else stays as it is."""
    try:
        if source.content.startswith(b"\x1f\x8b"):
            return _extracted(source, gzip.open(io.BytesIO(source.content)), most_bytes)
        if source.content.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
                return _from_zip(source, archive, most_bytes)
    except _ARCHIVE_FAULTS as error:
        raise FileError(f"{source.name} cannot be unpacked: {error}.") from None
    return source


def _from_zip(source: Source, archive: zipfile.ZipFile, most_bytes: int) -> Source:
    source.check_size(sum(each.file_size for each in archive.infolist()), most_bytes)
    if source.is_workbook:
        return source
    files = (each.filename for each in archive.infolist() if not each.is_dir())
    names = [name for name in files if not PurePath(name).name.startswith(".")]  # macOS adds those
    if len(names) != 1:
        listed = f": {', '.join(names[:5])}" if names else ""
        raise FileError(f"{source.name} holds {len(names)} files{listed}. Send the one to read.")
    inner = _extracted(source, archive.open(names[0]), most_bytes)
    is_workbook = names[0].lower().endswith(".xlsx") and inner.is_workbook
    return unpacked(inner, most_bytes) if is_workbook else inner


def _extracted(source: Source, file: IO[bytes] | gzip.GzipFile, most_bytes: int) -> Source:
    content = bytearray()
    with file:
        while part := file.read(2**20):
            content += part
            source.check_size(len(content), most_bytes)
    return Source(source.name, bytes(content))


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file so that the old one stays whole until the new one is."""
    is_new = not path.exists()
    with safer.open(path.resolve(), "wb", temp_file=True) as file:
        file.write(content)
    if is_new:  # it has a temporary file's mode, which lets nobody else read it
        os.umask(mask := os.umask(0o077))
        path.chmod(0o666 & ~mask)
