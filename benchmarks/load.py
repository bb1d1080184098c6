"""The service under load: every answer is checked against the one given alone."""

import json
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from threading import Event
from typing import Any

import httpx
import numpy as np

import permprune
from benchmarks.servers import Server, nginx_before, service, wait_until
from benchmarks.timing import random_losses
from benchmarks.workloads import cubic_rows, different_trees

CLIENTS = 64


def _mixed_requests() -> list[tuple[str, bytes]]:
    trees = different_trees(40)
    requests: list[tuple[str, dict[str, Any]]] = []
    for number, rows in enumerate((20, 20, 50, 200)):
        table = cubic_rows(rows)
        data = {"columns": ["x"], "X": table.X.tolist(), "y": np.asarray(table.y).tolist()}
        fields = {"dialect": "infix", "data": data}
        reference, candidates = (losses.tolist() for losses in random_losses(20, rows))
        requests += [
            ("/prune", fields | {"trees": trees[number::10][: number + 1], "seed": number}),
            ("/evaluate", fields | {"trees": trees[number:], "predictions": True}),
            ("/compare", {"reference": reference, "candidates": candidates}),
        ]
    return [(route, json.dumps(fields).encode()) for route, fields in requests]


@dataclass(frozen=True)
class Soak:
    outcomes: Counter[str]  # "same", "busy", or what went wrong
    health_seconds: list[float]
    mebibytes: list[float]


def soak(server: Server, seconds: float, may_end: Callable[[], object] = lambda: True) -> Soak:
    requests, over = _mixed_requests(), Event()
    alone = [
        server.http.post(route, content=body).raise_for_status().content for route, body in requests
    ]

    def client(seed: int) -> Counter[str]:
        rng, outcomes = Random(seed), Counter[str]()
        # Plain HTTP needs no certificates, and loading them 64 times would be slow.
        with httpx.Client(
            base_url=server.url, headers=server.http.headers, timeout=120, verify=False
        ) as http:
            while not over.is_set():
                route, body = requests[number := rng.randrange(len(requests))]
                reply = http.post(route, content=body)
                if reply.status_code == 429:
                    outcomes["busy"] += 1
                    over.wait(float(reply.headers["Retry-After"]))
                elif reply.content == alone[number]:
                    outcomes["same"] += 1
                else:
                    outcomes[f"a {reply.status_code} that differs"] += 1
        return outcomes

    health, memory, end = [], [], time.monotonic() + seconds
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = pool.map(client, range(CLIENTS))
        try:
            while time.monotonic() < end or (not may_end() and time.monotonic() < end + 120):
                time.sleep(0.25)
                health.append(server.http.get("/health").raise_for_status().elapsed.total_seconds())
                memory.append(server.mebibytes())
        finally:
            over.set()
        return Soak(sum(clients, Counter()), health, memory)


def calls_through(url: str, fault: Callable[[], None], callers: int = 8) -> Counter[bool]:
    """Makes the fault happen amid calls. Counts them by whether the answer was right."""
    trees, table, over = different_trees(callers * 2), cubic_rows(20), Event()
    finished: list[bool] = []

    def call(client: Any, number: int) -> object:
        own = trees[2 * number : 2 * number + 2]
        return client.prune(own, table.X, table.y, dialect="infix", columns=["x"])

    expected = [call(permprune, number) for number in range(callers)]

    def caller(number: int) -> None:
        with permprune.Client(url) as client:
            while not over.is_set():
                finished.append(call(client, number) == expected[number])

    with ThreadPoolExecutor(callers) as pool:
        running = pool.map(caller, range(callers))
        try:
            wait_until(lambda: len(finished) >= 2 * callers)
            fault()
            enough = len(finished) + 4 * callers
            wait_until(lambda: len(finished) >= enough)
        finally:
            over.set()
            list(running)  # raises what a caller raised
    return Counter(finished)


def _short_beside_long(server: Server) -> list[float]:
    table, (route, body) = cubic_rows(10_000), _mixed_requests()[0]
    with ThreadPoolExecutor(1) as pool, permprune.Client(server.url) as client:
        long = pool.submit(
            client.prune, different_trees(1000), table.X, table.y, dialect="infix", columns=["x"]
        )
        waits = []
        while not long.done():
            time.sleep(0.2)
            waits.append(server.http.post(route, content=body).elapsed.total_seconds())
        long.result()
    return waits


def _spread(seconds: list[float]) -> str:
    return f"median {1000 * np.median(seconds):.0f} ms, longest {1000 * max(seconds):.0f} ms"


def report(seconds: float = 300) -> None:
    with service(queue_size=48) as server:
        result = soak(server, seconds)
        fifths = [f"{part.mean():.0f}" for part in np.array_split(result.mebibytes, 5)]
        print(f"- {CLIENTS} clients for {seconds:.0f} s: {dict(result.outcomes)}")
        print(f"- Memory in each fifth of that time: {', '.join(fifths)} MiB")
        print(f"- /health meanwhile: {_spread(result.health_seconds)}")
        print(f"- One tree beside 1,000 on 10,000 rows: {_spread(_short_beside_long(server))}")

        def kill_worker() -> None:
            start, started = time.monotonic(), server.log().count("is ready")
            server.worker().kill()
            wait_until(lambda: server.log().count("is ready") > started)
            print(f"- A killed worker is replaced in {time.monotonic() - start:.1f} s")

        print(f"- Right answers meanwhile: {dict(calls_through(server.url, kill_worker))}")
    with service() as first, service() as second, nginx_before([first, second]) as proxy:
        outcomes = calls_through(proxy.url, first.kill)
        print(f"- Right answers as one of two replicas is killed: {dict(outcomes)}")
