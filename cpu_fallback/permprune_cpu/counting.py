"""The permutation test as an exact matrix product, behind the guard."""

import numpy as np
from numpy.typing import NDArray

from permprune_core.backend.flips import (
    EXACT_BITS,
    MOST_TILTS,
    NEGLIGIBLE_EXPONENT,
    Convention,
    Outcome,
    Scheme,
    TestPlan,
    members_of_cells,
)
from permprune_core.backend.steps import DRIFT_FACTOR, Baseline, Variants
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.losses import loss_between
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.splitmix import random_words
from permprune_cpu.baseline import matching, quietly, sums
from permprune_cpu.edits import outputs_of

_CELLS_PER_STAGE = 2**22  # of the flips, and of their product
_FIRST_STAGE = 256  # flips


def count(
    baseline: Baseline, variants: Variants, plan: TestPlan, limits: Ints
) -> tuple[Ints, Ints]:
    outputs = outputs_of(variants, slice(baseline.rows.count))
    differences = _differences(baseline, outputs, variants.ids, plan.convention)
    if baseline.rows.table.is_grouped:
        differences = _by_group(differences, *members_of_cells(baseline.rows.table, plan))
    finite = np.asarray(np.isfinite(differences).all(axis=1))
    outcome = np.where(finite, Outcome.COUNTED, Outcome.NON_FINITE)
    differences[~finite] = 0.0
    integers = _integers(differences, _least_scales(baseline, differences, variants.ids, plan))

    total = integers.sum(axis=1)
    hopeless = plan.drops_hopeless & (total > 2 * plan.width + 2)  # beyond a tie with 0
    if baseline.rows.probes:
        some = np.flatnonzero(finite & ~hopeless)
        guarded = _guarded(baseline, variants[some], outputs[some])
        outcome[some[guarded]] = Outcome.GUARDED

    # Some need no resampling: all zeros always tie, and no flip gets near a huge |T|.
    flat = ~integers.any(axis=1)
    extreme = (outcome == Outcome.COUNTED) & ~(flat | hopeless)
    extreme &= plan.convention is not Convention.POOLED
    extreme[extreme] = are_out_of_reach(integers[extreme])
    always = (
        hopeless | (flat & (plan.convention is not Convention.STRICT)) | (extreme & (total > 0))
    )
    counts = np.where(always, plan.flips, 0)
    going = np.flatnonzero((outcome == Outcome.COUNTED) & ~(always | flat | extreme))
    done = 0
    while len(going) and done < plan.flips:
        most = max(1, _CELLS_PER_STAGE // max(plan.width, len(going)))
        stop = min(plan.flips, done + min(most, max(done, _FIRST_STAGE)))
        flipped = integers[going] @ flip_matrix(plan, done, stop).astype(np.float64).T
        counts[going] += np.count_nonzero(flipped >= plan.least, axis=1)
        going, done = going[counts[going] <= limits[going]], stop
        checkpoint()
    return counts, outcome


def are_out_of_reach(integers: Floats) -> Bools:
    """Returns for each test whether a random flip has a negligible chance to get near its sum.

    By Chernoff's bound, that chance is at most `exp(sum(log(cosh(t * d))) - t * |T|)` for any tilt
    `t`. Huber's function is at least `log(cosh)`, and needs only arithmetic. The first tilt gives
    Hoeffding's bound or better, and larger ones help where a few differences dwarf the rest.
    """
    gaps = np.abs(integers.sum(axis=1)) - 2 * (integers.shape[1] + 1)  # beyond any tie
    tilts, best = np.maximum(gaps, 0) / np.square(integers).sum(axis=1), np.zeros(len(gaps))
    going = np.arange(len(gaps))
    for _ in range(MOST_TILTS):
        sizes = tilts[going, None] * np.abs(integers[going])
        capped = np.minimum(sizes, 1)
        exponents = tilts[going] * gaps[going] - (capped * (sizes - capped / 2)).sum(axis=1)
        gains = exponents > best[going]  # once one does not, no later one will
        best[going[gains]] = exponents[gains]
        if not len(going := going[gains & (exponents <= NEGLIGIBLE_EXPONENT)]):
            break
        tilts *= 2
    return best > NEGLIGIBLE_EXPONENT


@quietly
def _differences(baseline: Baseline, outputs: Floats, ids: Ints, convention: Convention) -> Floats:
    submitted, data = baseline.stored, baseline.rows.stored
    if (
        convention is not Convention.STANDARD
    ):  # the Rockett rules take an output within tolerance as unchanged
        original = submitted.outputs[ids, : baseline.rows.count]
        outputs = np.where(submitted.alike(outputs, original, ids), original, outputs)
    before, after = submitted.losses[ids], loss_between(outputs, data.target, submitted.loss)
    if convention is Convention.POOLED:
        return np.hstack([data.weight * before, -data.weight * after])
    rise = np.where(matching(after, before), 0.0, after - before)
    return (rise - submitted.allowance[ids]) * data.weight


@quietly
def _by_group(differences: Floats, members: Ints, offsets: Ints) -> Floats:
    """Adds each group's differences in order, as the kernels do."""
    totals, sizes = np.zeros((len(differences), len(offsets) - 1)), np.diff(offsets)
    for size in np.unique(sizes).tolist():
        rows = members[offsets[:-1][sizes == size, None] + np.arange(size)]
        totals[:, sizes == size] = differences[:, rows].cumsum(axis=2)[:, :, -1]
    return totals


def _guarded(baseline: Baseline, variants: Variants, outputs: Floats) -> Bools:
    """Returns whether each variant strays much further on the probes than on the rows."""
    submitted, ids = baseline.stored, variants.ids
    rows, probes = slice(baseline.rows.count), slice(baseline.rows.count, None)
    on_rows = submitted.drifts(outputs, ids, rows, baseline.rows.stored.weight)
    on_probes = submitted.drifts(outputs_of(variants, probes), ids, probes, 1.0)
    with np.errstate(over="ignore"):
        limit = DRIFT_FACTOR * on_rows + submitted.drift_slack[ids]
    return ~(np.isfinite(limit) & (on_probes <= limit))


@quietly
def _least_scales(baseline: Baseline, differences: Floats, ids: Ints, plan: TestPlan) -> Floats:
    """Returns the `max|d|` at which a unit is twice the mean rounding of the losses that differ."""
    if plan.convention is Convention.POOLED:  # its cells are the losses themselves
        return np.zeros(len(ids))
    losses = np.abs(baseline.stored.losses[ids] * baseline.rows.stored.weight)
    differ = baseline.rows.table.is_grouped or differences != 0
    scales = 2 * sums(np.where(differ, losses, 0.0)) / plan.width / plan.width
    return np.where(np.isfinite(scales), scales, 0.0)


def _integers(differences: Floats, least_scales: Floats) -> Floats:
    """Scales each test by the largest power of two with `max|d| * width <= 2**52`, and rounds."""
    # max|d| * width is built from its exponents, as the product itself could overflow.
    fraction, exponent = np.frexp(np.maximum(np.abs(differences).max(axis=1), least_scales))
    fraction, extra = np.frexp(fraction * differences.shape[1])
    shift = EXACT_BITS - exponent - extra + (fraction == 0.5)
    return np.rint(np.ldexp(differences, shift[:, None]))


def flip_matrix(plan: TestPlan, first: int, stop: int) -> NDArray[np.uint8]:
    """Returns these rows of the matrix that holds 1 where a difference changes its sign."""
    numbers = np.arange(first, stop)
    if plan.scheme is Scheme.BALANCED:
        # The half with the smallest keys forms the first group, and whoever moves is flipped.
        keys, half = random_words(plan.key, numbers, plan.width), plan.width // 2
        in_first_group = keys < np.partition(keys, half, axis=1)[:, half, None]
        return (in_first_group != (np.arange(plan.width) < half)).view(np.uint8)
    if plan.scheme is Scheme.ENUMERATED:
        words = numbers.astype(np.uint64)[:, None]
    else:
        words = random_words(plan.key, numbers, -(-plan.width // 64))
    octets = words.astype("<u8").view(np.uint8)
    return np.unpackbits(octets, axis=1, count=plan.width, bitorder="little")
