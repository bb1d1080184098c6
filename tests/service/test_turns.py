"""The order of turns, on a clock that only the work advances."""

from threading import Event, Thread

import pytest

from permprune_core.trees.progress import at_checkpoints, checkpoint, without_progress
from permprune_service import turns
from permprune_service.turns import Cancelled, Turn, Turns


@pytest.fixture
def run(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(turns.time, "perf_counter", lambda: clock[0])

    def run(*requests):
        """Each is its estimate, steps and seconds per step. Gives the times of finishing."""
        queue, ends = Turns(), {}
        waiting = {at: Turn(request[0]) for at, request in enumerate(requests)}
        steps_left = [steps for _, steps, _ in requests]
        for turn in waiting.values():
            queue.join(turn)
        while waiting:
            [at] = (at for at, turn in waiting.items() if turn.may_run.is_set())
            clock[0] += requests[at][2]
            steps_left[at] -= 1
            if steps_left[at]:
                queue._pass_on()
            else:
                ends[at] = clock[0]
                queue.leave(waiting.pop(at))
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


def test_a_long_step_without_checkpoints_holds_nobody_up():
    queue, long, short = Turns(), Turn(5.0), Turn(50.0)
    Thread(target=queue.keep_time, daemon=True).start()
    queue.join(long)
    long.wait()  # and it never comes to another checkpoint
    queue.join(short)
    assert short.may_run.wait(60)


def test_a_cancelled_request_raises_at_once_even_behind_another():
    queue, first, second, unwound = Turns(), Turn(5.0), Turn(5.0), Event()
    queue.join(first)
    queue.join(second)

    def compute():
        with pytest.raises(Cancelled), at_checkpoints(lambda done: second.wait()):
            checkpoint()
        unwound.set()

    Thread(target=compute, daemon=True).start()
    assert not second.may_run.is_set()
    assert queue.cancel(second) and not queue.cancel(Turn())
    assert unwound.wait(60)


def test_a_request_that_was_cancelled_during_admission_never_joins():
    queue, dropped, following = Turns(), Turn(5.0), Turn(5.0)
    queue.cancel(dropped)
    with pytest.raises(Cancelled):
        queue.join(dropped)
    queue.join(following)
    assert following.may_run.is_set()


def test_an_inner_step_passes_checkpoints_but_finishes_no_trees():
    counts = []
    with at_checkpoints(counts.append):
        with without_progress():
            checkpoint(3)
        checkpoint(2)
    checkpoint(1)
    assert counts == [0, 2]
