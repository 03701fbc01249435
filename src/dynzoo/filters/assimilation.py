"""Update a Gaussian belief by a row of data, for any observation family.

A column tells about one direction of the state: x = mean + s * axis, with s standard normal. The
update is the mean and variance of s given the value, by a closed form or by quadrature.
"""

import math
from typing import Any

import numpy as np

from dynzoo.filters.belief import MEAN, SQUARE, add_outer, cholesky, cov_at
from dynzoo.filters.dynamics import (
    COLUMNS,
    LOGGED,
    STATES,
    STRAIGHT,
    Row,
    observe,
    shape_of,
    spread_index,
)
from dynzoo.filters.families import HALF_LOG_TWO_PI, HALF_WIDTH
from dynzoo.filters.observation import (
    BOUNDED,
    family_curvature,
    family_fit,
    family_peak,
    family_score,
)
from dynzoo.jit import Array, as_tuple, blank, inline, routine, stack_zeros

GAUSSIAN = blank("GAUSSIAN")  # whether the family is the normal one

NODES, _weights = np.polynomial.hermite_e.hermegauss(7)
WEIGHTS = _weights / _weights.sum()
MAX_CLIMBS = 30
CLOSE = 1e-4  # in standard deviations: near enough to the mode to centre the nodes
SAME = 1e-12  # a value that is known, and seen without noise, must agree to this share

# The log density of a value, the mean and variance of s, and how far s is from Gaussian.
type Update = tuple[float, float, float, float]


@inline
def normal_update(residual: float, sd: float, sigma: float, size: float) -> Update:
    variance = sd * sd + sigma * sigma
    if not variance > 0.0:
        return (0.0 if abs(residual) <= SAME * size else -math.inf), 0.0, 1.0, 0.0
    inverse = 1.0 / variance
    value = -0.5 * (residual * residual * inverse + math.log(variance)) - HALF_LOG_TWO_PI
    return value, sd * residual * inverse, sigma * sigma * inverse, 0.0


@inline
def uniform_update(residual: float, sd: float, half: float) -> Update:
    """A truncated normal, mirrored so that its mass comes from the tail that erfc resolves."""
    if abs(residual) + 8.0 * sd <= half or not sd > 0.0:
        return (-math.log(2.0 * half) if abs(residual) <= half else -math.inf), 0.0, 1.0, 0.0
    near, far = (abs(residual) - half) / sd, (abs(residual) + half) / sd
    sign, width = math.copysign(1.0, residual), far - near
    if width * (1.0 + abs(near)) < 0.01:
        centre = 0.5 * (near + far)
        value = -0.5 * centre**2 - HALF_LOG_TWO_PI - math.log(sd)
        return value, sign * centre, width**2 / 12.0, 0.0
    mass = 0.5 * (math.erfc(near * 0.5**0.5) - math.erfc(far * 0.5**0.5))
    if not mass > 1e-300:
        return -math.inf, 0.0, 1.0, 0.0
    at_near = math.exp(-0.5 * near**2 - HALF_LOG_TWO_PI) / mass
    at_far = math.exp(-0.5 * far**2 - HALF_LOG_TWO_PI) / mass
    mean = at_near - at_far
    variance = max(1.0 + near * at_near - far * at_far - mean**2, 0.0)
    return math.log(mass / (2.0 * half)), sign * mean, variance, 0.5 * mass * (1.0 - variance)


@inline
def along(mean: Array, axis: Array, s: float, row: Row, column: int) -> tuple[float, float]:
    """The column's expected value at s, and its slope."""
    state, slope = stack_zeros(STATES), 0.0
    for i in range(STATES):
        state[i] = mean[i] + s * axis[i]
    values = observe(as_tuple(state, STATES), row[0], row[1])
    for i in range(STATES):
        slope += values[COLUMNS + column * STATES + i] * axis[i]
    return values[column], slope


@routine
def smooth_update(mean: Array, axis: Array, row: Row, column: int) -> Update:
    """Climb to the mode of s by scoring, then use Gauss-Hermite nodes around it."""
    value, spread, shape = row[2][column], row[0][spread_index(column)], shape_of(row[0])
    mode, height, precision, stride = 0.0, -math.inf, 1.0, 0.0
    for _ in range(MAX_CLIMBS):
        s = mode + stride
        expected, slope = along(mean, axis, s, row, column)
        trial = family_fit(value, expected, spread, shape) - 0.5 * s * s
        if trial > height:
            mode, height = s, trial
            precision = 1.0 + slope**2 * family_curvature(value, expected, spread, shape)
            stride = (slope * family_score(value, expected, spread, shape)[0] - s) / precision
        elif height > -math.inf:
            stride *= 0.5
        else:  # out of the family's range: head for the side where the value lies
            stride += math.copysign(1.0, (value + 0.5 - expected) * slope)
        if stride**2 * precision < CLOSE**2:
            break
    width, ratios = precision**-0.5, stack_zeros(7)
    mass, first, second = 0.0, 0.0, 0.0
    for j in range(len(NODES)):
        s = mode + width * NODES[j]
        fit = family_fit(value, along(mean, axis, s, row, column)[0], spread, shape)
        if fit > -math.inf:
            ratios[j] = math.exp(fit - 0.5 * (s * s - NODES[j] ** 2) - height)
        mass += WEIGHTS[j] * ratios[j]
        first += WEIGHTS[j] * ratios[j] * NODES[j]
        second += WEIGHTS[j] * ratios[j] * NODES[j] ** 2
    if not 0.0 < mass < math.inf:
        return -math.inf, 0.0, 1.0, 1.0
    first, second, error = first / mass, second / mass, 0.0
    for j in range(len(NODES)):
        error += WEIGHTS[j] * abs(ratios[j] / mass - 1.0)
    total = height + math.log(mass * width) + family_peak(value, spread, shape)
    return total, mode + width * first, (second - first**2) * width**2, error


