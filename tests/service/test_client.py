"""The client's parts, retries and binary arrays."""

import base64
import json
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import permprune
from benchmarks.servers import free_port, service
from benchmarks.timing import random_losses
from benchmarks.workloads import cubic_rows, different_trees
from permprune import Client, RequestError, ServiceError, _client
from permprune._client import body_of
from permprune._requests import EvaluateRequest
from tests.service.requests import body, chain

TABLE, TREES = cubic_rows(20), [*different_trees(24), "x +"]
READING = {"dialect": "infix", "columns": ["x"]}


@pytest.fixture(scope="module")
def tight():
    with service(max_trees=7, max_body_bytes=9000, max_tree_nodes=400, max_nodes=600) as server:
        yield server


@pytest.mark.parametrize(
    "limit", [{"trees": 4}, {"nodes": 500}, {"body_bytes": 3000}, {"work": 10**9}], ids=str
)
@pytest.mark.slow
def test_a_batch_over_a_limit_gives_the_same_results_in_parts(limit):
    with service(**{f"max_{name}": value for name, value in limit.items()}) as server:
        with Client(server.url) as client:
            results = client.prune(TREES, TABLE.X, TABLE.y, **READING)
        assert server.metric("requests_total", route="/prune", status="200") > 3
    assert results == permprune.prune(TREES, TABLE.X, TABLE.y, **READING)
    assert "<svg" in permprune.html_report(results[-2])


def test_expected_predictions_follow_their_trees(tight):
    trees, expected = [f"x0 + {n}" for n in range(30)], [[n + 1 + (n == 17)] for n in range(30)]
    with Client(tight.url) as client:
        results = client.evaluate(trees, [[1]], dialect="infix", expected=expected)
    assert [number for number, result in enumerate(results) if result.error] == [17]


@pytest.mark.parametrize("correction", ["bh", "by"])
def test_divided_candidates_stay_one_family(tight, correction):
    reference, candidates = random_losses(30, 40)
    candidates[:5] -= 0.6
    with Client(tight.url) as client:
        results = client.compare(reference, candidates, correction=correction)
    assert results == permprune.compare(reference, candidates, correction=correction)


def test_what_no_division_can_fix_is_an_error_that_names_the_setting(tight):
    with Client(tight.url) as client:
        before = tight.metric("requests_total", route="/evaluate")
        with pytest.raises(RequestError, match="PERMPRUNE_MAX_BODY_BYTES"):
            client.evaluate(["X0"] * 500, np.ones((2000, 1)), dialect="gplearn")
        assert tight.metric("requests_total", route="/evaluate") == before + 1
        with pytest.raises(RequestError, match=r"trees\.20: .*PERMPRUNE_MAX_TREE_NODES"):
            client.evaluate(["X0"] * 20 + [chain(401)], [[1]], dialect="gplearn")


@contextmanager
def scripted(*replies):
    """A server that gives these statuses in turn, where None hangs up, and then a result."""
    script = list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if (status := script.pop(0) if script else 200) is None:
                return
            answer = {"backend": "cpu", "results": [{"status": "ok", "nodes": 1}]}
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode() if status == 200 else b"<html>no</html>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", script
        finally:
            server.shutdown()


def nodes_from(url, **options):
    with Client(url, **options) as client:
        return client.evaluate("x0", [[1]], dialect="infix")[0].nodes


def test_busy_and_lost_services_are_tried_again(monkeypatch):
    monkeypatch.setattr(_client, "_FIRST_WAIT", 0.001)
    with scripted(429, 503, None, 502) as (url, script):
        assert nodes_from(url) == 1 and not script


@pytest.mark.parametrize("status", [400, 404, 500, 504])
def test_other_failures_are_not(status):
    with scripted(status, status) as (url, script), pytest.raises(ServiceError) as failure:
        nodes_from(url)
    assert failure.value.status == status and script == [status]


def test_the_retries_end():
    with scripted(*[503] * 100) as (url, script), pytest.raises(ServiceError) as failure:
        nodes_from(url, retry_seconds=0.5)
    assert failure.value.status == 503 and 95 <= len(script) <= 97
    with pytest.raises(ServiceError, match="No answer"):
        nodes_from(f"http://127.0.0.1:{free_port()}", retry_seconds=0.2)


def test_the_client_sends_large_arrays_as_binary_and_loses_no_bit(tight):
    X = np.asfortranarray(np.random.default_rng(0).normal(size=(150, 2)))
    X[:4, 1] = np.nan, np.inf, -0.0, 5e-324
    assert b"base64" in body_of(
        EvaluateRequest.from_arguments("x1", X, None, "infix", {}), range(1)
    )
    options = {"dialect": "infix", "predictions": True}
    with Client(tight.url) as client:
        assert client.evaluate("x1", X, **options) == permprune.evaluate("x1", X, **options)


def packed(code, shape, *numbers):
    text = base64.b64encode(struct.pack(f"<{len(numbers)}{code}", *numbers)).decode()
    return {"dtype": {"d": "float64", "f": "float32"}[code], "shape": shape, "base64": text}


def test_the_binary_form_as_another_client_would_write_it(tight):
    data = {"X": packed("f", [2, 2], 1, 2, 3, 4.5), "y": packed("d", [2], 2, 2.5)}
    reply = tight.http.post("/evaluate", content=body(["X1"], data=data, predictions=True))
    [result] = reply.json()["results"]
    assert (result["predictions"], result["loss"]) == ([2, 4.5], 2)


@pytest.mark.parametrize(
    "change",
    [{"dtype": "O"}, {"dtype": []}, {"shape": [2]}, {"shape": [-1, -2]}, {"shape": [3, 1]}]
    + [{"base64": text} for text in ("!", "\u00e9", 5, None)]
    + [{"order": "F"}],
    ids=str,
)
def test_a_faulty_binary_array_names_its_field(tight, change):
    data = {"X": packed("d", [2, 1], 1, 2) | change}
    reply = tight.http.post("/evaluate", content=body(data=data))
    assert reply.status_code == 422 and reply.json()["detail"][0]["loc"] == ["body", "data", "X"]
