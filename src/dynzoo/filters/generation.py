"""Draw a map's or a flow's series afresh, continue one, or observe given states again."""

import math

import numpy as np

from dynzoo.filters.dynamics import COLUMNS, FLOW, STATES, VARIES, Leg, read_leg, read_row, step
from dynzoo.filters.first_state import draw_first_state, first_value
from dynzoo.filters.motion import wander, workspace
from dynzoo.filters.observation import draw_row
from dynzoo.filters.solver import SOLUTION
from dynzoo.jit import Array, allocating, as_tuple, blank, inline, routine

TABULATED = blank("TABULATED")  # whether the table holds a density; see `first_state`

TOLERANCE, ROUGH = 2e-11, 1e-8  # of a flow's solver: at any accuracy but 0, and at 0
# An orbit that leaves in the last rows is still finite there. A polynomial map takes it to
# overflow within this many more steps.
LOOK_AHEAD = 10
LAST_DIGITS = 1e-15


@allocating
def simulate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    rows, width, work, slopes = len(y), COLUMNS + STATES, workspace(1), np.zeros(STATES)
    current = work[SOLUTION]
    for i in range(STATES):
        if TABULATED and len(table):
            current[i] = draw_first_state(table)
        else:
            z = np.random.standard_normal() if len(table) else 0.0
            current[i] = first_value(theta, table, i, z)[0]
    for k in range(rows if VARIES or FLOW else rows + LOOK_AHEAD):
        state = as_tuple(current, STATES)
        row = read_row(theta, y, inputs, min(k, rows - 1))
        seen = k >= rows or draw_row(state, row, out[k * width :])
        for i in range(STATES):
            if math.isinf(state[i]) or (k < rows and math.isnan(state[i])) or not seen:
                kept = max(k - LOOK_AHEAD, 0) if math.isinf(state[i]) else k
                for j in range(kept * width, rows * width):
                    out[j] = math.nan
                return kept
        leg = read_leg(theta, inputs, min(k, rows - 1))
        if k < rows:
            wander(work, leg, TOLERANCE if accuracy else ROUGH)
        else:
            moved = step(state, leg[0], leg[1])
            for i in range(STATES):
                current[i] = moved[i]
        if not FLOW:
            refill_digits(state, leg, slopes, current)
    return rows


@inline
def refill_digits(state: tuple[float, ...], leg: Leg, slopes: Array, moved: Array) -> None:
    """A constant slope of 2 shifts the digits of a float64 out, and the orbit dies within 55 steps.

    A real orbit has further digits, so they are drawn.
    """
    jacobian = step(state, leg[0], leg[1])
    for i in range(STATES):
        slope = abs(jacobian[STATES + i * STATES + i])
        if slope == slopes[i] > 1.0 and math.frexp(slope)[0] == 0.5 and moved[i] != state[i]:
            moved[i] *= 1.0 - LAST_DIGITS * np.random.random()
        slopes[i] = slope


@allocating
def continue_states(theta: Array, inputs: Array, rows: int, states: Array) -> None:
    """Draw `(all rows * states,)` onwards from its first `rows`, over rows with no data."""
    work = workspace(1)
    for i in range(STATES):
        work[SOLUTION][i] = states[(rows - 1) * STATES + i]
    for k in range(rows, len(inputs)):
        wander(work, read_leg(theta, inputs, k - 1), TOLERANCE)
        for i in range(STATES):
            states[k * STATES + i] = work[SOLUTION][i]


@routine
def replicate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    rows = len(out) // (COLUMNS + STATES)
    for k in range(rows):
        record, row = out[k * (COLUMNS + STATES) :], read_row(theta, y, inputs, len(y) - rows + k)
        draw_row(as_tuple(record[COLUMNS:], STATES), row, record)
    return 0.0
