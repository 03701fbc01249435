"""Dormand and Prince's Runge-Kutta pair of orders 5 and 4, with sensitivities.

A solution vector holds the states and then, if a gradient is wanted, their derivatives in each
parameter and in each first state. The error control watches both. For a method that moves many
states at once, it holds their lanes instead; see `motion`.
"""

import math

import numpy as np

from dynzoo.filters.dynamics import PARAMS, STATES, Row, step, step_by_params
from dynzoo.jit import Array, as_tuple, blank, inline, routine, stack_zeros

LANES = blank("LANES")

STAGES = 7
TIMES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
COUPLINGS = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
ERRORS = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])

# The rows of the work array after the stages' rates.
SOLUTION, TRIAL, LARGEST, ERROR = range(STAGES, STAGES + 4)
WORK_ROWS = STAGES + 4

FADED = 1e-6  # a state below this share of its largest value is held to no more digits than that
SLACK = 100.0  # on the tolerance, for sensitivities: a gradient only guides
SHORTEST = 1e-14  # a step this small a share of the time means that the solution is not finite
BLOWN_UP, TOO_STIFF = -1, -2


@inline
def rates(values: Array, size: int, time: float, row: Row, out: Array) -> None:
    inputs = (time, *row[1][1:])
    if LANES:
        count, lane = np.uint64(size // STATES), stack_zeros(STATES)
        for j in range(count):
            for i in range(STATES):
                lane[i] = values[np.uint64(i) * count + j]
            changes = step(as_tuple(lane, STATES), row[0], inputs)
            for i in range(STATES):
                out[np.uint64(i) * count + j] = changes[i]
        return
    state = as_tuple(values, STATES)
    jacobian = step(state, row[0], inputs)
    for i in range(STATES):
        out[i] = jacobian[i]
    if size == STATES:
        return
    slopes = step_by_params(state, row[0], inputs)
    for j in range(PARAMS + STATES):
        for i in range(STATES):
            total = slopes[i * PARAMS + j] if j < PARAMS else 0.0
            for k in range(STATES):
                total += jacobian[STATES + i * STATES + k] * values[STATES * (1 + j) + k]
            out[STATES * (1 + j) + i] = total


@inline
def try_step(work: Array, size: int, time: float, length: float, row: Row) -> float:
    """Fill the TRIAL row. Returns the largest relative error, or inf if anything is not finite."""
    for stage in range(1, STAGES):
        # A loop of constant length, zeros and all, lets the compiler use vector instructions.
        weights = as_tuple(COUPLINGS[stage], 6)
        for i in range(np.uint64(size)):
            total = 0.0
            for earlier in range(6):
                total += weights[earlier] * work[earlier, i]
            work[TRIAL, i] = work[SOLUTION, i] + length * total
        rates(work[TRIAL], size, time + TIMES[stage] * length, row, work[stage])
    # What has only just left 0 is known to its last digit relative to the other states.
    floor = 1e-12 * work[LARGEST, 0] + 1e-300
    for i in range(np.uint64(size)):
        error = 0.0
        for stage in range(STAGES):
            error += ERRORS[stage] * work[stage, i]
        scale = max(abs(work[TRIAL, i]), abs(work[SOLUTION, i]), FADED * work[LARGEST, i])
        if i >= STATES and not LANES:
            scale = SLACK * max(scale, work[LARGEST, i])
        # The last term makes an infinite state NaN. A branch would prevent vector instructions.
        work[ERROR, i] = abs(length * error) / (scale + floor) + 0.0 * scale
    worst = total = 0.0
    for i in range(np.uint64(size)):
        worst, total = max(worst, work[ERROR, i]), total + work[ERROR, i]
    if total < math.inf:
        return worst
    for stage in range(1, STAGES):
        for i in range(size):
            work[stage, i] = 0.0
    return math.inf


@routine
def solve(
    work: Array, size: int, end: float, length: float, tolerance: float, steps_left: int, row: Row
) -> tuple[float, int]:
    """Take the SOLUTION row from this row's time to `end`.

    Returns the next step's length, and the steps that are left, or BLOWN_UP or TOO_STIFF.
    """
    time = row[1][0]
    rates(work[SOLUTION], size, time, row, work[0])
    while time < end:
        if steps_left == 0:
            return length, TOO_STIFF
        if length < SHORTEST * end:
            return length, BLOWN_UP
        last = time + length >= end
        taken = end - time if last else length
        error = try_step(work, size, time, taken, row) / tolerance
        steps_left -= 1
        proposed = taken * min(max(0.9 * error**-0.2, 0.2), 5.0)
        # A step that the row's end cut short says little against a longer one.
        length = max(proposed, length) if last and error < 0.5 else proposed
        if error <= 1.0:
            time = end if last else time + taken
            for i in range(size):
                work[SOLUTION, i], work[0, i] = work[TRIAL, i], work[STAGES - 1, i]
                work[LARGEST, i] = max(work[LARGEST, i], abs(work[TRIAL, i]))
    return length, steps_left
