"""The prior of the first state, as a filter's table. An empty one says that theta gives the state.

A *density* table is for one state. Each row is a knot `(x, log density)`. The log density is linear
between knots, and the prior is 0 beyond them.

A *quantile* table writes each state as a function of a standard normal z. It has a block of rows
`(x, dx/dz)` for each, at evenly spaced z. A block of NaN stands for a state that theta gives.
"""

import math
from typing import Any

import numpy as np

from dynzoo.filters.dynamics import STATES, first_index
from dynzoo.filters.families import HALF_LOG_TWO_PI
from dynzoo.jit import Array, inline, routine

Z_LIMIT = 6.0  # beyond it, x goes on as a straight line
Z_GRID = np.linspace(-Z_LIMIT, Z_LIMIT, 193)


@inline
def is_given(table: Array, i: int) -> bool:
    return len(table) == 0 or math.isnan(table[i * (len(table) // STATES), 0])


@routine
def first_value(theta: Any, table: Array, i: int, z: float) -> tuple[float, float]:
    """State i at z and its slope, by Hermite's cubic."""
    if is_given(table, i):
        return theta[first_index(i)], 0.0
    knots = len(table) // STATES
    spacing, inside = 2.0 * Z_LIMIT / (knots - 1), min(max(z, -Z_LIMIT), Z_LIMIT)
    place = (inside + Z_LIMIT) / spacing if inside == inside else 0.0
    cell = min(int(place), knots - 2)
    u, left, right = place - cell, table[i * knots + cell], table[i * knots + cell + 1]
    secant = (right[0] - left[0]) / spacing
    square, cube = 3.0 * secant - 2.0 * left[1] - right[1], left[1] + right[1] - 2.0 * secant
    slope = left[1] + u * (2.0 * square + 3.0 * u * cube)
    return left[0] + spacing * u * (left[1] + u * (square + u * cube)) + (z - inside) * slope, slope


@routine
def first_density(theta: Any, table: Array, i: int, x: float) -> float:
    """The log density of state i from its quantiles, or 0 if theta gives it."""
    if is_given(table, i):
        return 0.0
    low, high = -Z_LIMIT - 1.0, Z_LIMIT + 1.0
    if not first_value(theta, table, i, low)[0] <= x <= first_value(theta, table, i, high)[0]:
        return -math.inf
    for _ in range(40):
        z = 0.5 * (low + high)
        low, high = (z, high) if first_value(theta, table, i, z)[0] < x else (low, z)
    z = min(max(low, -Z_LIMIT), Z_LIMIT)
    return -0.5 * z * z - HALF_LOG_TWO_PI - math.log(first_value(theta, table, i, z)[1])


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
