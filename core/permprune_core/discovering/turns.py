"""What the rows can show of the waves in some formulas."""

from typing import NamedTuple

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.refining.context import outputs_on
from permprune_core.searching.score import IS_PERIODIC
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.tree import Batch

_HALF_A_TURN = 1.01 * np.pi  # so that a sign which alternates from row to row is still a wave
_SAME_ANGLE = 1e-6


class Turns(NamedTuple):
    """For each formula, whether it has such a wave."""

    # It makes over half a turn between any two rows, and so can pass through any points at all.
    are_too_fast: Bools
    # It makes under half a turn over all the rows, and so is only one more bend.
    are_too_few: Bools


@np.errstate(all="ignore")
def turns_of(backend: Backend, batch: Batch, X: Floats) -> Turns:
    """Measures the angle of every sine and cosine on these rows."""
    found = Turns(*np.zeros((2, len(batch)), dtype=np.bool_))
    if len(waves := np.flatnonzero(IS_PERIODIC[batch.nodes["op"]])):
        angles = batch.holding([batch.nodes[batch.start[at] : at] for at in waves.tolist()])
        steps, owners = np.diff(np.sort(outputs_on(backend, angles, X))), batch.tree[waves]
        least = steps.min(axis=1, where=steps > _SAME_ANGLE, initial=np.inf)
        found.are_too_fast[owners[(least > _HALF_A_TURN) & (least < np.inf)]] = True
        found.are_too_few[owners[steps.sum(axis=1) < _HALF_A_TURN]] = True
    return found
