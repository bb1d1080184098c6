"""From a checked request to its response, in this process."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from permprune._data import group_labels
from permprune._fit_results import FitResponse
from permprune._origin import Origin
from permprune._requests import (
    CompareRequest,
    EvaluateRequest,
    FitRequest,
    JudgedRequest,
    PruneRequest,
    RefineRequest,
)
from permprune._results import (
    CompareResponse,
    EvaluateResponse,
    PruneResponse,
    RefineResponse,
    TreeResult,
)
from permprune_core import calls
from permprune_core.backend.steps import Backend
from permprune_core.calls.refining import Refining, refine
from permprune_core.calls.results import Result, warn_about_cells
from permprune_core.trees.arrays import even_tiles
from permprune_core.trees.progress import Meter, checkpoint, without_collection

_Response = TypeVar(
    "_Response", PruneResponse, RefineResponse, FitResponse, EvaluateResponse, CompareResponse
)
_Request = TypeVar("_Request")
Answering = Callable[[Backend, _Request, Meter], _Response]

_VALUES_PER_PAUSE = 2**16
_SMALLEST_TILE_BYTES = 2**16


def answer_prune(backend: Backend, request: PruneRequest, meter: Meter) -> PruneResponse:
    job = replace(request.job(), meter=meter)
    pruning = calls.prune(backend, job, request.options())
    changes = (len(each.get("proposals") or each.get("edits", ())) for each in pruning.results)
    response = _response(PruneResponse, backend, pruning.results, 10 * max(changes, default=0))
    with_origins(response.results, request, replace(pruning, results=[]))
    return response


def answer_refine(backend: Backend, request: RefineRequest, meter: Meter) -> RefineResponse:
    request = request.with_trees
    job, settings = replace(request.job(), meter=meter), request.settings()
    refining = refine(
        backend, job, request.training_table(), request.options(), settings, request.offered()
    )
    response = _response(RefineResponse, backend, refining.results, 200, request.dialect)
    with_origins(response.results, request, replace(refining, results=[]))
    return response


def answer_fit(backend: Backend, request: FitRequest, meter: Meter) -> FitResponse:
    job, training = replace(request.job(), meter=meter), request.tables.get("training")
    own = (request.options(), request.hints(), request.effort)
    fitting = calls.fit(backend, job, training, *own)
    response = _response(FitResponse, backend, fitting.results, 200, request.dialect)
    with_origins(response.results, request, replace(fitting, results=[]))
    return response


def answer_evaluate(backend: Backend, request: EvaluateRequest, meter: Meter) -> EvaluateResponse:
    wanted = request.predictions, request.leaf_counts, request.fit_steps, request.linear_scaling
    results = calls.evaluate(backend, request.job(), *wanted)
    predictions = len(request.data.X) * request.predictions
    return _response(EvaluateResponse, backend, results, predictions)


def answer_compare(backend: Backend, request: CompareRequest, meter: Meter) -> CompareResponse:
    reference, candidates = request.reference, request.candidates
    results = calls.compare(
        backend, reference, candidates, request.options(), group_labels(request.groups)
    )
    meter.tests += len(results)
    return _response(CompareResponse, backend, results, 0)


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
) -> _Response:
    """No result depends on the tile size, so starting again with smaller ones costs only time."""
    while True:
        try:
            return answer(backend, request, meter)
        except MemoryError:
            if backend.tile_bytes // 4 < _SMALLEST_TILE_BYTES:
                raise
        backend.release()  # only now has the error let go of the arrays
        backend = replace(backend, tile_bytes=backend.tile_bytes // 4)
        on_retry(backend.tile_bytes)


def answered(
    answer: Answering[_Request, _Response], backend: Backend, request: _Request
) -> _Response:
    """For a library call, after which the caller's other code may need the device's memory."""
    try:
        return within_memory(answer, backend, request, Meter())
    finally:
        backend.release()


def _response(
    model: type[_Response],
    backend: Backend,
    results: list[Result],
    values_each: int,
    dialect: str = "",
) -> _Response:
    """`values_each` is about the most that one result holds in lists."""
    common = {"backend": backend.name, "dialect": dialect}
    response = model.model_validate(common | {"results": []})
    for part in even_tiles(len(results), max(1, _VALUES_PER_PAUSE // (64 + values_each))):
        warn_about_cells(results[part])
        fields = common | {"results": results[part]}
        with without_collection():
            response.results += model.model_validate(fields).results
        checkpoint()
    return response
