"""SplitMix64 as a keyed function, so that any tile of a random matrix can be made on its own.

The generator is that of Steele, Lea and Flood (2014). `kernels/flips.cu` computes the same words.
"""

from enum import IntEnum
from functools import lru_cache

import numpy as np

from permprune_core.trees.arrays import Ints, Words

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


class Stream(IntEnum):
    SIGNS = 0
    PROBES = 1
    RELABELLINGS = 2
    SHUFFLES = 3
    RANGE = 4
    MOVES = 5
    DENSE = 6


def mix(words: Words) -> Words:
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def draw(states: Words, indices: Ints) -> Words:
    """Returns output number `index`, from 0, of the generator that starts at `state`."""
    return mix(states + (indices + 1).astype(np.uint64) * _GOLDEN_GAMMA)


@lru_cache
def stream_key(seed: int, stream: Stream) -> int:
    return int(draw(np.array([seed], dtype=np.uint64), np.array([stream]))[0])


def random_words(key: int, numbers: Ints, width: int) -> Words:
    """Returns a matrix whose cell `(i, j)` depends on `key`, `numbers[i]` and `j` alone."""
    states = draw(np.array([key], dtype=np.uint64), numbers)
    return draw(states[:, None], np.arange(width))
