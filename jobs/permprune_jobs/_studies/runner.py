"""Runs the tasks that a study's folder does not hold yet."""

import hashlib
import json
import logging
import signal
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, Protocol

import distributed
from dask.system import CPU_COUNT

from permprune import PermpruneError
from permprune_jobs._service import Address, Progress, Service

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
_CONNECT_SECONDS = 10
_QUEUED_PER_THREAD = 3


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


class Task(Protocol):
    @property
    def key(self) -> str:
        """Names the task among those of its study."""

    def run(self, service: Service) -> Run: ...


def seed_of(study_seed: int, key: str) -> int:
    """A task's seed, which depends on neither the other tasks nor the workers."""
    return int.from_bytes(hashlib.sha256(f"{study_seed}/{key}".encode()).digest()[:4])


def _perform(task: Task, address: Address) -> tuple[str, Run]:
    with address.connect() as service:
        return task.key, task.run(service)


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Workers that start meanwhile never see it, and so print no traceback. We stop them."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would let the signal through again
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@dataclass(frozen=True)
class Runner:
    folder: Path
    address: Address
    scheduler: str | None = None
    workers: int | None = None
    progress: Progress = lambda done, total: None
    say: Callable[[str], None] = lambda text: None

    def run(self, settings: Mapping[str, Any], tasks: Iterable[Task]) -> list[Run]:
        """Gives every run in the folder, those from other calls too."""
        wanted = {task.key: task for task in tasks}
        with open_store(self.folder, settings) as store:
            finished = store.finished()
            lacking = [task for key, task in wanted.items() if key not in finished]
            done = len(wanted) - len(lacking)
            self.say(f"{done} of {len(wanted)} runs are already saved in {self.folder}.")
            if lacking:
                with self._cluster(len(lacking)) as client:
                    for key, run in self._results(client, iter(lacking)):
                        store.add(key, run)
                        done += 1
                        self.progress(done, len(wanted))
            return store.runs()

    def _results(self, client: Any, tasks: Iterator[Task]) -> Iterator[tuple[str, Run]]:
        """Only a few tasks wait at a time, so that a study of any size starts at once."""
        futures = distributed.as_completed(with_results=True)

        def top_up() -> None:
            room = _QUEUED_PER_THREAD * max(1, sum(client.nthreads().values())) - futures.count()
            for task in islice(tasks, max(0, room)):
                futures.add(client.submit(_perform, task, self._workers_address(), pure=False))

        top_up()
        for _, result in futures:
            yield result
            top_up()

    def _workers_address(self) -> Address:
        """Local workers would each take a share of one GPU's memory, and wait for one another."""
        if self.scheduler is None and self.address.backend == "auto":
            return replace(self.address, backend="cpu")
        return self.address

    @contextmanager
    def _cluster(self, tasks: int) -> Iterator[Any]:
        if self.scheduler:
            try:
                remote = distributed.Client(self.scheduler, timeout=_CONNECT_SECONDS)
            except (OSError, ValueError) as error:
                raise StudyError(f"No Dask scheduler at {self.scheduler}: {error}") from error
            with remote:
                yield remote
            return
        with _ctrl_c_held_back():
            cluster = distributed.LocalCluster(
                n_workers=min(tasks, self.workers or CPU_COUNT),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
        with cluster, distributed.Client(cluster) as local:
            yield local
