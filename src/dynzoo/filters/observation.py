"""The density g(y | x) of one row given the state: independent columns, gaps skipped."""

import math
from typing import Any

from dynzoo.filters.dynamics import (
    COLUMNS,
    PARAMS,
    SHAPES,
    STATES,
    Row,
    observe,
    observe_by_params,
    shape_of,
    spread_index,
)
from dynzoo.jit import Array, blank, inline, routine

# See `families`.
family_fit = blank("family_fit")
family_peak = blank("family_peak")
family_curvature = blank("family_curvature")
family_score = blank("family_score")
family_draw = blank("family_draw")
BOUNDED = blank("BOUNDED")  # whether the family is the uniform one

TIGHTENING = 0.03  # of a flow's tolerance, for each level of accuracy
BELOW_NOISE = 1e-3
TIGHTEST = 1e-13
DATA_MARGIN = 12.0  # in sigmas: no observed state lies further than this beyond the data

type DataRange = tuple[int, float, float]  # a column, and the ends of its range


@inline
def log_fit(state: Any, row: Row) -> float:
    """log g(y | x) less its peak, so at most 0. It is -inf where `observe` is undefined."""
    theta, inputs, y = row
    means = observe(state, theta, inputs)
    total = 0.0
    for column in range(COLUMNS):
        if not math.isnan(y[column]):
            total += family_fit(
                y[column], means[column], theta[spread_index(column)], shape_of(theta)
            )
    return -math.inf if math.isnan(total) else total


@routine
def log_peaks(theta: Array, y: Array) -> float:
    """What `log_fit` leaves out, over all rows."""
    total = 0.0
    for column in range(COLUMNS):
        spread, shape = theta[spread_index(column)], shape_of(theta)
        for k in range(len(y)):
            if not math.isnan(y[k, column]):
                total += family_peak(y[k, column], spread, shape)
    return total if abs(total) < math.inf else -math.inf


@inline
def row_peak(row: Row) -> float:
    """What `log_fit` leaves out at one row."""
    theta, _, y = row
    total = 0.0
    for column in range(COLUMNS):
        if not math.isnan(y[column]):
            total += family_peak(y[column], theta[spread_index(column)], shape_of(theta))
    return total


@inline
def any_observed(values: Array) -> bool:
    seen = False
    for value in values:
        seen |= not math.isnan(value)
    return seen


@routine
def rows_in_use(y: Array) -> int:
    """Gaps at the end say nothing about theta, even if the orbit escapes there."""
    rows = len(y)
    while rows > 1 and not any_observed(y[rows - 1]):
        rows -= 1
    return rows


@inline
def sharpness(x: float, row: Row, observed_only: bool) -> float:
    """A row's Fisher information on a single state: one over the squared width of g."""
    theta, inputs, y = row
    means = observe((x,), theta, inputs)
    total = 0.0
    for column in range(COLUMNS):
        if not (observed_only and math.isnan(y[column])):
            curvature = family_curvature(
                y[column], means[column], theta[spread_index(column)], shape_of(theta)
            )
            total += means[COLUMNS + column] ** 2 * curvature
    return total if total < math.inf else 0.0


@inline
def add_score(state: Any, row: Row, weight: float, by_theta: Any, by_state: Any) -> None:
    """Add `weight` times the gradient of log g(y | x) to `by_theta` and `by_state`."""
    theta, inputs, y = row
    means = observe(state, theta, inputs)
    slopes = observe_by_params(state, theta, inputs)
    for column in range(COLUMNS):
        if math.isnan(y[column]):
            continue
        score = family_score(y[column], means[column], theta[spread_index(column)], shape_of(theta))
        by_mean = weight * score[0]
        by_theta[spread_index(column)] += weight * score[1]
        if SHAPES:
            by_theta[spread_index(COLUMNS)] += weight * score[2]
        for i in range(PARAMS):
            by_theta[i] += by_mean * slopes[column * PARAMS + i]
        for i in range(STATES):
            by_state[i] += by_mean * means[COLUMNS + column * STATES + i]


@inline
def noise_width(theta: Array, column: int, mean: float) -> float:
    """The standard deviation of a column's noise around this mean, or its like."""
    return family_curvature(mean, mean, theta[spread_index(column)], shape_of(theta)) ** -0.5


@routine
def data_range(theta: Array, y: Array) -> DataRange:
    """The column with the most values, and their range widened by its width and the noise."""
    best, most, lowest, highest = 0, 0, -1.0, 1.0
    for column in range(COLUMNS):
        seen, low, high = 0, math.inf, -math.inf
        for k in range(len(y)):
            if not math.isnan(y[k, column]):
                seen, low, high = seen + 1, min(low, y[k, column]), max(high, y[k, column])
        if seen > most:
            best, most, lowest, highest = column, seen, low, high
    margin = highest - lowest + DATA_MARGIN * noise_width(theta, best, highest)
    return best, lowest - margin, highest + margin


@routine
def solver_tolerance(theta: Array, y: Array, loosest: float, accuracy: int) -> float:
    """A flow's relative tolerance, which stays well below the noise of very precise data."""
    for column in range(COLUMNS):
        largest = 0.0
        for k in range(len(y)):
            largest = abs(y[k, column]) if abs(y[k, column]) > largest else largest
        share = BELOW_NOISE * noise_width(theta, column, largest) / largest
        loosest = share if 0.0 < share < loosest else loosest
    return max(loosest * TIGHTENING**accuracy, TIGHTEST)


@inline
def draw_row(state: Any, row: Row, out: Array) -> bool:
    """Write the observed values and then the state. False if the family cannot take the means."""
    theta, inputs, _ = row
    means, valid = observe(state, theta, inputs), True
    for i in range(COLUMNS):
        out[i] = family_draw(means[i], theta[spread_index(i)], shape_of(theta))
        valid &= not math.isnan(out[i])
    for i in range(STATES):
        out[COLUMNS + i] = state[i]
    return valid
