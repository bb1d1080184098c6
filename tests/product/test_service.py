"""The routes, over real HTTP."""

import copy
import json
import random
from pathlib import Path

import httpx
import pytest

from permprune_service.openapi import document
from tests.engine.test_formats import mutated

OPENAPI = Path(__file__).parents[2] / "openapi.json"
SCHEMAS = json.loads(document())["components"]["schemas"]
EXAMPLES = {
    route: SCHEMAS[f"{route.title()}Request"]["examples"][0]
    for route in ("prune", "evaluate", "compare")
}


@pytest.fixture(scope="module")
def http(url):
    with httpx.Client(
        base_url=url, headers={"Content-Type": "application/json"}, timeout=60
    ) as client:
        yield client


def changed(route, path, value):
    body = inner = copy.deepcopy(EXAMPLES[route])
    *parents, last = path.split(".")
    for key in parents:
        inner = inner[key]
    inner[last] = value
    return json.dumps(body)


def test_openapi_json_is_current():
    assert OPENAPI.read_text() == document(), "run `make openapi`"


def test_the_documented_request_gets_the_documented_answer(http):
    reply = http.post("/prune", json=EXAMPLES["prune"]).json()
    [result] = reply["results"]
    assert reply["backend"] == "cpu"
    assert [warning["code"] for warning in result.pop("warnings")] == ["few_rows"]
    edit = {"node": 0, "kind": "hoist", "source": 1, "value": None, "removed": 4}
    assert result == {
        "status": "pruned",
        "tree": "mul(X0, X0)",
        "nodes_before": 7,
        "nodes_after": 3,
        "loss_before": pytest.approx(0.01),
        "loss_after": pytest.approx(0.01),
        "edits": [edit | {"evidence": "identical", "p": None, "q": None}],
        "holdout": None,
        "error": None,
    }


def test_the_other_routes(http):
    first, _ = http.post("/evaluate", json=EXAMPLES["evaluate"]).json()["results"]
    assert (first["nodes"], first["predictions"], first["loss"]) == (5, [2, 5, 10], 1 / 3)
    better, worse = http.post("/compare", json=EXAMPLES["compare"]).json()["results"]
    assert better == {"p": 1 / 256, "q": 2 / 256, "accepted": True} and not worse["accepted"]
    assert http.get("/health").status_code == 200
    info = http.get("/info").json()
    assert info["backend"] == "cpu" and "gplearn" in info["dialects"]
    assert info["device"].startswith("compiled kernels")
    assert info["operators"]["aq"]["arity"] == 2


@pytest.mark.parametrize(
    ("route", "field", "value"),
    [
        ("prune", "data.X", []),
        ("prune", "data.X", [[]] * 10),
        ("prune", "data.X", [[1, 2]] * 9 + [[1]]),
        ("prune", "data.X", [[1, 2]] * 9 + [[1, "two"]]),
        ("prune", "data.X", [[1, 2]] * 9 + [[1, 10**400]]),
        ("prune", "data.X", list(range(10))),
        ("prune", "data.X", [[[1], [2]]] * 10),
        ("prune", "data.y", None),
        ("prune", "data.y", [1] * 9),
        ("prune", "data.y", [1] * 9 + [None]),
        ("prune", "data.y", [1] * 9 + [float("nan")]),
        ("prune", "data.y", [1] * 9 + [float("inf")]),
        ("prune", "data.y", ["cat"] * 10),
        ("prune", "data.columns", ["a", "a"]),
        ("prune", "data.columns", ["a"]),
        ("prune", "data.sample_weight", [1] * 9 + [-1]),
        ("prune", "data.sample_weight", [0] * 10),
        ("prune", "holdout", {"X": [[1]], "y": [1]}),
        ("prune", "holdout", {"X": [[1, 2]]}),
        ("prune", "dialect", "matlab"),
        ("prune", "trees", "X0"),
        ("prune", "rule", "best"),
        ("prune", "alpha", 0),
        ("prune", "alpha", 1),
        ("prune", "margin", -0.1),
        ("prune", "margin", float("nan")),
        ("prune", "permutations", 0),
        ("prune", "permutations", 10**12),
        ("prune", "seed", -1),
        ("prune", "seed", 2**64),
        ("prune", "operators", {"f": "nonesuch"}),
        ("prune", "operators", {"f": {"op": "sin", "threshold": 1}}),
        ("prune", "expected", [[1], [2]]),
        ("prune", "aplha", 0.1),
        ("evaluate", "data.X", [[1], []]),
        ("compare", "reference", []),
        ("compare", "candidates", [[1, 2]]),
    ],
)
def test_a_faulty_request_gets_a_422_that_names_the_field(http, route, field, value):
    reply = http.post(f"/{route}", content=changed(route, field, value))
    assert reply.status_code == 422
    assert ".".join(map(str, reply.json()["detail"][0]["loc"])).startswith(f"body.{field}")


def test_a_class_loss_needs_targets_of_0_and_1(http):
    [fault] = http.post("/prune", content=changed("prune", "loss", "log")).json()["detail"]
    assert fault["loc"] == ["body", "data", "y"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff\xfe", b"[" * 100_000, b'{"trees": ["\\ud800"]}', b"9" * 10_000],
    ids=len,
)
def test_a_body_that_is_not_a_request_gets_a_short_422(http, body):
    reply = http.post("/prune", content=body)
    assert reply.status_code == 422 and len(reply.content) < 1000


def test_a_missing_content_type_is_explained(url):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = httpx.post(f"{url}/prune", content=json.dumps(EXAMPLES["prune"]), headers=form)
    assert reply.status_code == 422 and "Content-Type" in reply.text


@pytest.mark.parametrize("route", EXAMPLES)
def test_mutated_requests_never_give_a_500(http, route):
    rng, statuses = random.Random(1), set()
    extras = {"margin": 0.1, "permutations": 99, "seed": 1} if route != "evaluate" else {}
    if route == "prune":
        extras |= {"holdout": EXAMPLES[route]["data"], "expected": [[1, 4]], "outputs": ["latex"]}
        extras |= {"operators": {"f": {"op": "div", "threshold": 1}}, "constants": {"g": 1}}
    for _ in range(500):
        body = json.dumps(mutated(rng, EXAMPLES[route] | extras))
        reply = http.post(f"/{route}", content=body)
        assert reply.status_code in (200, 422), body
        json.loads(reply.text, parse_constant=pytest.fail)
        statuses.add(reply.status_code)
    assert statuses == {200, 422}
