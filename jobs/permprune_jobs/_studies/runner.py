"""Runs the experiments that a study's folder lacks, and saves each in SQLite as it ends."""

import hashlib
import json
import logging
import signal
import sqlite3
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import distributed
from dask.system import CPU_COUNT

from permprune import PermpruneError
from permprune_jobs._inputs import Address, Progress, Service

FORMAT_VERSION = 1
FILE_NAME = "runs.sqlite"

Run = dict[str, Any]  # what is saved of an experiment
Experiment = Callable[[Service], Run]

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


@contextmanager
def open_store(folder: Path, settings: Mapping[str, Any]) -> Iterator[sqlite3.Connection]:
    """Opens a folder's database of finished runs, all of which must share these settings."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / FILE_NAME
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:  # commits each run
            [(version,)] = database.execute("PRAGMA user_version")
            if version > FORMAT_VERSION:
                problem = f"has format {version}. This release reads {FORMAT_VERSION}"
                raise StudyError(f"{path} {problem}.")
            if not version:
                database.executescript(_SCHEMA)
            first = "INSERT INTO study SELECT ? WHERE NOT EXISTS (SELECT * FROM study)"
            database.execute(first, (json.dumps(settings),))
            [(text,)] = database.execute("SELECT settings FROM study")
            for name, saved in json.loads(text).items():
                if settings.get(name) != saved:
                    raise StudyError(
                        f"{path} holds runs with {name} {saved}, not {settings.get(name)}. "
                        "Use that setting, or another folder."
                    )
            yield database
    except sqlite3.Error as error:
        raise StudyError(f"{path}: {error}") from error


def saved_runs(store: sqlite3.Connection) -> list[Run]:
    """Returns the runs in the order of their keys, and not that in which they finished."""
    return [json.loads(run) for (run,) in store.execute("SELECT run FROM runs ORDER BY key")]


def seed_of(study_seed: int, key: str) -> int:
    """Returns an experiment's seed, which depends on neither the others nor the workers."""
    return int.from_bytes(hashlib.sha256(f"{study_seed}/{key}".encode()).digest()[:4])


def _perform(key: str, experiment: Experiment, address: Address) -> tuple[str, str]:
    with address.connect() as service:
        return key, json.dumps(experiment(service))


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Hides Ctrl-C from workers that start meanwhile, so that they print no traceback."""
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

    def run(self, settings: Mapping[str, Any], experiments: Mapping[str, Experiment]) -> list[Run]:
        """Runs the experiments whose keys the folder lacks, and returns every run in it."""
        with open_store(self.folder, settings) as store:
            finished = {key for (key,) in store.execute("SELECT key FROM runs")}
            lacking = {key: each for key, each in experiments.items() if key not in finished}
            done = len(experiments) - len(lacking)
            self.say(f"{done} of {len(experiments)} runs are already saved in {self.folder}.")
            if lacking:
                with self._cluster(len(lacking)) as client:
                    for key_and_run in self._results(client, lacking):
                        store.execute("INSERT OR IGNORE INTO runs VALUES (?, ?)", key_and_run)
                        done += 1
                        self.progress(done, len(experiments))
            return saved_runs(store)

    def _results(
        self, client: Any, experiments: Mapping[str, Experiment]
    ) -> Iterator[tuple[str, str]]:
        """Submits only a few tasks at a time, so that a study of any size starts at once."""
        futures, waiting = distributed.as_completed(with_results=True), iter(experiments.items())

        def top_up() -> None:
            room = _QUEUED_PER_THREAD * max(1, sum(client.nthreads().values())) - futures.count()
            for key, each in islice(waiting, max(0, room)):
                futures.add(client.submit(_perform, key, each, self._workers_address(), pure=False))

        top_up()
        for _, result in futures:
            yield result
            top_up()

    def _workers_address(self) -> Address:
        """Keeps local workers off the GPU, where they would share memory and wait in turn."""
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
