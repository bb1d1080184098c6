"""From a checked request to its response, in this process."""

from permprune._requests import CompareRequest, EvaluateRequest, PruneRequest
from permprune._results import CompareResponse, EvaluateResponse, PruneResponse
from permprune_core import pipeline
from permprune_core.backend import Backend, Work, finish

__all__ = ["answer_compare", "answer_evaluate", "answer_prune", "finish"]


def answer_prune(backend: Backend, request: PruneRequest) -> Work[PruneResponse]:
    results = yield from pipeline.prune(backend, request.job(), request.options())
    return PruneResponse.model_validate({"backend": backend.name, "results": results})


def answer_evaluate(backend: Backend, request: EvaluateRequest) -> Work[EvaluateResponse]:
    results = yield from pipeline.evaluate(backend, request.job(), request.predictions)
    return EvaluateResponse.model_validate({"backend": backend.name, "results": results})


def answer_compare(backend: Backend, request: CompareRequest) -> Work[CompareResponse]:
    reference, candidates = request.reference, request.candidates
    results = yield from pipeline.compare(backend, reference, candidates, request.options())
    return CompareResponse.model_validate({"backend": backend.name, "results": results})