@inline
def curving(belief: Array, values: Any, row: Row, column: int, scale: float, axis: Array) -> float:
    """How much `observe` bends over the belief, relative to `scale`, and on which `axis` most."""
    root, state = stack_zeros(SQUARE), stack_zeros(STATES)
    cholesky(belief[cov_at(0, 0) :], root)
    total, worst = 0.0, -1.0
    for j in range(STATES):
        for i in range(STATES):
            state[i] = belief[MEAN + i] + root[i * STATES + j]
        moved, squares = observe(as_tuple(state, STATES), row[0], row[1]), 0.0
        for k in range(STATES):
            bend = 0.0
            for i in range(STATES):
                entry = COLUMNS + column * STATES + i
                bend += (moved[entry] - values[entry]) * root[i * STATES + k]
            squares += 0.5 * bend**2
        total += squares
        if squares > worst:
            worst = squares
            for i in range(STATES):
                axis[i] = root[i * STATES + j]
    return math.sqrt(total / scale) if total > 0.0 else 0.0


@inline
def predict(belief: Array, row: Row, column: int, axis: Array) -> tuple[Any, float]:
    """`observe` at the mean, and a column's variance. `axis` gets the covariance with the state."""
    values, variance = observe(as_tuple(belief[MEAN:], STATES), row[0], row[1]), 0.0
    for i in range(STATES):
        for j in range(STATES):
            axis[i] += belief[cov_at(i, j)] * values[COLUMNS + column * STATES + j]
        variance += axis[i] * values[COLUMNS + column * STATES + i]
    return values, variance


@routine
def normal_rank(belief: Array, row: Row, column: int) -> float:
    """The chance of a lower value if it, or its logarithm, is predicted as a normal; else NaN."""
    value, spread = row[2][column], row[0][spread_index(column)]
    values, variance = predict(belief, row, column, stack_zeros(STATES))
    score = math.nan
    if GAUSSIAN and STRAIGHT and variance + spread**2 > 0.0:
        score = (value - values[column]) / math.sqrt(variance + spread**2)
    elif GAUSSIAN and LOGGED and spread == 0.0 and variance > 0.0:
        score = math.log(value / values[column]) * values[column] / math.sqrt(variance)
    return 0.5 * math.erfc(-score * 0.5**0.5)


@inline
def assimilate(belief: Array, row: Row, column: int, blame: Array) -> tuple[float, float]:
    """Update by one value. Returns its log density, and how far from Gaussian the result is.

    Unless it is empty, `blame` receives the axis along which a narrower belief would do better.
    """
    theta, _, y = row
    axis, spread = stack_zeros(STATES), theta[spread_index(column)]
    values, variance = predict(belief, row, column, axis)
    sd = math.sqrt(max(variance, 0.0))
    inverse = 1.0 / sd if sd > 0.0 else 0.0
    for i in range(STATES):
        axis[i] *= inverse
    if GAUSSIAN and STRAIGHT:
        update = normal_update(y[column] - values[column], sd, spread, abs(y[column]))
    elif GAUSSIAN and LOGGED and spread == 0.0:  # the state itself, whose logarithm is Gaussian
        update = normal_update(math.log(y[column] / values[column]), sd / values[column], 0.0, 1.0)
        update = update[0] - math.log(y[column]) * (sd > 0.0), update[1], update[2], 0.0
    elif BOUNDED:
        update = uniform_update(y[column] - values[column], sd, HALF_WIDTH * spread)
    else:
        update = smooth_update(belief[MEAN:], axis, row, column)
    value, shift, shrink, error = update
    if len(blame) and not (GAUSSIAN and (STRAIGHT or spread == 0.0)):
        bend = 0.0
        if not STRAIGHT and (STATES > 1 or BOUNDED or sd < 0.1 * spread):
            noise = 1.0 / family_curvature(y[column], values[column], spread, shape_of(theta))
            bend = curving(belief, values, row, column, variance + noise, blame)
        for i in range(STATES * (error > bend)):
            blame[i] = axis[i]
        error = max(error, bend)
    for i in range(STATES):
        belief[MEAN + i] += shift * axis[i]
    add_outer(belief[cov_at(0, 0) :], axis, shrink - 1.0)
    return (value if value < math.inf else -math.inf), error
