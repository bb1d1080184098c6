"""Whose turn it is on the back end.

Requests wait in lanes, one for each power of ten of their size. A lane serves its requests in
order, so few hold memory at once, and the lanes share the time equally, so none starves another.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from permprune._internal import Work
from permprune_service.refusals import Reply

_HEAD_START = 0.25  # seconds, for a lane that was idle: a short request then runs straight through
_SMALLEST = 0.01  # seconds; all that is quicker shares one lane


@dataclass
class Turn:
    work: Work[Reply]
    estimate: Callable[[], float]  # in seconds; it may rise as the work learns more
    spent: float = 0.0
    finished: int = 0  # trees
    on_progress: Callable[[int], None] | None = None

    @property
    def lane(self) -> int:
        """One that outlasts its estimate moves on, and frees its lane."""
        return math.ceil(math.log10(max(self.estimate(), self.spent / 3, _SMALLEST)))


class Turns:
    def __init__(self) -> None:
        self.waiting: dict[int, Turn] = {}  # by ticket, oldest first
        self._clocks: dict[int, float] = defaultdict(float)
        self._now = 0.0

    def step(self) -> tuple[int, Turn, Reply] | None:
        """Advance one request by one tile. If that finishes it, gives it with its reply."""
        heads = {turn.lane: ticket for ticket, turn in reversed(self.waiting.items())}
        for lane in heads:
            self._clocks[lane] = max(self._clocks[lane], self._now - _HEAD_START)
        lane = min(heads, key=lambda lane: (self._clocks[lane], lane))
        ticket, start = heads[lane], time.perf_counter()
        turn = self.waiting[ticket]
        try:
            if finished := next(turn.work):
                turn.finished += finished
                if turn.on_progress:
                    turn.on_progress(turn.finished)
        except StopIteration as stop:
            return ticket, self.waiting.pop(ticket), stop.value
        finally:
            elapsed = time.perf_counter() - start
            turn.spent += elapsed
            self._clocks[turn.lane] += elapsed  # so one that moves on leaves no debt behind
            self._now = max(self._now, min(self._clocks[each] for each in heads))
        return None
