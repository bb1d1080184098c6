"""Each limit, just below and just above, with the server's memory capped."""

import base64
import json
import socket
import sys

import psutil
import pytest

from benchmarks.corpus import library_models, rockett_models
from benchmarks.servers import service
from permprune._requests import json_values
from permprune_service.sizes import _nodes
from tests.service.requests import body, chain

SMALL = {
    "body_bytes": 50_000,
    "file_bytes": 1000,
    "json_values": 5000,
    "trees": 50,
    "tree_nodes": 100,
    "nodes": 1000,
    "rows": 400,
    "columns": 30,
    "tree_cells": 20_000,
    "predictions": 6000,
    "permutations": 20_000,
    "work": 10**9,
}


def capped(server, spare_bytes):
    for process in server.family() if sys.platform == "linux" else ():
        cap = process.memory_info().vms + spare_bytes
        process.rlimit(psutil.RLIMIT_AS, (cap, cap))
    return server


@pytest.fixture(scope="module")
def small():
    with service(**{f"max_{name}": value for name, value in SMALL.items()}) as server:
        yield capped(server, 2**30)


@pytest.fixture(scope="module")
def usual():
    with service() as server:
        yield capped(server, 3 * 2**29)


def with_values(count):
    padding = count - json_values(body(constants={"": 1}).encode())
    return body(constants={"," * padding: 1})


def losses(candidates=1, rows=3, **fields):
    return json.dumps({"reference": [1] * rows, "candidates": [[0] * rows] * candidates} | fields)


def counting(more):
    """Each tree counts its classes, and again for each node."""
    fields = {"symbols": [{"value": 0}, {"split": 0, "cuts": [1], "value": 0}], "leaf_counts": True}
    trees = [{"codes": [1, 0, 0]}] * 49 + [{"codes": [1, 0] * (1 + more) + [0]}]
    return body(trees, dialect="json", classes=list(range(30)), **fields)


def holdout(rows):
    return {"X": [[0]] * rows, "y": [0] * rows}


def upload(length):
    content = base64.b64encode(b"x,y\n1,2\n".ljust(length, b"\n")).decode()
    return json.dumps({"action": "columns", "data": {"name": "table.csv", "content": content}})


AT_THE_LIMIT = [
    ("file_bytes", "page/run", lambda more: upload(1000 + more)),
    ("body_bytes", "evaluate", lambda more: body().ljust(50_000 + more)),
    ("json_values", "evaluate", lambda more: with_values(5000 + more)),
    ("trees", "prune", lambda more: body(["X0"] * (50 + more))),
    ("trees", "compare", lambda more: losses(50 + more)),
    ("tree_nodes", "evaluate", lambda more: body([chain(100 + more)])),
    ("tree_nodes", "evaluate", lambda more: body(["-" * (99 + more) + "x0"], dialect="infix")),
    ("nodes", "evaluate", lambda more: body([chain(100)] * 10 + ["X0"] * more)),
    ("rows", "prune", lambda more: body(rows=400 + more)),
    ("rows", "prune", lambda more: body(holdout=holdout(400 + more))),
    ("rows", "compare", lambda more: losses(rows=400 + more)),
    ("columns", "evaluate", lambda more: body(columns=30 + more)),
    ("tree_cells", "evaluate", lambda more: body([chain(100)], rows=200 + more)),
    ("predictions", "evaluate", lambda more: body(["X0"] * 20, 300 + more, predictions=True)),
    ("predictions", "evaluate", counting),
    ("permutations", "prune", lambda more: body(permutations=20_000 + more)),
    ("permutations", "compare", lambda more: losses(permutations=str(20_000 + more))),
    ("work", "prune", lambda more: body([chain(20)] * 10, 244, permutations=10_000 + more)),
]


def assert_refused(reply, limit):
    [fault] = reply.json()["detail"]
    assert reply.status_code == (
        413 if limit in ("body_bytes", "file_bytes", "json_values") else 422
    )
    assert fault["limit"] == limit and f"PERMPRUNE_MAX_{limit.upper()}" in fault["msg"]


@pytest.mark.parametrize(("limit", "route", "make"), AT_THE_LIMIT)
def test_at_a_limit_and_one_past_it(small, limit, route, make):
    assert small.http.post(route, content=make(0)).status_code == 200
    assert_refused(small.http.post(route, content=make(1)), limit)


def test_info_states_every_limit_and_each_is_tried(small):
    assert small.http.get("/info").json()["limits"] == SMALL
    assert {limit for limit, _, _ in AT_THE_LIMIT} == set(SMALL)


