"""Laplace's approximation around the most likely path, which the iterated smoother finds."""

import math

import numpy as np

from dynzoo.filters.belief import MEAN, cov_at
from dynzoo.filters.dynamics import (
    COLUMNS,
    STATES,
    observe,
    read_leg,
    read_row,
    shape_of,
    spread_index,
)
from dynzoo.filters.first_state import first_value
from dynzoo.filters.moments import follow
from dynzoo.filters.motion import TOLERANCE, noisy_states
from dynzoo.filters.observation import (
    any_observed,
    family_curvature,
    family_fit,
    family_peak,
    family_score,
    solver_tolerance,
)
from dynzoo.filters.smoother import (
    Tape,
    blank_tape,
    filter_sites,
    linearise_along,
    part_of,
    smooth_back,
)
from dynzoo.filters.strides import first_pace, has_settled, next_unsettled, stride
from dynzoo.jit import Array, allocating, as_tuple, routine

MAX_ITERATIONS = 50
SETTLED = 1e-14  # the mean squared move, in units of the filter's variance
STRETCH = 32  # rows, over which the noise lets a path forget where it was
MAX_SCORE_STEP = 1.0  # of a first state's normal score, where its prior bends


@routine
def lay_sites(theta: Array, y: Array, inputs: Array, path: Array, sites: Array) -> float:
    """Match each value's log density by a parabola. Returns the sum of the parabolas' heights."""
    total = 0.0
    for k in range(len(y)):
        row = read_row(theta, y, inputs, k)
        means = observe(as_tuple(path[k * STATES :], STATES), row[0], row[1])
        for column in range(COLUMNS):
            value, spread, shape = y[k, column], row[0][spread_index(column)], shape_of(row[0])
            if math.isnan(value):
                continue
            precision = family_curvature(value, means[column], spread, shape)
            score = family_score(value, means[column], spread, shape)[0]
            for i in range(STATES):
                sites[k, column, i] = means[COLUMNS + column * STATES + i]
            sites[k, column, STATES], sites[k, column, STATES + 1] = score / precision, precision
            total += family_fit(value, means[column], spread, shape) + 0.5 * score**2 / precision
            total += family_peak(value, spread, shape)
    return total


@routine
def sweep(
    theta: Array, y: Array, inputs: Array, tolerance: float, path: Array, tape: Tape, steps: Array
) -> float:
    """Write the steps towards the mode, and return the approximation around `path`."""
    if not linearise_along(theta, inputs, path, tolerance, tape):
        return math.nan
    value = lay_sites(theta, y, inputs, path, tape.sites) + filter_sites(theta, inputs, tape)
    smooth_back(tape, steps)
    return value if abs(value) < math.inf else -math.inf


@allocating
def climb(
    theta: Array,
    y: Array,
    inputs: Array,
    table: Array,
    tolerance: float,
    iterations: int,
    settled: float,
    path: Array,
) -> tuple[float, bool]:
    """Move `path` to the mode. Returns the approximation there, and whether it was reached."""
    tape, steps = blank_tape(len(y), COLUMNS), np.empty(len(path))
    scores, first = np.zeros(STATES), read_leg(theta, inputs, -1)[0]
    # Without dynamical noise, a path moves as a whole.
    value, pace = -math.inf, first_pace(len(y), STRETCH if noisy_states(first) else len(y))
    for iteration in range(iterations):
        whole, end = iteration == iterations - 1 or has_settled(pace, settled), 0
        while end < len(y):
            start, end = (0, len(y)) if whole else next_unsettled(pace, settled, end, len(y))
            if start == end:
                break
            for i in range(STATES * (start == 0)):
                state, slope = first_value(first, table, i, scores[i])
                tape.beliefs[0, MEAN + i] = state - slope * scores[i] - path[i]
                tape.beliefs[0, cov_at(i, i)] = slope**2
            # A part counts its rows from 0, so theta may not change at a given row.
            low, high, part = start * STATES, end * STATES, part_of(tape, start, end)
            value = sweep(
                theta, y[start:end], inputs[start:], tolerance, path[low:high], part, steps[low:]
            )
            if not value > -math.inf:
                return value, False
            stride(path, steps, tape.beliefs, start, end, pace)
            if end - start == len(y) and has_settled(pace, settled):
                return value, True
            for i in range(STATES * (start == 0)):
                move = first_value(first, table, i, scores[i])[1] * tape.pulls[0, i] - scores[i]
                scores[i] += pace.dampings[0] * min(max(move, -MAX_SCORE_STEP), MAX_SCORE_STEP)
    return value, False


@allocating
def around_mode(theta: Array, y: Array, inputs: Array, table: Array, accuracy: int) -> float:
    path, tolerance = np.empty(len(y) * STATES), solver_tolerance(theta, y, TOLERANCE, accuracy + 1)
    start = follow(theta, y, inputs, table, accuracy, True, path[:0], path)
    if not start > -math.inf:
        return start
    return climb(theta, y, inputs, table, tolerance, MAX_ITERATIONS, SETTLED, path)[0]


@allocating
def one_pass(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, terms: Array
) -> float:
    """The mode depends on all the rows, so the terms are differences between prefixes."""
    before = 0.0
    for k in range(0 if len(terms) else len(y) - 1, len(y)):
        if any_observed(y[k]):
            total = around_mode(theta, y[: k + 1], inputs, table, accuracy)
            if len(terms):
                terms[k] = total - before
            before = total
    return before
