"""The permutation test as an exact matrix product, and Benjamini-Hochberg."""

from dataclasses import replace

import numpy as np

from permprune_core.arrays import Floats, Ints, even_tiles
from permprune_core.backend import EXACT_BITS, Flips, Integers
from permprune_cpu.flips import flip_matrix
from permprune_cpu.reductions import sums

_FLIP_CELLS = 2**21
_BLOCK_FLIPS = 252  # a block's counts fit in a byte, and BLAS likes multiples of 4 and 6
_BLOCK_LINES = 1024


def integers(differences: Floats) -> Integers:
    largest = np.abs(differences).max(axis=1)
    finite = np.isfinite(largest)
    # max|d| * width is built from its exponents, as the product itself could overflow.
    fraction, exponent = np.frexp(np.where(finite, largest, 0.0))
    fraction, extra = np.frexp(fraction * differences.shape[1])
    shift = EXACT_BITS - exponent - extra + (fraction == 0.5)
    matrix = np.ldexp(differences, shift[:, None])
    np.rint(matrix, out=matrix)
    matrix[~finite] = 0.0
    return Integers(matrix, np.where(finite, matrix.sum(axis=1), np.nan), sums(matrix * matrix))


def count(integers: Floats, lines: Ints, flips: Flips, least: float) -> Ints:
    chosen = integers.take(lines, axis=0)
    counts = np.zeros(len(lines), dtype=np.int64)
    for tile in even_tiles(flips.stop - flips.first, _FLIP_CELLS // flips.width):
        first, stop = flips.first + tile.start, flips.first + tile.stop
        matrix = flip_matrix(replace(flips, first=first, stop=stop))
        for some in even_tiles(len(lines), _BLOCK_LINES):
            for block in even_tiles(len(matrix), _BLOCK_FLIPS):
                reached = matrix[block] @ chosen[some].T >= least
                counts[some] += reached.view(np.uint8).sum(axis=0, dtype=np.uint8)
    return counts


def adjust(p: Floats, families: Ints, factors: Floats) -> Floats:
    sizes = np.diff(families)
    family = np.repeat(np.arange(len(sizes)), sizes)
    order = np.lexsort((p, family))
    rank = np.arange(1, len(p) + 1) - families[family]
    scaled = p[order] * (sizes[family] / rank) * factors[family]
    # Complex numbers compare by their real part first, so the running minimum restarts by family.
    least = np.minimum.accumulate((family + 1j * scaled)[::-1])[::-1].imag
    q = np.empty_like(p)
    q[order] = np.minimum(least, 1.0)
    return q
