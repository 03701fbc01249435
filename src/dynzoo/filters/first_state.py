"""The prior of a single first state, as the filter's table.

Each row is a knot `(x, log density)`. The log density is linear between knots, and the prior is 0
beyond them. An empty table says that the first state is given in theta instead.
"""

import math

import numpy as np

from dynzoo.jit import Array, inline, routine


@routine
def segment_of(table: Array, x: float) -> int:
    """The last segment that starts at or below x, or the first if there is none."""
    low, high = 0, len(table) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if table[middle, 0] <= x:
            low = middle
        else:
            high = middle
    return low


@inline
def log_density(table: Array, segment: int, x: float) -> float:
    share = (x - table[segment, 0]) / (table[segment + 1, 0] - table[segment, 0])
    return table[segment, 1] + share * (table[segment + 1, 1] - table[segment, 1])


@routine
def draw_first_state(table: Array) -> float:
    """Pick a segment by its mass, then invert the exponential density inside it."""
    total, drawn = 0.0, table[0, 0]
    for segment in range(len(table) - 1):
        width = table[segment + 1, 0] - table[segment, 0]
        rise = table[segment + 1, 1] - table[segment, 1]
        growth = math.expm1(rise) / rise if rise else 1.0
        mass = width * math.exp(table[segment, 1]) * growth
        total += mass
        if np.random.random() * total < mass:
            u = np.random.random()
            drawn = table[segment, 0] + width * (
                math.log1p(u * rise * growth) / rise if rise else u
            )
    return drawn
