"""The order of turns, on a clock that only the work advances."""

from threading import Event

import pytest

from permprune_core.trees.work import finish, in_one_go
from permprune_service import turns
from permprune_service.turns import Turn, Turns


@pytest.fixture
def run(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(turns.time, "perf_counter", lambda: clock[0])

    def work(steps, seconds):
        for _ in range(steps):
            clock[0] += seconds
            yield 0

    def run(*requests):
        """Each is its estimate, steps and seconds per step. Gives the times of finishing."""
        queue, ends = Turns(), {}
        queue.waiting = {at: Turn(work(*r[1:]), r[0].__float__) for at, r in enumerate(requests)}
        while queue.waiting:
            if finished := queue.step():
                ends[finished[0]] = clock[0]
        return [ends[at] for at in range(len(requests))]

    return run


def test_like_requests_finish_in_order_one_at_a_time(run):
    assert run(*[(5, 10, 0.5)] * 3) == pytest.approx([5, 10, 15])


def test_a_short_request_waits_for_a_tile_of_the_long_ones_at_most(run):
    assert run(*[(50, 100, 0.5)] * 5, (0.01, 20, 0.001))[-1] < 0.6


def test_short_requests_do_not_starve_a_long_one(run):
    assert run((5, 10, 0.5), *[(0.01, 1, 0.01)] * 2000)[0] < 11


def test_a_request_that_outlasts_its_estimate_frees_its_lane(run):
    assert run((0.01, 1000, 0.1), (0.01, 1, 0.01))[1] < 0.3


def test_a_large_step_that_cannot_pause_leaves_the_turns_free():
    released = Event()
    work = in_one_go(10**6, lambda: released.wait(60) and "done")
    assert [next(work), next(work)] == [0, 0]
    released.set()
    assert finish(work) == "done"
