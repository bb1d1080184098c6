"""Overload, deadlines, lost clients, a dying worker and SIGTERM, on real servers."""

import gzip
import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection
from threading import Barrier

import numpy as np
import psutil
import pytest

import permprune
from benchmarks.load import calls_through, soak
from benchmarks.servers import service, wait_until
from benchmarks.workloads import cubic_rows, different_trees
from permprune_service.admission import run_in_a_child
from permprune_service.refusals import Reply
from permprune_service.worker import _unlock_cached_properties
from tests.service import faulty
from tests.service.requests import body, long_body

FAULTY = (sys.executable, "-m", "tests.service.faulty")
QUEUE_BYTES = 2**21


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as pool:
        yield pool


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return tmp_path_factory.mktemp("gate")


@pytest.fixture(scope="module")
def shared(gate):
    with service(
        FAULTY, gate=gate, queue_size=3, queue_bytes=QUEUE_BYTES, max_work=10**15
    ) as server:
        yield server


@pytest.fixture
def server(shared, gate):
    """The shared server, with an empty queue and a closed gate."""
    yield shared
    for file in gate.iterdir():
        file.unlink()
    wait_until(lambda: shared.is_ready() and not shared.metric("queue_depth"))


@pytest.fixture(scope="module")
def usual():
    with service() as server:
        yield server


def rises_of(server):
    """Returns a function that says how far a metric has risen since now."""
    names = "computing_seconds_count", "trees_total", "worker_restarts_total"
    before = {name: server.metric(name) for name in names}
    return lambda name: server.metric(name) - before[name]


def wishing(wish):
    return body(data={"X": [[1], [2]], "y": [wish, 0]}, rule="identical")


def start(pool, server, content, depth=1):
    future = pool.submit(server.http.post, "/prune", content=content)
    wait_until(lambda: server.metric("queue_depth") == depth)
    return future


@contextmanager
def waiting_for(server, content, route="/prune"):
    """A client whose request is in the queue, and which goes when the block ends."""
    depth = server.metric("queue_depth")
    with closing(HTTPConnection("127.0.0.1", server.http.base_url.port)) as client:
        client.request("POST", route, content, server.http.headers)
        wait_until(lambda: server.metric("queue_depth") == depth + 1)
        yield


def assert_idle(server, rise, requests=1, trees=0):
    """The worker reports a request's time when it lets go of it."""
    wait_until(lambda: rise("computing_seconds_count") == requests)
    assert server.metric("queue_depth") == rise("worker_restarts_total") == 0
    assert rise("trees_total") == trees


def test_a_short_request_overtakes_long_ones_and_a_full_queue_says_429(server):
    rise, long = rises_of(server), long_body()
    with waiting_for(server, long), waiting_for(server, long):
        for _ in range(3):
            assert server.http.post("/prune", content=body()).status_code == 200
        with waiting_for(server, long):
            reply = server.http.post("/prune", content=body())
            assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
            assert server.http.get("/health").is_success and server.is_ready()
            assert server.metric("queue_depth") == 3
    assert_idle(server, rise, requests=6, trees=3)


def test_waiting_bodies_are_bounded_in_bytes(server):
    rise, content = rises_of(server), wishing(faulty.WAITS_AT_THE_GATE).ljust(QUEUE_BYTES - 1000)
    with waiting_for(server, content):
        assert server.http.post("/prune", content=body()).status_code == 200
        reply = server.http.post("/prune", content=content)
        assert reply.status_code == 429 and "PERMPRUNE_QUEUE_BYTES" in reply.text
    assert_idle(server, rise, requests=2, trees=1)


def test_the_deadline_stops_the_work(tmp_path):
    with service(FAULTY, gate=tmp_path, deadline_seconds=1) as server:
        rise = rises_of(server)
        reply = server.http.post("/prune", content=wishing(faulty.WAITS_AT_THE_GATE))
        assert reply.status_code == 504 and "PERMPRUNE_DEADLINE_SECONDS" in reply.text
        assert_idle(server, rise)


def test_the_work_of_a_client_that_has_gone_stops(server, gate):
    rise, gone = rises_of(server), server.metric("requests_total", status="499")
    with waiting_for(server, wishing(faulty.WAITS_AT_THE_GATE)):
        wait_until((gate / "reached").exists)
    assert_idle(server, rise)
    wait_until(lambda: server.metric("requests_total", status="499") == gone + 1)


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


@contextmanager
def child_stopped(worker):
    wait_until(lambda: any(each.cpu_times().user for each in worker.children()))
    [child] = worker.children()
    child.suspend()
    try:
        yield
    finally:
        child.kill()


