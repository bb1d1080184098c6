"""Dividing a batch that is over a service's limit, and joining the answers."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from permprune._errors import Fault, RequestError
from permprune._fit_request import FitRequest
from permprune._requests import CompareRequest, Request
from permprune._results import CompareResult
from permprune_core.stats.corrections import q_values

# Limits on sums over a request's trees. The others would refuse every part alike.
_ON_TOTALS = ("trees", "nodes", "predictions", "work")


def json_values(body: bytes) -> int:
    """At least the number of values in a JSON text, found without parsing it."""
    return body.count(b",") + body.count(b"[") + body.count(b"{")


_ON_THE_BODY: dict[str, Any] = {"body_bytes": len, "json_values": json_values}


def body_of(request: Request) -> bytes:
    try:
        return request.model_dump_json(exclude_unset=True, context={"binary": True}).encode()
    except ValueError as error:
        raise RequestError(f"trees: cannot be sent as JSON: {error}") from error


def batch_size(request: Request) -> int:
    return len(request.candidates) if isinstance(request, CompareRequest) else tree_count(request)


def tree_count(request: Request) -> int:
    """A table alone gets one tree, its straight line."""
    trees = getattr(request, "trees", ())
    return 1 if trees is None else len(trees)


def part_of(request: Request, part: range) -> Request:
    lists = ("candidates", "trees", "expected")
    return request.model_copy(
        update={
            name: value[part.start : part.stop]
            for name, value in request
            if name in lists and value is not None
        }
    )


def smaller_parts(request: Request, part: range, fault: Fault) -> list[range]:
    """Parts that should each pass, or none if no division would help."""
    if len(part) < 2 or fault.limit not in (*_ON_TOTALS, *_ON_THE_BODY):
        return []
    if isinstance(request, FitRequest):  # its formulas are ranked against each other
        return []
    count = 2
    if fault.allowed and fault.found:
        measure = _ON_THE_BODY.get(fault.limit)
        shared = measure(body_of(part_of(request, range(0)))) if measure else 0
        if shared >= fault.allowed:
            return []
        count = min(max(2, math.ceil((fault.found - shared) / (fault.allowed - shared))), len(part))
    ends = (part.start + len(part) * number // count for number in range(count + 1))
    return [range(start, stop) for start, stop in pairwise(ends)]


def as_one_family(request: CompareRequest, results: list[CompareResult]) -> list[CompareResult]:
    """A p-value depends on its candidate alone, but a q-value on them all."""
    p = np.array([result.p for result in results])
    q = q_values(p, np.zeros(len(p), dtype=np.int64), np.array([len(p)]), request.options())
    pairs = zip(p.tolist(), q.tolist(), strict=True)
    return [CompareResult(p=p, q=q, accepted=q <= request.alpha) for p, q in pairs]
