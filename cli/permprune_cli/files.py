"""Bytes to text."""

from pathlib import Path

import charset_normalizer

from permprune import PermpruneError


class FileError(PermpruneError):
    """A file cannot be read or written. The message names it, and the place in it."""


def read_text(path: Path, encoding: str | None) -> str:
    try:
        raw = path.read_bytes()
        if encoding:
            return raw.decode(encoding).removeprefix("\ufeff")
    except (OSError, LookupError, UnicodeError) as error:
        raise FileError(f"{path}: {error}") from None
    best = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if best is None:
        raise FileError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Give its --encoding.")
    return str(best)
