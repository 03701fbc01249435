"""Run a map forwards from a given first state: the textbook likelihood."""

import math

import numpy as np

from dynzoo.filters.contract import Method
from dynzoo.filters.dynamics import (
    PARAMS,
    STATES,
    first_index,
    read_row,
    step,
    step_by_params,
)
from dynzoo.filters.generation import replicate, simulate
from dynzoo.filters.observation import add_score, log_fit, log_peaks, rows_in_use
from dynzoo.jit import Array, allocating, as_tuple, routine


@routine
def follow(theta: Array, y: Array, inputs: Array, orbit: Array) -> float:
    """Write the orbit `(rows * states,)` and return its log-likelihood."""
    for i in range(STATES):
        orbit[i] = theta[first_index(i)]
    state = as_tuple(orbit, STATES)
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
        state = as_tuple(orbit[k * STATES :], STATES)
        if k < len(y) - 1:
            by_next = as_tuple(by_state, STATES)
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
        state = as_tuple(orbit[k * STATES :], STATES)
        out[k] = log_fit(state, read_row(theta, y, inputs, k)) + log_peaks(theta, y[k : k + 1])


@routine
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    follow(theta, y, inputs, out)
    return follow(theta, y[: rows_in_use(y)], inputs, out)


DIRECT = Method(
    "direct",
    likelihood,
    terms,
    draw,
    simulate,
    replicate=replicate,
    exact=True,
    differentiable=True,
    deterministic=True,
    rugged=True,
)