@pytest.mark.slow
def test_the_worker_s_death_is_noticed_while_its_child_reads_a_huge_body(pool, usual):
    worker = usual.worker()
    huge = pool.submit(usual.http.post, "/evaluate", content=body(rows=900_000))
    with child_stopped(worker):
        worker.kill()
        assert huge.result(30).status_code == 503
    wait_until(usual.is_ready)


@pytest.mark.slow
def test_a_request_is_dropped_without_waiting_for_the_child_that_reads_it(usual):
    rise, worker = rises_of(usual), usual.worker()
    with closing(HTTPConnection("127.0.0.1", usual.http.base_url.port)) as client:
        client.request("POST", "/evaluate", body(rows=900_000), usual.http.headers)
        with child_stopped(worker):
            client.close()
            assert_idle(usual, rise)
    wait_until(lambda: not worker.children())


def test_a_child_does_not_wait_for_a_property_that_another_thread_is_computing(pool):
    class Request:
        def __init__(self, work):
            self.work = work

        @cached_property
        def reply(self):
            return self.work()

    meeting, empty = Barrier(2), Reply(200, b"")
    _unlock_cached_properties()
    pool.submit(lambda: Request(lambda: (meeting.wait(), meeting.wait())).reply)
    meeting.wait()
    try:
        assert run_in_a_child(lambda: Request(lambda: empty).reply, seconds=10) == empty
    finally:
        meeting.wait()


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


def test_out_of_memory_means_smaller_tiles_and_the_same_answer(server):
    table, trees = cubic_rows(30), different_trees(8)
    table.y[0] = faulty.NEEDS_SMALL_TILES
    arguments, options = (trees, table.X, table.y), {"dialect": "infix", "columns": ["x"]}
    with permprune.Client(server.url) as client:
        assert client.prune(*arguments, **options) == permprune.prune(*arguments, **options)
    assert "out of memory" in server.log()


@pytest.mark.parametrize(
    ("wish", "status", "restarts"),
    [
        (faulty.NEVER_FITS, 413, 0),
        (faulty.HAS_A_BUG, 500, 0),
        (faulty.BREAKS_THE_DEVICE, 503, 1),
        (faulty.EXITS, 503, 1),
    ],
)
def test_the_service_outlives_a_fault_on_the_device(server, wish, status, restarts):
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


def test_refining_takes_turns_and_stops_when_its_client_goes(server):
    rise, table = rises_of(server), cubic_rows(200)
    data = {"columns": ["x"], "X": table.X.tolist(), "y": table.y.tolist()}
    content = json.dumps({"dialect": "infix", "trees": different_trees(3000), "data": data})
    with waiting_for(server, content, "/refine"):
        assert server.http.post("/refine", content=body()).status_code == 200
        assert server.metric("queue_depth") == 1
    assert_idle(server, rise, requests=2, trees=1)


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
def test_huge_bodies_and_answers_pass_whole_beside_small_ones(pool, usual):
    X = np.random.default_rng(0).uniform(1, 2, (600_000, 2))
    options = {"dialect": "infix", "operators": {"f(a, b)": "a - b"}, "predictions": True}
    with permprune.Client(usual.url) as client:
        huge = pool.submit(client.evaluate, ["f(x0, x1)", "x0"], X, **options)
        while not huge.done():
            assert usual.http.post("/prune", content=body()).status_code == 200
        assert huge.result() == permprune.evaluate(["f(x0, x1)", "x0"], X, **options)
        reply = usual.http.post("/prune", content=body(alpha=2).ljust(2**24))
        assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", "alpha"])
        assert not usual.worker().children()


def test_a_further_worker_starts_once_the_first_is_busy_and_serves_while_that_is_replaced():
    with service(workers=2, max_work=10**15) as server:
        first = server.worker()
        for _ in range(3):
            assert server.http.post("/prune", content=body()).is_success
        assert server.log().count("is ready") == 1
        with waiting_for(server, long_body()):
            expected = server.http.post("/prune", content=body()).json()
            wait_until(lambda: server.log().count("is ready") == 2)
            first.kill()
            wait_until(lambda: server.metric("worker_restarts_total") == 1)
            assert server.is_ready()
            assert server.http.post("/prune", content=body()).json() == expected


def test_the_limit_on_a_body_holds_for_what_gzip_unpacks_to():
    with service(max_body_bytes=2**20) as server:
        bomb = gzip.compress(b" " * 2**26)
        reply = server.http.post("/prune", content=bomb, headers={"Content-Encoding": "gzip"})
        assert len(bomb) < 2**20 and reply.status_code == 413
