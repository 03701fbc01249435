"""The likelihood of a flow from a given first state.

A solution that blows up before the last row makes the data impossible. One that is too stiff for a
budget of steps gives NaN, never a number.
"""

import math

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from dynzoo.filters.contract import Method
from dynzoo.filters.dynamics import COLUMNS, PARAMS, STATES, first_index, read_row
from dynzoo.filters.observation import add_score, draw_row, log_fit, log_peaks, rows_in_use
from dynzoo.filters.orbit import terms_along
from dynzoo.filters.solver import BLOWN_UP, LARGEST, SOLUTION, WORK_ROWS, solve
from dynzoo.jit import Array, allocating, blank, stack_zeros

SENSITIVE = blank("SENSITIVE")  # the states, and their derivatives

TOLERANCE, TIGHTENING = 1e-6, 0.03  # relative, for each step: at accuracy 0, and for each level
STEPS, STEPS_PER_ROW = 20_000, 100  # the budget at accuracy 0; each level has four times as many
SIMULATION_ACCURACY = 3


@allocating
def follow(
    theta: Array, y: Array, inputs: Array, accuracy: int, gradient: Array, orbit: Array
) -> tuple[float, int]:
    """The log-likelihood less its peaks, and the number of rows reached.

    `gradient` and `orbit` are filled unless they are empty.
    """
    work, by_state = np.zeros((WORK_ROWS, SENSITIVE)), stack_zeros(STATES)
    solution, size = work[SOLUTION], SENSITIVE if len(gradient) else STATES
    for i in range(STATES):
        solution[i], work[LARGEST, i] = theta[first_index(i)], abs(theta[first_index(i)])
        solution[STATES * (1 + PARAMS + i) + i] = 1.0
    tolerance = TOLERANCE * TIGHTENING**accuracy
    steps = (STEPS + STEPS_PER_ROW * len(y)) * 4**accuracy
    total, length = 0.0, 0.1 * inputs[min(1, len(y) - 1), 0]
    for k in range(len(y)):
        row, state = read_row(theta, y, inputs, k), to_fixed_tuple(solution, STATES)
        total += log_fit(state, row)
        for i in range(STATES * (len(orbit) > 0)):
            orbit[k * STATES + i] = state[i]
        if len(gradient):
            add_score(state, row, 1.0, gradient, by_state)
            for i in range(STATES):
                for j in range(PARAMS + STATES):
                    entry = j if j < PARAMS else first_index(j - PARAMS)
                    gradient[entry] += by_state[i] * solution[STATES * (1 + j) + i]
                by_state[i] = 0.0
        if k + 1 < len(y):
            length, steps = solve(work, size, inputs[k + 1, 0], length, tolerance, steps, row)
            if steps < 0:
                return (-math.inf if steps == BLOWN_UP else math.nan), k + 1
    return total, len(y)


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return (
        log_peaks(theta, y) + follow(theta, y[: rows_in_use(y)], inputs, accuracy, out, out[:0])[0]
    )


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    seen, orbit = y[: rows_in_use(y)], np.zeros(len(y) * STATES)
    total, _ = follow(theta, seen, inputs, accuracy, out[:0], orbit)
    terms_along(theta, seen, inputs, orbit, out)
    return log_peaks(theta, y) + total


@allocating
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return follow(theta, y, inputs, accuracy, out[:0], out)[0]


@allocating
def simulate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    orbit, width = np.zeros(len(y) * STATES), COLUMNS + STATES
    _, kept = follow(theta, y, inputs, SIMULATION_ACCURACY, out[:0], orbit)
    for k in range(len(y)):
        state = to_fixed_tuple(orbit[k * STATES :], STATES)
        if k >= kept or not draw_row(state, read_row(theta, y, inputs, k), out[k * width :]):
            kept = min(kept, k)
            for i in range(width):
                out[k * width + i] = math.nan
    return kept


ODE = Method(
    "ode", likelihood, terms, draw, simulate, exact=False, differentiable=True, rugged=True
)
