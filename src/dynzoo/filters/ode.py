"""The likelihood of a flow from a given first state.

A solution that blows up before the last row makes the data impossible. One that is too stiff for a
budget of steps gives NaN, never a number.
"""

import math

import numpy as np

from dynzoo.filters.contract import Method
from dynzoo.filters.dynamics import PARAMS, STATES, first_index, read_row
from dynzoo.filters.generation import continue_states, replicate, simulate
from dynzoo.filters.observation import (
    add_score,
    log_fit,
    log_peaks,
    rows_in_use,
    solver_tolerance,
)
from dynzoo.filters.orbit import terms_along
from dynzoo.filters.solver import BLOWN_UP, LARGEST, SOLUTION, WORK_ROWS, solve
from dynzoo.jit import Array, allocating, as_tuple, blank, stack_zeros

SENSITIVE = blank("SENSITIVE")  # the states, and their derivatives

TOLERANCE = 1e-6  # relative, for each step, at accuracy 0
# Errors in an oscillation's phase grow as the square of the rows, so a small problem can be steered
# with a looser tolerance: up to this many times, and the same from this many rows times states on.
LOOSENING, LONG = 30.0, 180.0
STEPS, STEPS_PER_ROW = 20_000, 100  # the budget at accuracy 0; each level has four times as many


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
    slack = min(max((LONG / (len(y) * STATES)) ** 2, 1.0), LOOSENING) if accuracy == 0 else 1.0
    tolerance = solver_tolerance(theta, y, slack * TOLERANCE, accuracy)
    steps = (STEPS + STEPS_PER_ROW * len(y)) * 4**accuracy
    total, length = 0.0, 0.1 * inputs[min(1, len(y) - 1), 0]
    for k in range(len(y)):
        row, state = read_row(theta, y, inputs, k), as_tuple(solution, STATES)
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
    rows = rows_in_use(y)
    total, _ = follow(theta, y[:rows], inputs, accuracy, out[:0], out)
    continue_states(theta, inputs, rows, out)
    return total


ODE = Method(
    "ode",
    likelihood,
    terms,
    draw,
    simulate,
    replicate=replicate,
    exact=False,
    differentiable=True,
    deterministic=True,
    rugged=True,
    sensitivities=True,
)
