"""The density g(y | x) of one row given the state: independent normal errors, gaps skipped."""

import math
from typing import Any

from dynzoo.filters.dynamics import (
    COLUMNS,
    PARAMS,
    STATES,
    Row,
    observe,
    observe_by_params,
    sigma_index,
)
from dynzoo.jit import Array, inline, routine

HALF_LOG_TWO_PI = 0.5 * math.log(2.0 * math.pi)


@inline
def log_fit(state: Any, row: Row) -> float:
    """log g(y | x) less its peak, so at most 0. It is -inf where `observe` is undefined."""
    theta, inputs, y = row
    means = observe(state, theta, inputs)
    total = 0.0
    for column in range(COLUMNS):
        if not math.isnan(y[column]):
            residual = (y[column] - means[column]) * (1.0 / theta[sigma_index(column)])
            total -= 0.5 * residual * residual
    return -math.inf if math.isnan(total) else total


@routine
def log_peaks(theta: Array, y: Array) -> float:
    """What `log_fit` leaves out, over all rows."""
    total = 0.0
    for column in range(COLUMNS):
        sigma = theta[sigma_index(column)]
        if not 0.0 < sigma < math.inf:
            return -math.inf
        seen = 0
        for k in range(len(y)):
            seen += not math.isnan(y[k, column])
        total -= seen * (math.log(sigma) + HALF_LOG_TWO_PI)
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
            total += (means[COLUMNS + column] * (1.0 / theta[sigma_index(column)])) ** 2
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
        inverse = 1.0 / theta[sigma_index(column)]
        residual = (y[column] - means[column]) * inverse
        by_theta[sigma_index(column)] += weight * (residual * residual - 1.0) * inverse
        by_mean = weight * residual * inverse
        for i in range(PARAMS):
            by_theta[i] += by_mean * slopes[column * PARAMS + i]
        for i in range(STATES):
            by_state[i] += by_mean * means[COLUMNS + column * STATES + i]
