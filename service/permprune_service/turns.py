"""Whose turn it is on the back end.

Requests wait in lanes, one for each power of ten of their size. A lane serves its requests in
order, so few hold memory at once, and the lanes share the time equally, so none starves another.

Each request has a thread, which stops at a checkpoint while it is not its turn. The next turn
does not wait for that, so a long step without checkpoints holds nobody up.
"""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from threading import Condition, Event
from typing import NoReturn

_SLICE = 0.01  # seconds in one turn
_HEAD_START = 0.25  # seconds, for a lane that was idle: a short request then runs straight through
_SMALLEST = 0.01  # seconds; all that is quicker shares one lane


class Cancelled(BaseException):
    """Unwinds a request that is no longer wanted, past any handler of its failures."""


@dataclass(eq=False)
class Turn:
    """One request's place in the queue."""

    estimate: float = 0.0  # in seconds; it may rise as the work learns more
    spent: float = 0.0
    is_cancelled: bool = False
    may_run: Event = field(default_factory=Event)

    @property
    def lane(self) -> int:
        # A request that outlasts its estimate moves on, and frees its lane.
        return math.ceil(math.log10(max(self.estimate, self.spent / 3, _SMALLEST)))

    def wait(self) -> None:
        """Blocks until the request may go on, and raises if it was cancelled."""
        self.may_run.wait()
        if self.is_cancelled:
            raise Cancelled


class Turns:
    """Hands the back end from lane to lane. Any thread may call its methods."""

    def __init__(self) -> None:
        self._waiting: list[Turn] = []  # oldest first
        self._current: Turn | None = None
        self._since = 0.0  # when the current turn began
        self._clocks: dict[int, float] = defaultdict(float)  # the time that each lane has had
        self._now = 0.0  # the clock of the busy lane that is furthest behind
        self._changed = Condition()

    def join(self, turn: Turn) -> None:
        """Queues a request, or raises if it has been cancelled already."""
        with self._changed:
            if turn.is_cancelled:
                raise Cancelled
            self._waiting.append(turn)
            self._pass_on()
            self._changed.notify()

    def leave(self, turn: Turn) -> None:
        with self._changed:
            self._waiting.remove(turn)
            self._pass_on()

    def cancel(self, turn: Turn) -> bool:
        """Makes a request raise at its next checkpoint. Returns whether it was in the queue."""
        with self._changed:
            turn.is_cancelled = True
            turn.may_run.set()
            return turn in self._waiting

    def keep_time(self) -> NoReturn:
        """Passes the turn on after each slice, and sleeps while there are no requests."""
        with self._changed:
            while True:
                self._pass_on()
                self._changed.wait(_SLICE if self._waiting else None)

    def _pass_on(self) -> None:
        """Ends the current turn, and gives the next to the lane that has had the least time."""
        last, start, self._since = self._current, self._since, time.perf_counter()
        if last:
            last.spent += self._since - start
            self._clocks[last.lane] += self._since - start  # one that moves on leaves no debt
        heads = {turn.lane: turn for turn in reversed(self._waiting)}
        for lane in heads:
            self._clocks[lane] = max(self._clocks[lane], self._now - _HEAD_START)
        self._current = None
        if heads:
            lane = min(heads, key=lambda lane: (self._clocks[lane], lane))
            self._current, self._now = heads[lane], max(self._now, self._clocks[lane])
            heads[lane].may_run.set()
        if last and last is not self._current and not last.is_cancelled:
            last.may_run.clear()
