"""Random numbers for a cloud of particles, from a lattice with a random shift.

Each particle's number is exactly uniform, which is all that an unbiased filter needs. Together they
are more even than independent ones, and cost far less.
"""

import math

import numpy as np
from scipy.special import ndtri

from dynzoo.jit import Array, inline, routine

# The golden ratio, then roots of primes: strides whose multiples fill a cube evenly.
_PRIMES = [p for p in range(2, 1000) if p != 5 and all(p % q for q in range(2, p))]
STRIDES = np.array([0.5 + 0.5 * math.sqrt(5.0), *np.sqrt(_PRIMES)]) % 1.0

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
def fill(numbers: Array, axis: int, normal: bool) -> None:
    """Uniform or standard normal numbers. Each `axis` is independent of the others."""
    shift, stride = np.random.random(), STRIDES[axis % len(STRIDES)]
    for j in range(np.uint64(len(numbers))):
        place = shift + j * stride
        numbers[j] = place - np.floor(place)
    for j in range(np.uint64(len(numbers) * normal)):
        numbers[j] = normal_quantile(numbers[j])
