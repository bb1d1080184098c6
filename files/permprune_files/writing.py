"""Writes a file so that the old one stays whole until the new one is."""

import os
from pathlib import Path

import safer


def write_whole(path: Path, content: bytes) -> None:
    is_new = not path.exists()
    with safer.open(path.resolve(), "wb", temp_file=True) as file:
        file.write(content)
    if is_new:  # it has a temporary file's mode, which lets nobody else read it
        os.umask(mask := os.umask(0o077))
        path.chmod(0o666 & ~mask)
