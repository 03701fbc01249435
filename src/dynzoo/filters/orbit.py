"""Run a map forwards from a given first state: the textbook likelihood, and simulation."""

import math

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from dynzoo.filters.contract import Method
from dynzoo.filters.dynamics import (
    COLUMNS,
    PARAMS,
    STATES,
    VARIES,
    first_index,
    read_row,
    step,
    step_and_slope,
    step_by_params,
    tau_index,
)
from dynzoo.filters.first_state import draw_first_state
from dynzoo.filters.observation import add_score, draw_row, log_fit, log_peaks
from dynzoo.jit import Array, allocating, routine

# An orbit that leaves in the last rows is still finite there. A polynomial map takes it to
# overflow within this many more steps.
LOOK_AHEAD = 10
LAST_DIGITS = 1e-15


@routine
def follow(theta: Array, y: Array, inputs: Array, orbit: Array) -> float:
    """Write the orbit `(rows * states,)` and return its log-likelihood."""
    for i in range(STATES):
        orbit[i] = theta[first_index(i)]
    state = to_fixed_tuple(orbit, STATES)
    total = log_peaks(theta, y)
    for k in range(len(y)):
        row = read_row(theta, y, inputs, k)
        for i in range(STATES):
            orbit[k * STATES + i] = state[i]
        total += log_fit(state, row)
        state = step(state, row[0], row[1])[:STATES]
    return total


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    orbit = np.empty(len(y) * STATES)
    total = follow(theta, y, inputs, orbit)
    if len(out) == 0 or total == -math.inf:
        return total
    by_state = np.zeros(STATES)
    for k in range(len(y) - 1, -1, -1):
        row = read_row(theta, y, inputs, k)
        state = to_fixed_tuple(orbit[k * STATES :], STATES)
        if k < len(y) - 1:
            by_next = to_fixed_tuple(by_state, STATES)
            jacobian = step(state, row[0], row[1])
            slopes = step_by_params(state, row[0], row[1])
            for j in range(STATES):
                by_state[j] = 0.0
                for i in range(STATES):
                    by_state[j] += by_next[i] * jacobian[STATES + i * STATES + j]
                for i in range(PARAMS):
                    out[i] += by_next[j] * slopes[j * PARAMS + i]
        add_score(state, row, 1.0, out, by_state)
    for i in range(STATES):
        out[first_index(i)] = by_state[i]
    return total


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    orbit = np.empty(len(y) * STATES)
    total = follow(theta, y, inputs, orbit)
    terms_along(theta, y, inputs, orbit, out)
    return total


@routine
def terms_along(theta: Array, y: Array, inputs: Array, orbit: Array, out: Array) -> None:
    for k in range(len(y)):
        state = to_fixed_tuple(orbit[k * STATES :], STATES)
        out[k] = log_fit(state, read_row(theta, y, inputs, k)) + log_peaks(theta, y[k : k + 1])


@routine
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return follow(theta, y, inputs, out)


@routine
def continue_orbit(theta: Array, y: Array, inputs: Array, rows: int, orbit: Array) -> None:
    """Draw a single state onwards from its first `rows` values, over rows with no data."""
    for k in range(rows, len(y)):
        orbit[k] = step_and_slope(orbit[k - 1], read_row(theta, y, inputs, k - 1))[0]
        orbit[k] += theta[tau_index(0)] * np.random.standard_normal()


@allocating
def simulate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    rows, width = len(y), COLUMNS + STATES
    current, slopes = np.empty(STATES), np.zeros(STATES)
    for i in range(STATES):
        current[i] = draw_first_state(table) if len(table) else theta[first_index(i)]
    for k in range(rows if VARIES else rows + LOOK_AHEAD):
        state = to_fixed_tuple(current, STATES)
        row = read_row(theta, y, inputs, min(k, rows - 1))
        seen = k >= rows or draw_row(state, row, out[k * width :])
        for i in range(STATES):
            if math.isinf(state[i]) or (k < rows and math.isnan(state[i])) or not seen:
                kept = max(k - LOOK_AHEAD, 0) if math.isinf(state[i]) else k
                for j in range(kept * width, rows * width):
                    out[j] = math.nan
                return kept
        moved = step(state, row[0], row[1])
        for i in range(STATES):
            current[i] = moved[i]
            # A constant slope of 2 shifts the digits of a float64 out, and the orbit dies within
            # 55 steps. A real orbit has further digits, so they are drawn.
            slope = abs(moved[STATES + i * STATES + i])
            if slope == slopes[i] > 1.0 and math.frexp(slope)[0] == 0.5 and moved[i] != state[i]:
                current[i] *= 1.0 - LAST_DIGITS * np.random.random()
            slopes[i] = slope
            if k < rows:
                current[i] += theta[tau_index(i)] * np.random.standard_normal()
    return rows


DIRECT = Method(
    "direct", likelihood, terms, draw, simulate, exact=True, differentiable=True, rugged=True
)
