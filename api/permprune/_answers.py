"""From a checked request to its response, in this process."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from permprune._data import Data, group_labels
from permprune._fit_request import FitRequest
from permprune._fit_results import FitResponse
from permprune._origin import Origin
from permprune._refine_request import RefineRequest
from permprune._requests import CompareRequest, EvaluateRequest, JudgedRequest, PruneRequest
from permprune._results import (
    CompareResponse,
    EvaluateResponse,
    PruneResponse,
    RefineResponse,
    TreeResult,
)
from permprune_core import calls
from permprune_core.backend.steps import Backend
from permprune_core.calls.cells import warn_about_cells
from permprune_core.calls.refining import Refining, refine
from permprune_core.calls.results import Result
from permprune_core.trees.arrays import even_tiles
from permprune_core.trees.work import Meter, Work, finish, in_one_go, without_collection

_Response = TypeVar(
    "_Response", PruneResponse, RefineResponse, FitResponse, EvaluateResponse, CompareResponse
)
_Request = TypeVar("_Request")
Answering = Callable[[Backend, _Request, Meter], Work[_Response]]

_VALUES_PER_PAUSE = 2**16
_SMALLEST_TILE_BYTES = 2**16


def answer_prune(backend: Backend, request: PruneRequest, meter: Meter) -> Work[PruneResponse]:
    job = replace((yield from _job(request)), meter=meter)
    pruning = yield from calls.prune(backend, job, request.options())
    changes = (len(each.get("proposals") or each.get("edits", ())) for each in pruning.results)
    response = yield from _response(
        PruneResponse, backend, pruning.results, 10 * max(changes, default=0)
    )
    with_origins(response.results, request, replace(pruning, results=[]))
    return response


def answer_refine(backend: Backend, request: RefineRequest, meter: Meter) -> Work[RefineResponse]:
    cells = request.data.X.size if request.trees is None else 0
    request = yield from in_one_go(cells // 50, partial(getattr, request, "with_trees"))
    job, settings = replace((yield from _job(request)), meter=meter), request.settings()
    refining = yield from refine(
        backend, job, request.training_table(), request.options(), settings, request.offered()
    )
    response = yield from _response(RefineResponse, backend, refining.results, 200, request.dialect)
    with_origins(response.results, request, replace(refining, results=[]))
    return response


def answer_fit(backend: Backend, request: FitRequest, meter: Meter) -> Work[FitResponse]:
    job, training = replace((yield from _job(request)), meter=meter), request.tables.get("training")
    own = (request.options(), request.hints(), request.effort)
    fitting = yield from calls.fit(backend, job, training, *own)
    response = yield from _response(FitResponse, backend, fitting.results, 200, request.dialect)
    with_origins(response.results, request, replace(fitting, results=[]))
    return response


def answer_evaluate(
    backend: Backend, request: EvaluateRequest, meter: Meter
) -> Work[EvaluateResponse]:
    wanted = request.predictions, request.leaf_counts, request.fit_steps, request.linear_scaling
    results = yield from calls.evaluate(backend, (yield from _job(request)), *wanted)
    predictions = len(request.data.X) * request.predictions
    return (yield from _response(EvaluateResponse, backend, results, predictions))


def answer_compare(
    backend: Backend, request: CompareRequest, meter: Meter
) -> Work[CompareResponse]:
    reference, candidates = request.reference, request.candidates
    results = yield from calls.compare(
        backend, reference, candidates, request.options(), group_labels(request.groups)
    )
    meter.tests += len(results)
    return (yield from _response(CompareResponse, backend, results, 0))


def _job(request: JudgedRequest | EvaluateRequest) -> Work[calls.Job]:
    """Cells of text are converted one by one."""
    tables = (value for _, value in request if isinstance(value, Data))
    return in_one_go(
        sum(each.X.size for each in tables if each.X.dtype == object) // 50, request.job
    )


def with_origins(
    results: Sequence[TreeResult],
    request: JudgedRequest,
    pruning: calls.Pruning | Refining | calls.Fitting | None = None,
) -> None:
    """Tells each result the tree and rows that it came from."""
    for number, result in enumerate(results):
        result._origin = Origin(request, number, pruning, drawn)


def drawn(result: Any) -> str:
    """The report is loaded on first use. Stored pickles name this function."""
    from permprune._report import fragment

    return fragment(result)


def within_memory(
    answer: Answering[_Request, _Response],
    backend: Backend,
    request: _Request,
    meter: Meter,
    on_retry: Callable[[int], None] = lambda tile_bytes: None,
) -> Work[_Response]:
    """No result depends on the tile size, so starting again with smaller ones costs only time."""
    while True:
        try:
            return (yield from answer(backend, request, meter))
        except MemoryError:
            if backend.tile_bytes // 4 < _SMALLEST_TILE_BYTES:
                raise
        backend.release()  # only now has the error let go of the arrays
        backend = replace(backend, tile_bytes=backend.tile_bytes // 4)
        on_retry(backend.tile_bytes)


def answered(
    answer: Answering[_Request, _Response],
    backend: Backend,
    request: _Request,
    run: Callable[[Work[_Response]], _Response] = finish,
) -> _Response:
    """For a library call, after which the caller's other code may need the device's memory."""
    try:
        return run(within_memory(answer, backend, request, Meter()))
    finally:
        backend.release()


def _response(
    model: type[_Response],
    backend: Backend,
    results: list[Result],
    values_each: int,
    dialect: str = "",
) -> Work[_Response]:
    """`values_each` is about the most that one result holds in lists."""
    common = {"backend": backend.name, "dialect": dialect}
    response = model.model_validate(common | {"results": []})
    for part in even_tiles(len(results), max(1, _VALUES_PER_PAUSE // (64 + values_each))):
        warn_about_cells(results[part])
        fields = common | {"results": results[part]}
        with without_collection():
            response.results += model.model_validate(fields).results
        yield 0
    return response
