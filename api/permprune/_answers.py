"""From a checked request to its response, in this process."""

from typing import TypeVar

from permprune._requests import CompareRequest, EvaluateRequest, PruneRequest
from permprune._results import CompareResponse, EvaluateResponse, PruneResponse
from permprune_core import pipeline
from permprune_core.arrays import even_tiles
from permprune_core.backend import Backend, Work, finish
from permprune_core.results import Result

__all__ = ["Backend", "Work", "answer_compare", "answer_evaluate", "answer_prune", "finish"]

_Response = TypeVar("_Response", PruneResponse, EvaluateResponse, CompareResponse)
_RESULTS_PER_PAUSE = 1024


def answer_prune(backend: Backend, request: PruneRequest) -> Work[PruneResponse]:
    results = yield from pipeline.prune(backend, request.job(), request.options())
    return (yield from _response(PruneResponse, backend, results))


def answer_evaluate(backend: Backend, request: EvaluateRequest) -> Work[EvaluateResponse]:
    wanted = request.predictions, request.leaf_counts
    results = yield from pipeline.evaluate(backend, request.job(), *wanted)
    return (yield from _response(EvaluateResponse, backend, results))


def answer_compare(backend: Backend, request: CompareRequest) -> Work[CompareResponse]:
    reference, candidates = request.reference, request.candidates
    results = yield from pipeline.compare(backend, reference, candidates, request.options())
    return (yield from _response(CompareResponse, backend, results))


def _response(model: type[_Response], backend: Backend, results: list[Result]) -> Work[_Response]:
    response = model(backend=backend.name, results=[])
    for part in even_tiles(len(results), _RESULTS_PER_PAUSE):
        fields = {"backend": backend.name, "results": results[part]}
        response.results += model.model_validate(fields).results
        yield 0
    return response
