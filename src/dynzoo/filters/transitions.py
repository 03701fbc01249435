"""States that are seen without noise. If all are, the likelihood is a sum over the steps."""

import math

import numpy as np

from dynzoo.filters.assimilation import GAUSSIAN
from dynzoo.filters.contract import Method
from dynzoo.filters.dynamics import (
    COLUMNS,
    LOGGED,
    PARAMS,
    STATES,
    Leg,
    Row,
    observe,
    read_leg,
    read_row,
    spread_index,
    step_by_params,
    tau_index,
)
from dynzoo.filters.first_state import first_density, is_given
from dynzoo.filters.generation import continue_states, replicate, simulate
from dynzoo.filters.motion import (
    BALL,
    move,
    noise_density,
    noise_sd,
    noisy_states,
    workspace,
)
from dynzoo.filters.observation import rows_in_use
from dynzoo.filters.solver import SOLUTION
from dynzoo.jit import Array, allocating, as_tuple, inline, routine, stack_zeros

TOLERANCE = 1e-9  # of a flow's solver


@inline
def is_exact(row: Row) -> bool:
    return GAUSSIAN and row[0][spread_index(0)] == 0.0


@inline
def shown_states(row: Row, values: Array, shown: Array) -> None:
    """Put a row's values in the order of the states. Each column must be one state."""
    loadings = observe(as_tuple(stack_zeros(STATES), STATES), row[0], row[1])
    for i in range(STATES):
        shown[i] = 0.0
        for column in range(COLUMNS):
            if loadings[COLUMNS + column * STATES + i] and not math.isnan(row[2][column]):
                values[i], shown[i] = math.log(row[2][column]) if LOGGED else row[2][column], 1.0


@inline
def log_stretch(values: Array, shown: Array) -> float:
    """What turns a density of the kernels' states into one of the data."""
    total = 0.0
    for i in range(STATES * LOGGED):
        total -= values[i] * shown[i]
    return total


@routine
def first_row_density(row: Row, table: Array) -> float:
    values, shown, total = stack_zeros(STATES), stack_zeros(STATES), 0.0
    shown_states(row, values, shown)
    for i in range(STATES):
        if shown[i] and not is_given(table, i):
            total += first_density(row[0], table, i, values[i]) - values[i] * LOGGED
    return total


@routine
def pin(cloud: Array, leg: Leg, row: Row, is_first: bool, weights: Array) -> None:
    """Set the shown states of a moved cloud, weigh it by their noise, and draw that of the rest."""
    values, shown, residuals = stack_zeros(STATES), stack_zeros(STATES), stack_zeros(STATES)
    shown_states(row, values, shown)
    for j in range(len(weights)):
        weights[j], room, squares, hidden = 0.0, noisy_states(leg[0]) + 2.0, 1e-300, 0
        for i in range(STATES):
            residuals[i] = values[i] - cloud[i, j] if shown[i] else np.random.standard_normal()
            cloud[i, j] = values[i] if shown[i] else cloud[i, j]
            if noise_sd(leg, i) > 0.0 and shown[i]:
                room -= (residuals[i] / noise_sd(leg, i)) ** 2
            elif noise_sd(leg, i) > 0.0:
                squares, hidden = squares + residuals[i] ** 2, hidden + 1
        if is_first:
            continue
        weights[j] = noise_density(residuals, leg, shown) + log_stretch(values, shown)
        weights[j] = weights[j] if weights[j] > -math.inf else -math.inf
        # A slice of a ball is a smaller ball.
        stretch = np.random.random() ** (1.0 / max(hidden, 1)) * math.sqrt(room / squares)
        for i in range(STATES):
            if not shown[i]:
                cloud[i, j] += (stretch if BALL else 1.0) * noise_sd(leg, i) * residuals[i]


@allocating
def add_steps(
    theta: Array,
    y: Array,
    inputs: Array,
    accuracy: int,
    terms: Array,
    shares: Array,
    gradient: Array,
) -> float:
    """The log density of the steps, each also in `terms` at the row that it leads to.

    `gradient` gains the steps' gradients, weighted by `shares` at that row. All three may be empty.
    """
    work, total = workspace(1), 0.0
    state, shown, residuals = stack_zeros(STATES), stack_zeros(STATES), stack_zeros(STATES)
    tolerance = TOLERANCE
    shown_states(read_row(theta, y, inputs, 0), state, shown)
    for k in range(1, len(y)):
        leg, before = read_leg(theta, inputs, k - 1), as_tuple(state, STATES)
        for i in range(STATES):
            work[SOLUTION, i] = state[i]
        if not move(work, 1, leg, tolerance):
            return math.nan
        shown_states(read_row(theta, y, inputs, k), state, shown)
        for i in range(STATES):
            residuals[i] = state[i] - work[SOLUTION, i]
        term = noise_density(residuals, leg, shown) + log_stretch(state, shown)
        term = term if term > -math.inf else -math.inf
        total += term
        if len(terms):
            terms[k] = term
        share = shares[k] if len(shares) else 1.0
        if len(gradient) and share > 0.0:
            slopes = step_by_params(before, leg[0], leg[1])
            for i in range(STATES):
                inverse = 1.0 / noise_sd(leg, i)
                gradient[tau_index(i)] += share * ((residuals[i] * inverse) ** 2 - 1.0) * inverse
                for j in range(PARAMS):
                    gradient[j] += share * residuals[i] * inverse**2 * slopes[i * PARAMS + j]
    return total


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    first = first_row_density(read_row(theta, y, inputs, 0), table)
    return first + add_steps(theta, y[: rows_in_use(y)], inputs, accuracy, out[:0], out[:0], out)


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    out[0] = first_row_density(read_row(theta, y, inputs, 0), table)
    return out[0] + add_steps(theta, y[: rows_in_use(y)], inputs, accuracy, out, out[:0], out[:0])


@allocating
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    rows, shown = rows_in_use(y), stack_zeros(STATES)
    for k in range(rows):
        shown_states(read_row(theta, y, inputs, k), out[k * STATES :], shown)
    continue_states(theta, inputs, rows, out)
    return 0.0


TRANSITIONS = Method(
    "transitions",
    likelihood,
    terms,
    draw,
    simulate,
    replicate=replicate,
    exact=True,
    differentiable=True,
    first_state="quantiles",
)
