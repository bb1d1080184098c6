"""A study's finished runs, in one SQLite file. Each is committed as it comes."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from permprune import PermpruneError

FORMAT_VERSION = 1
FILE_NAME = "runs.sqlite"

Run = dict[str, Any]

_SCHEMA = f"""
BEGIN;
CREATE TABLE study (settings TEXT NOT NULL);
CREATE TABLE runs (key TEXT PRIMARY KEY, run TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class StudyError(PermpruneError):
    """A study cannot start, or cannot go on in this folder."""


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def finished(self) -> set[str]:
        return {key for (key,) in self._database.execute("SELECT key FROM runs")}

    def add(self, key: str, run: Run) -> None:
        with self._database:
            self._database.execute(
                "INSERT OR IGNORE INTO runs VALUES (?, ?)", (key, json.dumps(run))
            )

    def runs(self) -> list[Run]:
        """In the order of their keys, whatever the order in which they finished."""
        rows = self._database.execute("SELECT run FROM runs ORDER BY key")
        return [json.loads(run) for (run,) in rows]


@contextmanager
def open_store(folder: Path, settings: Mapping[str, Any]) -> Iterator[Store]:
    """`settings` are those that all the runs in one folder must share."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / FILE_NAME
    try:
        with closing(sqlite3.connect(path)) as database:
            _prepare(database, path, settings)
            yield Store(database)
    except sqlite3.Error as error:
        raise StudyError(f"{path}: {error}") from error


def _prepare(database: sqlite3.Connection, path: Path, settings: Mapping[str, Any]) -> None:
    [(version,)] = database.execute("PRAGMA user_version")
    if version > FORMAT_VERSION:
        raise StudyError(f"{path} has format {version}. This release reads {FORMAT_VERSION}.")
    if not version:
        database.executescript(_SCHEMA)
    with database:
        first = "INSERT INTO study SELECT ? WHERE NOT EXISTS (SELECT * FROM study)"
        database.execute(first, (json.dumps(settings),))
    [(text,)] = database.execute("SELECT settings FROM study")
    for name, saved in json.loads(text).items():
        if settings.get(name) != saved:
            raise StudyError(
                f"{path} holds runs with {name} {saved}, not {settings.get(name)}. "
                "Use that setting, or another folder."
            )
