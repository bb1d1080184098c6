"""The sign-flip permutation test and its corrections, for every back end."""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from permprune_core.arrays import Floats, Ints
from permprune_core.backend import Backend, Flips, Scheme, Stored, Work
from permprune_core.options import Options
from permprune_core.stats.splitmix import Stream, stream_key

# A shortcut is taken only where Hoeffding's bound puts its chance of error below exp(-40).
_NEGLIGIBLE_EXPONENT = 40
# Cells of the flip matrix between pauses, so that a long test can be cancelled.
_FLIP_CELLS_PER_PAUSE = 2**28
_FEWEST_FLIPS_PER_STAGE = 256


class Form(Enum):
    STANDARD = auto()
    STRICT = auto()  # rule `rockett`: ties do not count, and nothing is added to the count
    POOLED = auto()  # rule `rockett-literal`: the two groups of losses are relabelled


def flips_for(width: int, options: Options, form: Form = Form.STANDARD) -> Flips:
    if form is Form.POOLED:
        key = stream_key(options.seed, Stream.RELABELLINGS)
        return Flips(Scheme.BALANCED, key, width, 0, options.permutations)
    if width < options.permutations.bit_length():  # that is, 2**width <= permutations
        return Flips(Scheme.ENUMERATED, 0, width, 0, 2**width)
    key = stream_key(options.seed, Stream.SIGNS)
    return Flips(Scheme.RANDOM, key, width, 0, options.permutations)


def p_values(
    backend: Backend,
    differences: Stored,
    options: Options,
    form: Form = Form.STANDARD,
    ceiling: float = 1.0,
) -> Work[Floats]:
    """Test, for each line `d`, the null hypothesis that `d` is symmetric about 0.

    With `T = sum(d)` and `T*` the same sum under `B` random sign flips,
    `p = (1 + #{T* <= T}) / (B + 1)` (Phipson and Smyth, 2010), or the plain share when every flip
    is enumerated. A small p says that `d` lies below 0. A line that is not finite gives NaN.

    `d` is first rounded to integers, which moves each cell by at most half a unit, so sums within
    `len(d)` units of `T` are ties.

    A p-value above `ceiling` is not counted in full: it comes back as some number above `ceiling`.
    """
    width = differences.shape[1]
    flips = flips_for(width, options, form)
    integers = backend.integers(differences)
    sums, squares = integers.sums, integers.sums_of_squares

    # Some lines need no resampling: all zeros always tie, and no flip gets near a huge |T|.
    flat = squares == 0
    extreme = (sums * sums > 2 * _NEGLIGIBLE_EXPONENT * squares) & (form is not Form.POOLED)
    always = (flat & (form is not Form.STRICT)) | (extreme & (sums > 0))
    if (
        form is not Form.POOLED
        and ceiling <= options.alpha
        and only_negative_sums_can_pass(options)
    ):
        always |= sums > width + 1  # beyond a tie with 0
    counts = np.where(always, flips.stop, 0)
    lines = np.flatnonzero(np.isfinite(sums) & ~flat & ~extreme & ~always)

    # T* is T less twice the flipped cells, so only their sum is needed.
    least = (width + 1) / 2 if form is Form.STRICT else -width / 2
    observed = int(form is not Form.STRICT and flips.scheme is not Scheme.ENUMERATED)
    done = 0
    while len(lines) and done < flips.stop:
        # No line can pass the ceiling before that share of the flips; then the stages double.
        stage = max(done, int(1.25 * ceiling * flips.stop), _FEWEST_FLIPS_PER_STAGE)
        stop = min(flips.stop, done + min(stage, max(1, _FLIP_CELLS_PER_PAUSE // width)))
        counts[lines] += backend.count(
            integers.matrix, lines, replace(flips, first=done, stop=stop), least
        )
        lines = lines[(counts[lines] + observed) / (flips.stop + observed) <= ceiling]
        done = stop
        yield 0
    return np.where(np.isfinite(sums), (counts + observed) / (flips.stop + observed), np.nan)


def ceiling_of_interest(options: Options) -> float:
    """A p-value above alpha affects no decision and no q-value at or below alpha."""
    return 1.0 if options.explain else options.alpha


def only_negative_sums_can_pass(options: Options) -> bool:
    """Whether `T >= 0` rules out `p <= alpha`. At least half of all flips then give `T* <= T`."""
    gap = 0.5 - options.alpha
    return gap > 0 and 2 * options.permutations * gap * gap > _NEGLIGIBLE_EXPONENT


def _dependence_factors(sizes: Ints, options: Options) -> Floats:
    if options.correction != "by":
        return np.ones(len(sizes))
    harmonic: Floats = np.cumsum(1 / np.arange(1, sizes.max(initial=0) + 1))
    return harmonic[sizes - 1]


def q_values(backend: Backend, p: Floats, families: Ints, options: Options) -> Floats:
    """Correct p-values within the non-empty families that the offsets mark out."""
    if options.correction == "none" or not len(p):
        return p.copy()
    return backend.adjust(p, families, _dependence_factors(np.diff(families), options))


def least_q_values(sizes: Ints, rows: int, options: Options) -> Floats:
    """The best q-value that a lone good proposal could get, in families of these sizes."""
    flips = flips_for(rows, options)
    outcomes = flips.stop + (flips.scheme is not Scheme.ENUMERATED)
    if options.correction == "none":
        return np.full(len(sizes), 1 / outcomes)
    return sizes * _dependence_factors(sizes, options) / outcomes
