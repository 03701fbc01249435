"""The extended and the unscented Kalman filter: one Gaussian, moved by a tangent or by points."""

import math

import numpy as np

from dynzoo.filters.assimilation import assimilate
from dynzoo.filters.belief import (
    BELIEF,
    MEAN,
    SQUARE,
    add_outer,
    cov_at,
    is_finite,
    standard,
)
from dynzoo.filters.dynamics import COLUMNS, STATES, Leg, read_leg, read_row
from dynzoo.filters.expansion import bend_of, gather, lay_points, push
from dynzoo.filters.motion import TOLERANCE, linearise, workspace
from dynzoo.filters.observation import solver_tolerance
from dynzoo.filters.smoother import carry_covariance
from dynzoo.filters.solver import SOLUTION
from dynzoo.jit import Array, allocating, inline, stack_zeros


@inline
def by_points(
    belief: Array, leg: Leg, table: Array, is_first: bool, tolerance: float, work: Array
) -> bool:
    """The unscented transform, in the central-difference form whose covariance stays positive."""
    root, slopes, bend = stack_zeros(SQUARE), stack_zeros(SQUARE), stack_zeros(STATES)
    count = 1 + 2 * STATES
    lay_points(belief, count, root, work[SOLUTION])
    followed = push(work, count, leg, table, is_first, tolerance)
    gather(work[SOLUTION], count, leg, is_first, slopes, belief)
    for j in range(STATES):
        bend_of(work[SOLUTION], count, j, bend)
        add_outer(belief[cov_at(0, 0) :], bend, 0.5)
    return followed


@inline
def by_tangent(belief: Array, leg: Leg, tolerance: float, work: Array) -> bool:
    moved, jacobian = stack_zeros(STATES), stack_zeros(SQUARE)
    followed = linearise(belief[MEAN:], leg, tolerance, work, moved, jacobian)
    for i in range(STATES):
        belief[MEAN + i] = moved[i]
    carry_covariance(belief, jacobian, leg)
    return followed


@allocating
def follow(
    theta: Array,
    y: Array,
    inputs: Array,
    table: Array,
    accuracy: int,
    unscented: bool,
    terms: Array,
    path: Array,
) -> float:
    """The log-likelihood. Unless they are empty, `terms` and the filtered `path` are written."""
    belief, work, total = np.empty(BELIEF), workspace(1 + 2 * STATES), 0.0
    tolerance = solver_tolerance(theta, y, TOLERANCE, accuracy + 1)
    standard(belief)
    for k in range(len(y)):
        leg, row, before = read_leg(theta, inputs, k - 1), read_row(theta, y, inputs, k), total
        if unscented or k == 0:
            followed = by_points(belief, leg, table, k == 0, tolerance, work)
        else:
            followed = by_tangent(belief, leg, tolerance, work)
        if not is_finite(belief):
            return -math.inf if followed else math.nan
        for column in range(COLUMNS):
            if not math.isnan(y[k, column]):
                total += assimilate(belief, row, column, terms[:0])[0]
        if len(terms):
            terms[k] = total - before
        for i in range(STATES * (len(path) > 0)):
            path[k * STATES + i] = belief[MEAN + i]
    return total


@allocating
def extended(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, terms: Array
) -> float:
    return follow(theta, y, inputs, table, accuracy, False, terms, terms[:0])


@allocating
def unscented(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, terms: Array
) -> float:
    return follow(theta, y, inputs, table, accuracy, True, terms, terms[:0])
