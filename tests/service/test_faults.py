"""Overload, deadlines, lost clients, a dying worker and SIGTERM, on real servers."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import psutil
import pytest

import permprune
from benchmarks.load import calls_through, soak
from benchmarks.servers import service, wait_until
from benchmarks.workloads import cubic_rows, different_trees
from tests.service import faulty
from tests.service.requests import body, long_body

FAULTY = (sys.executable, "-m", "tests.service.faulty")


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as pool:
        yield pool


def start(pool, server, content, depth=1):
    future = pool.submit(server.http.post, "/prune", content=content)
    wait_until(lambda: server.metric("queue_depth") == depth)
    return future


def assert_idle(server):
    """The worker reports a request's time when it lets go of it."""
    wait_until(lambda: server.metric("computing_seconds_count") == 1)
    assert server.metric("queue_depth") == server.metric("trees_total") == 0
    assert server.metric("worker_restarts_total") == 0


def test_a_short_request_overtakes_long_ones_and_a_full_queue_says_429(pool):
    with service(queue_size=3) as server:
        long = [start(pool, server, long_body(), depth) for depth in (1, 2)]
        for _ in range(3):
            assert server.http.post("/prune", content=body()).status_code == 200
        long.append(start(pool, server, long_body(), 3))
        reply = server.http.post("/prune", content=body())
        assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
        assert server.http.get("/health").is_success and server.is_ready()
        assert not any(future.done() for future in long)


def test_waiting_bodies_are_bounded_in_bytes(pool):
    content = long_body()
    with service(queue_bytes=len(content) + 1000) as server:
        start(pool, server, content)
        assert server.http.post("/prune", content=body()).status_code == 200
        reply = server.http.post("/prune", content=content)
        assert reply.status_code == 429 and "PERMPRUNE_QUEUE_BYTES" in reply.text


def test_the_deadline_stops_the_work(tmp_path):
    with service(FAULTY, gate=tmp_path, deadline_seconds=1) as server:
        reply = server.http.post("/prune", content=wishing(faulty.WAITS_AT_THE_GATE))
        assert reply.status_code == 504 and "PERMPRUNE_DEADLINE_SECONDS" in reply.text
        assert_idle(server)


def test_the_work_of_a_client_that_has_gone_stops(tmp_path):
    with service(FAULTY, gate=tmp_path) as server:
        with closing(HTTPConnection("127.0.0.1", server.http.base_url.port)) as client:
            client.request("POST", "/prune", wishing(faulty.WAITS_AT_THE_GATE), server.http.headers)
            wait_until((tmp_path / "reached").exists)
        assert_idle(server)
        wait_until(lambda: server.metric("requests_total", status="499") == 1)


@pytest.mark.slow
def test_a_dead_worker_gives_503_and_is_replaced(pool, tmp_path):
    with service(FAULTY, gate=tmp_path) as server:
        long = start(pool, server, wishing(faulty.WAITS_AT_THE_GATE))
        wait_until((tmp_path / "reached").exists)
        (tmp_path / "hold").touch()
        server.worker().kill()
        assert long.result().status_code == 503
        assert not server.is_ready() and server.http.get("/health").is_success
        (tmp_path / "hold").unlink()
        wait_until(server.is_ready)
        assert server.http.post("/prune", content=body()).status_code == 200
        assert calls_through(server.url, server.worker().kill).keys() == {True}
        assert server.metric("worker_restarts_total") == 2


@pytest.mark.slow
def test_the_worker_s_death_is_noticed_while_its_child_reads_a_huge_body(pool):
    with service() as server:
        worker = server.worker()
        huge = pool.submit(server.http.post, "/evaluate", content=body(rows=900_000))
        wait_until(lambda: any(each.cpu_times().user for each in worker.children()))
        [child] = worker.children()
        child.suspend()
        try:
            worker.kill()
            assert huge.result(30).status_code == 503
        finally:
            child.kill()


@pytest.mark.slow
def test_the_worker_ends_with_a_killed_server():
    with service() as server:
        worker = server.worker()
        server.process.kill()
        wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.slow
def test_sigterm_finishes_what_was_accepted(pool, tmp_path):
    with service(FAULTY, gate=tmp_path) as server:
        content = wishing(faulty.WAITS_AT_THE_GATE)
        accepted = [start(pool, server, content, depth) for depth in (1, 2)]
        wait_until((tmp_path / "reached").exists)
        worker = server.worker()
        worker.send_signal(signal.SIGTERM)  # as systemd signals the whole group
        server.process.terminate()
        wait_until(lambda: "Shutting down" in server.log() or not server.is_ready())
        (tmp_path / "open").touch()
        assert [future.result().json()["results"][0]["tree"] for future in accepted] == ["X0"] * 2
        assert server.process.wait(60) == 0 and not worker.is_running()
        assert "Traceback" not in server.log()


