"""The longest that an admitted request holds the worker, which is the longest that others wait."""

import json
import time
import traceback
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from permprune_core.work import Work
from permprune_native import native_backend
from permprune_service.admission import admit
from permprune_service.computing import Computation
from permprune_service.refusals import RefusedError
from permprune_service.settings import Settings

_SECONDS_EACH = 20  # a request is then dropped, as most would run for many minutes
_FORMS = ["infix", "latex", "sympy", "json"]


def _rows(count: int) -> dict[str, Any]:
    X = np.random.default_rng(0).uniform(1, 2, (count, 2))
    return {"X": X.tolist(), "y": (X[:, 0] * X[:, 1]).tolist()}


def _balanced(depth: int, first: int = 0) -> str:
    if not depth:
        return f"mul({first % 997 / 997 + 0.1:.3f}, X{first % 2})"
    return f"add({_balanced(depth - 1, 2 * first)}, {_balanced(depth - 1, 2 * first + 1)})"


def _waves(count: int) -> str:
    terms = [f"sin(mul({k + 1.5}, X{k % 2}))" for k in range(count)]
    return reduce(lambda total, term: f"add({total}, {term})", terms)


def _staircase(splits: int) -> dict[str, Any]:
    nodes: list[dict[str, Any]] = []
    for step in range(splits):
        nodes += [{"split": 0, "cuts": [1 + step / splits], "value": 2}, {"value": step % 7}]
    return {"version": 1, "nodes": [*nodes, {"value": 1}]}


def requests() -> Iterator[tuple[str, str, dict[str, Any]]]:
    logs = ["log(" * (99_000 - k) + "X0" + ")" * (99_000 - k) for k in range(10)]
    chain = "sin(add(X1, " * 600 + "X0" + "))" * 600
    many = [f"add(mul({k}.5, X0), sub(X1, X1))" for k in range(100_000)]
    shapes = {
        "ten trees of 99,000 nested logs": (logs, 20),
        "a balanced sum of 65,535 nodes": ([_balanced(14)], 200),
        "a chain of 1,801 nodes": ([chain], 200),
        "a sum of 511 nodes on 200,000 rows": ([_balanced(7)], 200_000),
        "100,000 small trees": (many, 20),
        "2,000 small trees": (many[:2000], 20),
        "a small tree on 1,000,000 rows": (many[:1], 1_000_000),
    }
    for name, (trees, rows) in shapes.items():
        fields = {"dialect": "gplearn", "trees": trees, "data": _rows(rows), "outputs": _FORMS}
        yield from ((route, name, fields) for route in ("evaluate", "prune", "refine"))
    decisions = {"dialect": "json", "trees": [_staircase(49_000)] * 3, "data": _rows(2000)}
    for route in ("evaluate", "prune"):
        yield route, "decision trees 49,000 splits deep", decisions | {"outputs": ["rules", "json"]}
    X = np.random.default_rng(0).uniform(1, 2, (30_000, 2))
    y = np.sum([np.sin((k + 1.5) * X[:, k % 2]) for k in range(165)], axis=0)
    waves = {"X": X.tolist(), "y": y.tolist()}
    searched = {"dialect": "gplearn", "trees": [_waves(165)], "data": waves, "effort": 4}
    yield "refine", "a search from 824 nodes that all matter", searched
    explained = {"dialect": "gplearn", "trees": [_balanced(12)], "data": _rows(50), "explain": True}
    yield "prune", "every proposal of 16,383 nodes", explained
    predicted = {
        "dialect": "gplearn",
        "trees": many[:10],
        "data": _rows(10**6),
        "predictions": True,
    }
    yield "evaluate", "10,000,000 predictions", predicted
    losses = np.random.default_rng(0).uniform(0, 1, (4, 10**6)).tolist()
    yield "compare", "1,000,000 rows", {"reference": losses[0], "candidates": losses[1:]}


def _place(work: Any) -> str:
    while inner := getattr(work, "gi_yieldfrom", None):
        work = inner
    frame = work.gi_frame
    return traceback.extract_stack(frame, 1)[0].name if frame else "the end"


def longest_turn(work: Work[Any]) -> tuple[float, str]:
    """In seconds, with the function in which it ended."""
    longest, end, is_done = (0.0, ""), time.perf_counter() + _SECONDS_EACH, False
    while not is_done and (start := time.perf_counter()) < end:
        is_done = next(work, None) is None
        if (seconds := time.perf_counter() - start) > longest[0]:
            longest = seconds, _place(work)
    return longest


def report() -> None:
    limits, backend = Settings().limits, native_backend()
    print("| Route | Request | Longest turn | Ending in |\n|---|---|---|---|")
    for route, name, fields in requests():
        try:
            request, work = admit(route, json.dumps(fields).encode(), limits)
        except RefusedError:
            print(f"| `/{route}` | {name} | refused | |", flush=True)
            continue
        seconds, place = longest_turn(Computation(route, request, "", limits, work).reply(backend))
        print(f"| `/{route}` | {name} | {seconds:.2f} s | `{place}` |", flush=True)
