"""The sines and cosines of a form: how many cycles each makes, and which counts the rows suggest.

A fit finds a frequency only from a start that is within about one cycle over all the rows.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.backend.steps import Backend, Problem, Rows
from permprune_core.fitting.form import Form
from permprune_core.fitting.goals import Goal
from permprune_core.trees.arrays import Floats, even_tiles
from permprune_core.trees.operators import CODES

_WAVES = [CODES[name] for name in ("sin", "cos", "tan")]
_MOST_CYCLES, _CELLS_A_CYCLE, _STEPS_A_CYCLE = 4096, 8, 8
_PEAKS = 64
_IN_PHASE = 0.8  # of the rows
_TUNED, _HALVED = 0.6, 0.15  # shares of the starts, and of those; sin(x)^2 has twice the cycles
_NUDGE, _ROUNDING = 1.25, 1e-6
_TUNING_STEPS = 3  # one is enough, unless the frequency is such as sqrt(w^2 - g^2)


@dataclass(frozen=True)
class Wave:
    """A function whose angle is a phase plus a frequency times some clock."""

    backend: Backend
    angle: Problem
    clock: Floats  # on each row, from 0 to 1
    ends: Rows  # the two on which it is 0 and 1
    parameter: int  # the frequency goes about as this parameter to the `power`
    power: float

    @classmethod
    def of(cls, form: Form, goal: Goal, node: int, guesses: Floats) -> Self | None:
        """Returns the wave at this node, if its parameters only stretch and shift its angle."""
        tree, own = form.problem.batch, slice(form.problem.batch.start[node], node)
        places = form.problem.places[own]
        angle = Problem(tree.holding([tree.nodes[own]]), places >= 0, places)
        free = np.intersect1d(places, np.flatnonzero(form.lows < form.highs))
        is_nudged = np.append(-1, free)[:, None] == np.arange(len(form))  # none, and then each
        for values in guesses if len(free) else ():
            nudged = values * np.where(is_nudged, _NUDGE, 1)
            angles = _outputs(goal.backend, goal.targets.rows, angle, nudged)
            if np.isfinite(angles).all() and np.ptp(angles, axis=1).all():
                break
        else:
            return None
        ends = [angles[0].argmin(), angles[0].argmax()]
        with np.errstate(all="ignore"):
            turned = angles[:, ends[1]] - angles[:, ends[0]]
            clocks = (angles - angles[:, ends[0], None]) / turned[:, None]
            powers = np.log(np.abs(turned[1:] / turned[0])) / np.log(_NUDGE)
        if not (np.abs(clocks - clocks[0]).max() < _ROUNDING < np.abs(powers).max()):
            return None
        rows, best = goal.backend.load_points(goal.X[ends]), np.abs(powers).argmax()
        return cls(goal.backend, angle, clocks[0], rows, int(free[best]), float(powers[best]))

    def cycles(self, values: Floats) -> Floats:
        """Returns how many it makes over the rows, for each set of the parameters' values."""
        angles = _outputs(self.backend, self.ends, self.angle, values)
        with np.errstate(all="ignore"):
            return np.abs(angles[:, 1] - angles[:, 0]) / (2 * np.pi)

    def tuned(
        self,
        starts: Floats,
        signal: Floats,
        rng: np.random.Generator,
        most_cycles: int = _MOST_CYCLES,
    ) -> Floats:
        """Returns the starts, most of them with a frequency that the signal has."""
        peaks, count = strongest_cycles(self.clock, signal, most_cycles), len(starts)
        if not len(peaks):
            return starts
        # The strongest peaks are drawn the most often.
        wanted = peaks[((len(peaks) + 1) ** rng.random(count)).astype(np.int64) - 1]
        wanted += rng.uniform(-0.5, 0.5, count) / _STEPS_A_CYCLE
        wanted[rng.random(count) < _HALVED] /= 2
        tuned = self._with_cycles(starts, wanted)
        return np.where(rng.random((count, 1)) < _TUNED, tuned, starts)

    def lowest_alias(self, values: Floats) -> Floats | None:
        """Returns the values with the lowest frequency that evenly spaced rows cannot tell apart.

        It returns None if they have that one already. The phase is left to be fitted again.
        """
        gaps = np.diff(np.sort(self.clock))
        steps = np.rint(gaps / gaps[gaps > _ROUNDING].min()).sum()
        [cycles] = self.cycles(values[None])
        if not steps / 2 < cycles < np.inf:
            return None
        return self._with_cycles(values[None], abs(math.remainder(cycles, steps)))[0]

    def _with_cycles(self, values: Floats, wanted: Floats | float) -> Floats:
        """Returns the values with so many cycles, wherever the frequency can give those."""
        tuned = values.copy()
        for _ in range(_TUNING_STEPS):
            cycles = self.cycles(tuned)
            with np.errstate(all="ignore"):
                tuned[:, self.parameter] *= (wanted / cycles) ** (1 / self.power)
        return np.where(np.isfinite(tuned), tuned, values)


