"""The key, the logs, the metrics and the settings."""

import os
import subprocess

import pytest

import permprune
from benchmarks.servers import SERVE, service
from permprune_service.server import is_exposed
from permprune_service.settings import Settings
from tests.service.requests import body
from tests.service.test_limits import status_of_headers_alone

KEY = "s3cret-cl\u00e9"


@pytest.fixture(scope="module")
def locked():
    with service(api_key=KEY) as server:
        yield server


@pytest.mark.parametrize(
    "path", ["/prune", "/info", "/metrics", "/openapi.json", "/page/run", "/page/progress", "/x"]
)
@pytest.mark.parametrize("header", ["", "Bearer", f"Bearer {KEY}x", f"Basic {KEY}", KEY])
def test_only_the_key_opens_a_route(locked, path, header):
    reply = locked.http.get(path, headers={"Authorization": header.encode()})
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_probes_need_no_key_and_the_key_is_checked_before_the_body(locked):
    assert locked.http.get("/health").is_success and locked.is_ready()
    assert status_of_headers_alone(locked, "Content-Length: 1000") == 401


def test_the_client_sends_the_key(locked, monkeypatch):
    def call(**options):
        with permprune.Client(locked.url, **options) as client:
            return client.evaluate("x0", [[2]], [5], dialect="infix")[0].loss

    with pytest.raises(permprune.ServiceError, match="PERMPRUNE_API_KEY") as refusal:
        call()
    assert refusal.value.status == 401 and call(api_key=KEY) == 9
    monkeypatch.setenv("PERMPRUNE_API_KEY", KEY)
    assert call() == 9 and "s3cret" not in locked.log()


@pytest.mark.slow
def test_logs_have_the_request_id_and_none_of_the_data():
    with service() as server:
        sent = body(["add(salary, 31337.25)", "sub(X0, X0)"], rows=30, rule="rockett")
        server.http.post("/prune?who=salary", content=sent, headers={"X-Request-ID": "run-7"})
        server.http.post("/prune", content=body(rule="salary"))
        made = server.http.get("/salary", headers={"X-Request-ID": "salary rise"})
        assert server.metric("requests_total", route="/prune") == 2
        assert server.metric("requests_total", route="other", status="404") == 1
        assert (server.metric("trees_total"), server.metric("tests_total")) == (2, 3)
        assert server.metric("computing_seconds_sum") > 0 < server.metric("waiting_seconds_sum")
        log = server.log()
        assert "salary" not in server.http.get("/metrics").text
    assert "id=run-7 route=/prune status=200" in log and made.headers["X-Request-ID"] in log
    assert "salary" not in log and "31337.25" not in log and "no key" not in log


@pytest.mark.parametrize(
    ("settings", "exposed"),
    [
        ({}, False),
        ({"host": "::1"}, False),
        ({"host": "localhost"}, False),
        ({"host": "0.0.0.0"}, True),
        ({"host": "gpu-box"}, True),
        ({"host": "0.0.0.0", "api_key": "key"}, False),
    ],
)
def test_when_it_warns_of_exposure(settings, exposed):
    assert is_exposed(Settings(**settings)) is exposed


def test_an_empty_key_is_no_key(monkeypatch):
    monkeypatch.setenv("PERMPRUNE_API_KEY", "")
    assert is_exposed(Settings(host="0.0.0.0"))


def test_a_bad_setting_is_named():
    variables = os.environ | {"PERMPRUNE_MAX_TREES": "many"}
    run = subprocess.run(SERVE, env=variables, capture_output=True, text=True, timeout=60)
    assert run.returncode == 2 and "PERMPRUNE_MAX_TREES" in run.stderr