@pytest.fixture(scope="module")
def on_faulty_device():
    with service(FAULTY) as server:
        yield server


def wishing(wish):
    return body(data={"X": [[1], [2]], "y": [wish, 0]}, rule="identical")


def test_out_of_memory_means_smaller_tiles_and_the_same_answer(on_faulty_device):
    table, trees = cubic_rows(30), different_trees(8)
    table.y[0] = faulty.NEEDS_SMALL_TILES
    arguments, options = (trees, table.X, table.y), {"dialect": "infix", "columns": ["x"]}
    with permprune.Client(on_faulty_device.url) as client:
        assert client.prune(*arguments, **options) == permprune.prune(*arguments, **options)
    assert "out of memory" in on_faulty_device.log()


@pytest.mark.parametrize(
    ("wish", "status", "restarts"),
    [
        (faulty.NEVER_FITS, 413, 0),
        (faulty.HAS_A_BUG, 500, 0),
        (faulty.BREAKS_THE_DEVICE, 503, 1),
        (faulty.EXITS, 503, 1),
    ],
)
def test_the_service_outlives_a_fault_on_the_device(on_faulty_device, wish, status, restarts):
    server = on_faulty_device
    before = server.metric("worker_restarts_total")
    reply = server.http.post("/prune", content=wishing(wish))
    assert reply.status_code == status and json.loads(reply.text)["detail"][0]["msg"]
    wait_until(lambda: server.metric("worker_restarts_total") == before + restarts)
    wait_until(server.is_ready)
    assert server.http.post("/prune", content=wishing(0)).status_code == 200
    assert "row zero is 100" not in server.log()


@pytest.mark.slow
def test_a_worker_that_hangs_is_replaced():
    with service(FAULTY, deadline_seconds=1, stop_seconds=0.5) as server:
        reply = server.http.post("/prune", content=wishing(faulty.HANGS))
        assert reply.status_code == 504 and json.loads(reply.text)["detail"][0]["msg"]
        wait_until(lambda: server.metric("worker_restarts_total") == 1)
        wait_until(lambda: server.http.post("/prune", content=wishing(0)).status_code == 200)
        assert "row zero is 100" not in server.log()


@pytest.mark.slow
def test_64_clients_get_the_answer_given_alone_or_a_429():
    with service(queue_size=24) as server:
        outcomes = soak(server, 8, lambda: server.metric("requests_total", status="429")).outcomes
    assert outcomes.keys() == {"same", "busy"}


def test_refining_takes_turns_and_stops_when_its_client_goes():
    table = cubic_rows(200)
    data = {"columns": ["x"], "X": table.X.tolist(), "y": table.y.tolist()}
    content = json.dumps({"dialect": "infix", "trees": different_trees(3000), "data": data})
    with service(max_work=10**15) as server:
        with closing(HTTPConnection("127.0.0.1", server.http.base_url.port)) as client:
            client.request("POST", "/refine", content, server.http.headers)
            wait_until(lambda: server.metric("queue_depth") == 1)
            assert server.http.post("/refine", content=body()).status_code == 200
            assert server.metric("queue_depth") == 1
        wait_until(lambda: server.metric("computing_seconds_count") == 2)
        assert server.metric("trees_total") == 1 and server.metric("worker_restarts_total") == 0


@pytest.mark.slow
def test_a_stalled_upload_gives_up_its_bytes_and_holds_up_no_shutdown():
    def stall(server):
        client = HTTPConnection("127.0.0.1", server.http.base_url.port, timeout=60)
        headers = {"Content-Type": "application/json", "Content-Length": "9000"}
        client.request("POST", "/prune", b" " * 5000, headers)
        assert server.http.get("/health").is_success  # by now the server has it
        return closing(client)

    with service(idle_seconds=1, queue_bytes=5100) as server:
        with stall(server) as client:
            reply = client.getresponse()
            assert reply.status == 408 and b"IDLE_SECONDS" in reply.read()
        assert server.http.post("/prune", content=body()).status_code == 200
        with stall(server):
            server.process.terminate()
            server.process.wait(60)


@pytest.mark.slow
def test_huge_bodies_and_answers_pass_whole_beside_small_ones(pool):
    X = np.random.default_rng(0).uniform(1, 2, (600_000, 2))
    options = {"dialect": "infix", "operators": {"f(a, b)": "a - b"}, "predictions": True}
    with service() as server, permprune.Client(server.url) as client:
        huge = pool.submit(client.evaluate, ["f(x0, x1)", "x0"], X, **options)
        while not huge.done():
            assert server.http.post("/prune", content=body()).status_code == 200
        assert huge.result() == permprune.evaluate(["f(x0, x1)", "x0"], X, **options)
        reply = server.http.post("/prune", content=body(alpha=2).ljust(2**24))
        assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", "alpha"])
        assert not server.worker().children()