def waves_of(form: Form, goal: Goal, guesses: Floats) -> list[Wave]:
    """Returns the waves that have a frequency to fit. `guesses` are values of a likely size."""
    nodes = np.flatnonzero(np.isin(form.problem.batch.nodes["op"], _WAVES)).tolist()
    return [wave for node in nodes if (wave := Wave.of(form, goal, node, guesses))]


def _outputs(backend: Backend, rows: Rows, problem: Problem, values: Floats) -> Floats:
    """Returns the outputs of the problem's one tree, for each set of values."""
    found = []
    for tile in even_tiles(len(values), backend.vectors_per_tile(64 * len(problem.is_free))):
        copies = problem.take(np.zeros(len(values[tile]), dtype=np.int64))
        found.append(backend.predict(rows, copies.holding(values[tile])))
    return np.concatenate(found)


@np.errstate(all="ignore")
def strongest_cycles(clock: Floats, signal: Floats, most: int = _MOST_CYCLES) -> Floats:
    """Returns the numbers of cycles at the peaks of the periodogram, the likeliest first.

    It is Lomb and Scargle's with a floating mean. Its sums come from Fourier transforms of the rows
    on a fine grid, so that their spacing may be uneven.
    """
    most = 1 << (most - 1).bit_length()
    rows, cells = len(clock), most * _CELLS_A_CYCLE
    centred = clock - clock.mean()
    signal = signal - signal.mean() - centred * (centred @ signal) / (centred @ centred)
    places = np.rint(clock * cells).astype(np.int64)
    sums, window = (
        np.fft.rfft(np.bincount(places, weights), cells * _STEPS_A_CYCLE)
        for weights in (signal / np.linalg.norm(signal), None)
    )
    steps = np.arange(1, most * _STEPS_A_CYCLE)
    sums, even = sums[steps], rows - np.abs(window[steps]) ** 2 / rows
    uneven = window[2 * steps] - window[steps] ** 2 / rows
    explained = 2 * (even * np.abs(sums) ** 2 - (uneven.conj() * sums**2).real)
    explained /= even**2 - np.abs(uneven) ** 2 + 1e-3 * rows**2  # where sine and cosine are alike
    is_peak = (explained > np.roll(explained, 1)) & (explained >= np.roll(explained, -1))
    cycles, left = steps[is_peak] / _STEPS_A_CYCLE, np.fmax(1 - explained[is_peak], 0.05)
    return cycles[np.argsort(left * handicap(cycles, rows), kind="stable")[:_PEAKS]]


def most_cycles_resolved(clock: Floats) -> float:
    """Returns Nyquist's limit if the rows lie on or near a lattice, and otherwise their number."""
    cells = (1 << (2 * len(clock)).bit_length()) * _CELLS_A_CYCLE
    counts = np.bincount(np.rint(clock * cells).astype(np.int64))
    window = np.abs(np.fft.rfft(counts, cells * _STEPS_A_CYCLE))[: 2 * len(clock) * _STEPS_A_CYCLE]
    # A wave that is in phase on all the rows again is an alias of a constant.
    rises = np.flatnonzero(np.diff(window > _IN_PHASE * len(clock), prepend=True))
    return float(rises[1] / _STEPS_A_CYCLE / 2 if len(rises) > 1 else len(clock))


def handicap(cycles: Floats, rows: int) -> Floats:
    """Returns the factor by which a wave of so many cycles must fit better than a flat one.

    The higher the frequency, the more there are like it, and one of those fits by chance. So of
    aliases, which fit alike, the lowest wins.
    """
    return np.asarray((1 + cycles) ** (2 / rows))
