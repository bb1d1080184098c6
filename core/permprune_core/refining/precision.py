"""Whether a tool that computes in float32 would get a formula's outputs as we do."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.fitting.goals import sample_of
from permprune_core.refining.task import Task
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.tree import Batch

_ROWS = 1024
# Outputs may be off by these shares of the formula's error, of its spread and of its magnitude.
_OF_THE_ERROR, _OF_THE_SPREAD, _OF_THE_MAGNITUDE = 0.05, 1e-5, 2.0**-23
_AS_ROUGH = 2.0  # times the gap of a submitted tree that float32 does not hold either


@np.errstate(all="ignore")
def rounding_gaps(ours: Floats, theirs: Floats, y: Floats) -> tuple[Floats, Floats]:
    """For each vector of our outputs: how far theirs lie from it, and how far they may.

    Both are root mean squares over the rows on which ours are finite.
    """
    is_finite = np.isfinite(ours)

    def mean(values: Floats) -> Floats:
        return np.where(is_finite, values, 0).sum(axis=-1) / np.maximum(is_finite.sum(axis=-1), 1)

    def size(values: Floats) -> Floats:
        return np.nan_to_num(np.sqrt(mean(np.square(values))), nan=np.inf, posinf=np.inf)

    rounding = _OF_THE_SPREAD * size(ours - mean(ours)[..., None]) + _OF_THE_MAGNITUDE * size(ours)
    return size(theirs - ours), np.maximum(_OF_THE_ERROR * size(ours - y), rounding)


@dataclass(frozen=True)
class Precision:
    task: Task
    least_limits: Floats  # by id

    @classmethod
    def of(cls, task: Task, submitted: Batch) -> Self:
        gaps, limits = _gaps(task, submitted)
        return cls(task, np.where(gaps <= limits, 0.0, _AS_ROUGH * gaps))

    def holds(self, batch: Batch) -> Bools:
        gaps, limits = _gaps(self.task, batch)
        return gaps <= np.maximum(limits, self.least_limits[batch.ids])


def _gaps(task: Task, batch: Batch) -> tuple[Floats, Floats]:
    if task.settings.in_float32 is None or not len(batch):
        return np.zeros(len(batch)), np.zeros(len(batch))
    table = task.labelled if task.settings.strict else task.pooled
    table = sample_of(table, _ROWS, task.options.seed)[0]
    assert table.y is not None
    theirs = []
    for tile in batch.tiles(task.backend.vectors_per_tile(len(table))):
        theirs.append(task.settings.in_float32(tile, table.X))
    return rounding_gaps(task.outputs(batch, table.X), np.concatenate(theirs), table.y)
