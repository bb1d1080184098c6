"""The permutation test as an exact matrix product, and Benjamini-Hochberg."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from permprune_core.arrays import Bools, Floats, Ints, even_tiles
from permprune_core.backend import EXACT_BITS, Flips, Integers
from permprune_cpu.flips import flip_matrix

_FLIP_CELLS = 2**22
_BLOCK_FLIPS = 252  # a block's counts fit in a byte, and BLAS likes multiples of 4 and 6
_BLOCK_LINES = 1024
_FEW_LINES = 64
_CACHED_CELLS = 2**17
_WIDEST_FOR_FLOAT32 = 400  # beyond it, too many results fall within the rounding error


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
    return Integers(
        matrix, np.where(finite, matrix.sum(axis=1), np.nan), np.einsum("ij,ij->i", matrix, matrix)
    )


def count(integers: Floats, lines: Ints, flips: Flips, least: float) -> Ints:
    chosen = integers.take(lines, axis=0)
    rough = _in_units_of_error(chosen, least) if flips.width <= _WIDEST_FOR_FLOAT32 else None
    counts = np.zeros(len(lines), dtype=np.int64)
    for tile in even_tiles(flips.stop - flips.first, _FLIP_CELLS // flips.width):
        bits = flip_matrix(
            replace(flips, first=flips.first + tile.start, stop=flips.first + tile.stop)
        )
        if rough is not None:
            counts += _count_roughly_first(bits, rough, chosen, least)
        elif len(chosen) <= _FEW_LINES:
            counts += _count_in_cache(bits, chosen, least)
        else:
            counts += _count_exactly(bits, chosen, least)
    return counts


def _count_exactly(bits: NDArray[np.uint8], integers: Floats, least: float) -> Ints:
    """For wide lines, where the product outweighs the tally and so wants large blocks."""
    matrix, counts = bits.astype(np.float64), np.empty(len(integers), dtype=np.int64)
    for some in even_tiles(len(integers), _FLIP_CELLS // len(bits)):
        counts[some] = np.count_nonzero(integers[some] @ matrix.T >= least, axis=1)
    return counts


def _count_in_cache(bits: NDArray[np.uint8], integers: Floats, least: float) -> Ints:
    """For a few wide lines, where writing the flips to memory would outweigh the product."""
    product = np.zeros((len(integers), len(bits)))
    for rows in even_tiles(bits.shape[1], _CACHED_CELLS // len(bits)):
        product += integers[:, rows] @ bits[:, rows].astype(np.float64).T
    return np.count_nonzero(product >= least, axis=1)


def _count_roughly_first(
    bits: NDArray[np.uint8], rough: NDArray[np.float32], integers: Floats, least: float
) -> Ints:
    matrix, counts = bits.astype(np.float32), np.zeros(len(integers), dtype=np.int64)
    for some in even_tiles(len(integers), _BLOCK_LINES):
        for block in even_tiles(len(matrix), _BLOCK_FLIPS):
            product = matrix[block] @ rough[some].T
            found = _tally(product > 1)
            if len(unsure := np.flatnonzero(found != _tally(product >= -1))):
                exact = bits[block].astype(np.float64) @ integers[some][unsure].T
                found[unsure] = _tally(exact >= least)
            counts[some] += found
    return counts


def _in_units_of_error(integers: Floats, least: float) -> NDArray[np.float32]:
    """Lines for a float32 product, which is twice as fast.

    A result beyond 1 or -1 lies on that side of `least` however it was rounded. Others are
    counted again exactly.
    """
    relative = (integers.shape[1] + 2) * 2.0**-24 * 1.01
    error = relative * np.abs(integers).sum(axis=1, keepdims=True) + abs(least)
    return (integers / error).astype(np.float32)


def _tally(reached: Bools) -> NDArray[np.uint8]:
    return np.add.reduce(reached.view(np.uint8), axis=0, dtype=np.uint8)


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
