"""The workers of a service. A further one starts only once all the others are busy."""

import asyncio

from permprune import BackendError
from permprune._backends import cores_given
from permprune._calls import choose_backend
from permprune._results import Info
from permprune_service.monitoring import log
from permprune_service.refusals import Reply, no_worker
from permprune_service.settings import Settings
from permprune_service.supervisor import Supervisor
from permprune_service.worker import BackendChooser

_MOST_BY_DEFAULT = 8  # each takes memory, and by then the one process for HTTP sets the pace


class Pool:
    def __init__(self, settings: Settings, choose: BackendChooser = choose_backend) -> None:
        self._settings, self._choose, self._most = settings, choose, 1
        self._workers: list[Supervisor] = []
        self._tasks: list[asyncio.Task[None]] = []  # one for each worker, also while it starts

    async def start(self) -> None:
        """Starts the first worker, and raises `BackendError` if it cannot use the back end."""
        first = Supervisor(self._settings, self._choose)
        await first.start()
        self._workers, self._tasks = [first], [asyncio.create_task(first.keep_running())]
        usual = 1 if first.info.backend == "cuda" else min(cores_given(), _MOST_BY_DEFAULT)
        self._most = self._settings.workers or usual

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(worker.stop() for worker in self._workers))

    @property
    def info(self) -> Info:
        return self._workers[0].info

    @property
    def ready(self) -> bool:
        return any(worker.ready for worker in self._workers)

    async def compute(self, route: str, body: bytes, request_id: str) -> Reply:
        """Returns the reply of the worker that has the fewest requests."""
        if not (ready := [worker for worker in self._workers if worker.ready]):
            raise no_worker()
        worker = min(ready, key=lambda each: each.load)
        if worker.load and len(ready) == len(self._tasks) < self._most:
            self._tasks.append(asyncio.create_task(self._run_another()))
        return await worker.compute(route, body, request_id)

    def progress_of(self, request_id: str) -> list[int]:
        """Returns the trees that are finished and their total, once a worker has said."""
        return next(filter(None, (each.progress_of(request_id) for each in self._workers)), [])

    async def _run_another(self) -> None:
        self._workers.append(worker := Supervisor(self._settings, self._choose))
        try:
            await worker.start()
        except (BackendError, OSError) as error:  # its task stays listed, so no other is tried
            log.error("no further worker: %s", error)
            return
        await worker.keep_running()
