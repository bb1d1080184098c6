"""Tiles of the flip matrix, which holds 1 where a difference changes its sign."""

import numpy as np
from numpy.typing import NDArray

from permprune_core.backend import Flips, Scheme
from permprune_core.stats.splitmix import random_words


def flip_matrix(flips: Flips) -> NDArray[np.uint8]:
    numbers = np.arange(flips.first, flips.stop)
    if flips.scheme is Scheme.BALANCED:
        # The half with the smallest keys forms the first group, and whoever moves is flipped.
        keys, half = random_words(flips.key, numbers, flips.width), flips.width // 2
        in_first_group = keys < np.partition(keys, half, axis=1)[:, half, None]
        return (in_first_group != (np.arange(flips.width) < half)).view(np.uint8)
    if flips.scheme is Scheme.ENUMERATED:
        words = numbers.astype(np.uint64)[:, None]
    else:
        words = random_words(flips.key, numbers, -(-flips.width // 64))
    octets = words.astype("<u8").view(np.uint8)
    return np.unpackbits(octets, axis=1, count=flips.width, bitorder="little")
