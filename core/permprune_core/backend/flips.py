"""Which signs a test flips, and which flips it counts."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from permprune_core.trees.arrays import Ints
from permprune_core.trees.options import Options
from permprune_core.trees.splitmix import Stream, stream_key
from permprune_core.trees.table import Table

EXACT_BITS = 52  # whole numbers up to 2**52 add exactly in float64, in any order
# A shortcut is taken only where a bound puts its chance of error below exp(-24), or 4e-11.
NEGLIGIBLE_EXPONENT = 24
MOST_TILTS = 16  # at which Chernoff's bound is tried, each twice the last


class Convention(IntEnum):
    """What a test resamples, and how it counts ties."""

    STANDARD = 0
    STRICT = 1  # rule `rockett`: ties do not count, and nothing is added to the count
    POOLED = 2  # rule `rockett-literal`: the two groups of losses are relabelled


class Scheme(IntEnum):
    RANDOM = 0  # independent signs
    ENUMERATED = 1  # flip number b is the binary digits of b
    BALANCED = 2  # two groups of equal size swap equally many members


class Outcome(IntEnum):
    COUNTED = 0
    NON_FINITE = 1
    GUARDED = 2


@dataclass(frozen=True)
class TestPlan:
    """A matrix of `flips` by `width` cells, which holds 1 where a difference changes its sign."""

    convention: Convention
    scheme: Scheme
    key: int
    width: int
    flips: int
    drops_hopeless: bool  # whether a test whose differences sum to over 0 counts every flip unseen

    @property
    def least(self) -> int:
        """Returns the least sum of the flipped differences with which a flip counts.

        Each difference is off by up to half a unit from being made whole, and on average by as much
        from the rounding of its two losses. So a sum within `width` units of 0 is a tie.
        """
        return self.width + 1 if self.convention is Convention.STRICT else -self.width

    @property
    def observed(self) -> int:
        """Returns 1 if the unflipped differences count as one more draw, and else 0."""
        return int(
            self.convention is not Convention.STRICT and self.scheme is not Scheme.ENUMERATED
        )


def plan_for(
    table: Table,
    options: Options,
    convention: Convention = Convention.STANDARD,
    in_full: bool = True,
) -> TestPlan:
    """Plans a test on these rows. Unless `in_full`, only p-values up to alpha are wanted."""
    groups = table.group_count
    if convention is Convention.POOLED:
        key = stream_key(options.seed, Stream.RELABELLINGS)
        return TestPlan(convention, Scheme.BALANCED, key, 2 * groups, options.permutations, False)
    drops_hopeless = not in_full and _only_negative_sums_can_pass(options)
    if groups < options.permutations.bit_length():  # that is, 2**groups <= permutations
        return TestPlan(convention, Scheme.ENUMERATED, 0, groups, 2**groups, drops_hopeless)
    key = stream_key(options.seed, Stream.SIGNS)
    return TestPlan(convention, Scheme.RANDOM, key, groups, options.permutations, drops_hopeless)


def _only_negative_sums_can_pass(options: Options) -> bool:
    """Returns whether `T >= 0` rules out `p <= alpha`, as half of all flips then do as well."""
    gap = 0.5 - options.alpha
    return gap > 0 and 2 * options.permutations * gap * gap > NEGLIGIBLE_EXPONENT


def members_of_cells(table: Table, plan: TestPlan) -> tuple[Ints, Ints]:
    """Returns the differences that each cell of a test sums, in the form of `Table.members`."""
    members, offsets = table.members
    if plan.convention is not Convention.POOLED:
        return members, offsets
    return np.append(members, members + len(table)), np.append(offsets, offsets[1:] + len(table))
