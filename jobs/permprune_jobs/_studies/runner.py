"""Runs the tasks that a study's folder does not hold yet."""

import hashlib
import logging
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, Protocol

import distributed
from dask.system import CPU_COUNT

from permprune_jobs._service import Address, Progress, Service
from permprune_jobs._studies.store import Run, StudyError, open_store

_CONNECT_SECONDS = 10
_QUEUED_PER_THREAD = 3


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
