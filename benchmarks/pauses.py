"""How long the most awkward requests that the service admits keep a small one waiting."""

import base64
import json
import re
import sys
import time
from collections.abc import Iterator
from functools import reduce
from multiprocessing import Process
from typing import Any

import httpx
import numpy as np

from benchmarks.printing import print_header, print_row
from benchmarks.servers import Server, service

_SECONDS_EACH = 15  # a request is then stopped, as most would run for many minutes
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
        "one such tree on 2,400 rows": (logs[:1], 2400),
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
    cells = base64.b64encode(np.ones(24 * 10**6).tobytes()).decode()
    binary = {"X": {"dtype": "float64", "shape": [10**6, 24], "base64": cells}}
    yield "evaluate", "a body of 244 MiB", {"dialect": "gplearn", "trees": many[:1], "data": binary}
    listed = {"X": np.random.default_rng(0).uniform(1, 2, (10**6, 6)).tolist()}
    yield (
        "evaluate",
        "6,000,000 numbers as lists",
        {"dialect": "gplearn", "trees": many[:1], "data": listed},
    )
    labels = {"X": [[1.5, f"c{row % 9}", "007"] for row in range(10**6)]}
    yield (
        "evaluate",
        "1,000,000 rows with text",
        {"dialect": "json", "trees": [_staircase(3)], "data": labels},
    )
    losses = np.random.default_rng(0).uniform(0, 1, (4, 10**6)).tolist()
    yield "compare", "1,000,000 rows", {"reference": losses[0], "candidates": losses[1:]}


def _post(url: str, body: bytes) -> None:
    headers = {"Content-Type": "application/json"}
    reply = httpx.post(url, content=body, headers=headers, timeout=None, trust_env=False)
    sys.exit(reply.status_code % 200)


def longest_wait(server: Server, route: str, body: bytes) -> float | None:
    """Returns the longest wait of a small request, or None if the large one is refused."""
    small = {"dialect": "gplearn", "trees": ["add(X0, sub(X1, X1))"], "data": _rows(20)}
    large, longest = Process(target=_post, args=(f"{server.url}/{route}", body)), 0.0
    large.start()
    while large.is_alive():
        start = time.perf_counter()
        server.http.post("/prune", json=small).raise_for_status()
        longest = max(longest, time.perf_counter() - start)
        time.sleep(0.05)
    return longest if large.exitcode in (0, 504 % 200) else None


def report(only: str = "") -> None:
    print_header("Route", "Large request", "Longest wait of a small one")
    with service(deadline_seconds=_SECONDS_EACH) as server:
        for route, name, fields in requests():
            if re.search(only, f"{route} {name}"):
                seconds = longest_wait(server, route, json.dumps(fields).encode())
                shown = "The large one is refused" if seconds is None else f"{seconds:.2f} s"
                print_row(f"`/{route}`", name, shown)
        print(f"\nWorkers that were replaced: {server.metric('worker_restarts_total'):g}")
