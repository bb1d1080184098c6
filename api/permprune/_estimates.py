"""What a request would cost, as far as its fields show."""

from permprune._data import Data
from permprune._requests import CompareRequest, EvaluateRequest, FitRequest, RefineRequest, Request
from permprune_core.calls.cost import Cost, Size
from permprune_core.trees.tree import Tree

_CHARACTERS_PER_NODE = 6


def gains_from_a_gpu(request: Request, threads: int) -> bool:
    return _cost(request).gains_from_a_gpu(threads)


def _cost(request: Request) -> Cost:
    if isinstance(request, CompareRequest):
        candidates, rows = request.candidates.shape
        return Size(candidates, 0, rows).to_compare(request.permutations)
    sources = [""] if request.trees is None else request.trees
    training = getattr(request, "training", None)
    rows = len(request.data.X) + (len(training.X) if isinstance(training, Data) else 0)
    size = Size(len(sources), sum(map(_rough_nodes, sources)), rows)
    if isinstance(request, EvaluateRequest):
        steps = request.fit_steps + request.linear_scaling
        return size.to_evaluate(steps, request.predictions, request.remove_dead_code)
    if isinstance(request, FitRequest):
        return size.to_fit(request.effort)
    if isinstance(request, RefineRequest) and request.fit != "none":
        return size.to_refine(request.permutations, request.effort)
    return size.to_prune(0 if request.options().rule == "identical" else request.permutations)


def _rough_nodes(source: object) -> int:
    if isinstance(source, str):
        return len(source) // _CHARACTERS_PER_NODE + 1
    if isinstance(source, dict):
        source = source.get("codes") or source.get("nodes") or source.get("feature")
    return len(source) if isinstance(source, list | Tree) else 1
