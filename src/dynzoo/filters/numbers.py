"""Random numbers for a whole cloud at once, several times as fast as Numba's own one by one."""

import math

import numpy as np
from scipy.special import ndtri

from dynzoo.jit import Array, inline, routine

# Steele, Lea and Flood's SplitMix64: a counter's stride, and the multipliers that scramble it.
STRIDE, FIRST, SECOND = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], dtype=np.uint64
)

# Normal quantiles to 1e-5: over the probability, and in the tails over sqrt(-2 log p).
CELLS, TAIL, DEEPEST = 4096, 1.0 / 64.0, 9.0
MIDDLE = ndtri(np.clip(np.arange(CELLS + 2) / CELLS, 1e-9, 1 - 1e-9))
TAILS = ndtri(np.exp(-0.5 * (1e-3 + np.arange(CELLS + 2) * DEEPEST / CELLS) ** 2))


@inline
def read(table: Array, place: float) -> float:
    cell = np.uint64(place)
    return table[cell] + (place - cell) * (table[cell + np.uint64(1)] - table[cell])


@inline
def normal_quantile(u: float) -> float:
    if TAIL < u < 1.0 - TAIL:
        return read(MIDDLE, u * CELLS)
    depth = math.sqrt(-2.0 * math.log(max(min(u, 1.0 - u), 1e-17)))
    return math.copysign(read(TAILS, (depth - 1e-3) * (CELLS / DEEPEST)), u - 0.5)


@routine
def fill(numbers: Array, normal: bool) -> None:
    """Independent uniform or standard normal numbers."""
    counter = np.uint64(np.random.random() * 2.0**53) * FIRST
    for j in range(np.uint64(len(numbers))):
        counter += STRIDE
        bits = (counter ^ (counter >> np.uint64(30))) * FIRST
        bits = (bits ^ (bits >> np.uint64(27))) * SECOND
        u = np.int64(bits >> np.uint64(11)) * 2.0**-53
        numbers[j] = normal_quantile(u) if normal else u


@inline
def gumbel() -> float:
    """Among log weights with this added, the largest is a draw."""
    return -math.log(-math.log(np.random.random()))
