"""Parts of the flip matrix, which holds 1 where a difference changes its sign."""

import numpy as np
from numpy.typing import NDArray

from permprune_core.backend.flips import Scheme, TestPlan
from permprune_core.trees.splitmix import random_words


def flip_matrix(plan: TestPlan, first: int, stop: int) -> NDArray[np.uint8]:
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