def test_a_chunked_body(small):
    def chunks(length):
        text = body().ljust(length).encode()
        return (text[at : at + 999] for at in range(0, length, 999))

    assert small.http.post("/evaluate", content=chunks(50_000)).status_code == 200
    assert_refused(small.http.post("/evaluate", content=chunks(50_001)), "body_bytes")


def status_of_headers_alone(server, *headers):
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=30) as channel:
        lines = ["POST /prune HTTP/1.1", "Host: test", "Content-Type: application/json", *headers]
        channel.sendall("\r\n".join([*lines, "", ""]).encode())
        return int(channel.recv(100).split()[1])


def test_a_stated_length_is_refused_before_the_body_comes(usual):
    assert status_of_headers_alone(usual, f"Content-Length: {10**12}") == 413


def binary(*shape):
    return {"X": {"dtype": "float64", "shape": shape, "base64": ""}, "y": [0]}


@pytest.mark.parametrize(
    ("limit", "make"),
    [
        ("json_values", lambda: '{"data": {"X": [' + "[1]," * 10_000_000 + "[1]]}}"),
        ("rows", lambda: body(rows=1_000_001)),
        ("rows", lambda: body(data=binary(10**15, 1))),
        ("columns", lambda: body(data=binary(1, 10**15))),
        ("trees", lambda: body(["X0"] * 100_001)),
        ("tree_nodes", lambda: body([chain(5_000_000)])),
        ("tree_nodes", lambda: body(["\u2192" * 11_000_000])),
        ("nodes", lambda: body([chain(1000)] * 5001)),
        ("tree_cells", lambda: body([chain(90_000)], rows=100_000)),
        ("work", lambda: body([chain(100)] * 1000, rows=10_000, permutations=10**6)),
    ],
)
@pytest.mark.slow
def test_far_past_the_usual_limits_no_memory_is_taken(usual, limit, make):
    assert_refused(usual.http.post("/prune", content=make()), limit)


@pytest.mark.parametrize(
    "make",
    [
        lambda: '{"trees": ' + "[" * 10**6 + "]" * 10**6 + "}",
        lambda: body(rule="x" * 10**7),
        lambda: body(outputs=[1] * 10**6),
        lambda: body(**{f"field{number}": 1 for number in range(10**5)}),
        lambda: body(**{"x" * 10**7: 1}),
        lambda: body(operators={"x" * 10**7: "y" * 10**7}),
        lambda: body(data={"X": [["x" * 10**7]], "y": [1]}),
    ],
)
def test_a_huge_mistake_gets_a_short_answer(usual, make):
    reply = usual.http.post("/prune", content=make())
    assert reply.status_code == 422 and len(reply.content) < 2000


def test_nodes_are_counted_from_real_text_without_parsing():
    for model in library_models("gplearn"):
        brackets_in_names = model.tree.count(" (")
        assert _nodes(model.tree, "gplearn") == model.nodes + brackets_in_names
    for model in library_models("deap") + library_models("operon") + rockett_models():
        nodes = len(model.job([], model.validation).notation.read(model.tree))
        assert nodes <= _nodes(model.tree, model.dialect) <= 2 * nodes


def test_the_work_limit_counts_depth_unless_the_path_is_affine(usual):
    bent, straight = "sin(" * 65_000 + "X0" + ")" * 65_000, chain(65_001)
    assert usual.http.post("/prune", content=body([straight], 20)).status_code == 200
    assert_refused(usual.http.post("/prune", content=body([bent], 20)), "work")


def test_refining_counts_its_effort_and_its_training_rows(usual, small):
    assert usual.http.post("/refine", content=body([chain(20)], effort=100)).status_code == 200
    assert_refused(usual.http.post("/refine", content=body([chain(20)] * 500, effort=100)), "work")
    assert_refused(small.http.post("/refine", content=body(training=holdout(401))), "rows")


def test_the_rows_of_the_front_page_s_files_count(small):
    files = {"data": "x,y\n" + "1,2\n" * 200, "models": "-" * 49 + "x"}
    form = {"action": "run", "call": "prune", "dialect": "infix"}
    for name, text in files.items():
        form[name] = {"name": name, "content": base64.b64encode(text.encode()).decode()}
    assert_refused(small.http.post("/page/run", json=form), "tree_cells")


def test_the_search_of_a_table_counts_as_work(small):
    table = json.loads(body())["data"]
    assert_refused(small.http.post("/refine", json={"data": table, "effort": 100}), "work")
