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


def check_destinations(destinations: list[Path | None], sources: list[Path | None]) -> None:
    """Before the work starts, so that a typing slip costs neither the results nor an input."""
    taken = [path.resolve() for path in sources if path]
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise FileError(f"{path} is also an input or another output, and would be overwritten.")
        if path.is_dir() or not path.parent.is_dir():
            raise FileError(f"{path} cannot be written: it is a folder, or its folder is missing.")
        taken.append(path.resolve())
