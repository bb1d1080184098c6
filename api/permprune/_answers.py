"""From a checked request to its response, in this process."""

from permprune._requests import CompareRequest, EvaluateRequest, PruneRequest
from permprune._results import CompareResponse, EvaluateResponse, PruneResponse
from permprune_core import pipeline
from permprune_core.backend import Backend, Work, finish

__all__ = ["answer_compare", "answer_evaluate", "answer_prune", "finish"]


def answer_prune(backend: Backend, request: PruneRequest) -> Work[PruneResponse]:
    holdout = request.holdout.table(like=request.data) if request.holdout else None
    results = yield from pipeline.prune(
        backend, request.notation(), request.trees, request.data.table(), request.options(), holdout
    )
    return PruneResponse.model_validate({"backend": backend.name, "results": results})


def answer_evaluate(backend: Backend, request: EvaluateRequest) -> Work[EvaluateResponse]:
    table, notation = request.data.table(), request.notation()
    results = yield from pipeline.evaluate(
        backend, notation, request.trees, table, request.loss, request.predictions
    )
    return EvaluateResponse.model_validate({"backend": backend.name, "results": results})


def answer_compare(backend: Backend, request: CompareRequest) -> Work[CompareResponse]:
    reference, candidates = request.reference, request.candidates
    results = yield from pipeline.compare(backend, reference, candidates, request.options())
    return CompareResponse.model_validate({"backend": backend.name, "results": results})
