"""The ensemble Kalman filter, in the serial square-root form that perturbs no observation.

Its random numbers are the same at every theta, so its likelihood is smooth.
"""

import math

import numpy as np

from dynzoo.filters.assimilation import normal_update
from dynzoo.filters.cloud import cloud_size, drift, jolt, scatter
from dynzoo.filters.dynamics import (
    COLUMNS,
    STATES,
    Row,
    observe,
    read_leg,
    read_row,
    shape_of,
    spread_index,
)
from dynzoo.filters.motion import TOLERANCE, workspace
from dynzoo.filters.observation import family_curvature, solver_tolerance
from dynzoo.jit import Array, allocating, as_tuple, routine, stack_zeros

MEMBERS = 64  # at accuracy 0


@routine
def adjust(cloud: Array, row: Row, column: int, seen: Array) -> float:
    """Shift and shrink the members by one value, taken as Gaussian. Returns its log density."""
    count, state, mean, variance = cloud.shape[1], stack_zeros(STATES), 0.0, 0.0
    for j in range(count):
        for i in range(STATES):
            state[i] = cloud[i, j]
        seen[j] = observe(as_tuple(state, STATES), row[0], row[1])[column]
        mean += seen[j] / count
    for j in range(count):
        seen[j] -= mean
        variance += seen[j] ** 2 / (count - 1)
    value, sd = row[2][column], math.sqrt(variance)
    noise = family_curvature(value, mean, row[0][spread_index(column)], shape_of(row[0])) ** -0.5
    density, shift, shrink, _ = normal_update(value - mean, sd, noise, abs(value))
    for i in range(STATES * (variance > 0.0)):
        slope = 0.0
        for j in range(count):
            slope += (cloud[i, j] - cloud[i, 0]) * seen[j] / ((count - 1) * variance)
        for j in range(count):
            cloud[i, j] += slope * (shift * sd + (math.sqrt(shrink) - 1.0) * seen[j])
    return density if sd < math.inf else -math.inf


@allocating
def one_pass(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, terms: Array
) -> float:
    np.random.seed(0)
    count, total = cloud_size(MEMBERS, accuracy), 0.0
    cloud, numbers = np.empty((STATES, count)), np.zeros((STATES + 1, count))
    work, tolerance = workspace(count), solver_tolerance(theta, y, TOLERANCE, 1)
    for k in range(len(y)):
        leg, row, before = read_leg(theta, inputs, k - 1), read_row(theta, y, inputs, k), total
        if k == 0:
            scatter(cloud, leg, table)
        elif drift(cloud, leg, tolerance, work):
            jolt(cloud, leg, numbers)
        else:
            return math.nan
        for column in range(COLUMNS):
            if not math.isnan(y[k, column]):
                total += adjust(cloud, row, column, numbers[0])
        if not total > -math.inf:
            return -math.inf
        if len(terms):
            terms[k] = total - before
    return total
