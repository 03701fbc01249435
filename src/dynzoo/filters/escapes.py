"""Drop the components of a mixture that leave a map's basin while no data can rule them out.

However light, they would soon make up all of its variance, which sets how finely the rest is held.
Lying far from the data is not enough, since a transient or an unseen season may come back.
"""

import math
from typing import Any

from dynzoo.filters.belief import MEAN, copy
from dynzoo.filters.dynamics import STATES, observe, read_leg, step
from dynzoo.filters.observation import DataRange
from dynzoo.jit import Array, as_tuple, inline, routine, stack_zeros

WATCHED, GROWTH = 12, 30.0  # an orbit that escapes is so many times as far off after so many rows


@inline
def distance(state: Array, theta: Any, inputs: Any, extent: DataRange) -> float:
    """From the middle of the data's range, whose ends are at 1."""
    column, lowest, highest = extent
    seen = observe(as_tuple(state, STATES), theta, inputs)[column]
    return abs(2.0 * seen - lowest - highest) / (highest - lowest)


@routine
def escapes(mean: Array, theta: Array, y: Array, inputs: Array, k: int, extent: DataRange) -> bool:
    """Whether the orbit from row k runs away, and has not come back by the next value."""
    state, start, has_value = stack_zeros(STATES), math.nan, False
    for i in range(STATES):
        state[i] = mean[i]
    for ahead in range(k, len(y) + WATCHED):
        row = min(ahead, len(y) - 1)
        values, given, _ = read_leg(theta, inputs, row)
        far = distance(state, values, given, extent)
        start = far if ahead == k else start
        if not far > (1.0 if ahead < k + WATCHED else GROWTH * start):
            return False
        has_value |= not math.isnan(y[row, extent[0]])
        if has_value and ahead >= k + WATCHED:
            break
        moved = step(as_tuple(state, STATES), values, given)
        for i in range(STATES):
            state[i] = moved[i]
            if not abs(state[i]) < math.inf:
                return True
    return True


@routine
def drop_escapes(
    components: Array, theta: Array, y: Array, inputs: Array, k: int, extent: DataRange
) -> int:
    """Move those that stay to the front, with their weights as they are, and count them."""
    kept = 0
    for each in components:
        if not escapes(each[MEAN:], theta, y, inputs, k, extent):
            copy(each, components[kept])
            kept += 1
    return kept
