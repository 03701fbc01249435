"""Draw the states of a linear Gaussian system: given the data, or afresh."""

import math

import numpy as np

from dynzoo.filters.gaussian import (
    DEGENERATE,
    ROUNDING,
    add_noise,
    condition,
    diffuse_scales,
    square_root,
    transform,
)
from dynzoo.filters.kalman_pass import blank_tape, forward
from dynzoo.filters.linear_system import (
    COLUMNS,
    JOINT,
    STATES,
    covers,
    first_row,
    first_state,
    load_row,
)
from dynzoo.jit import Array, allocating


@allocating
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    """Going backwards, condition (x[k+1], y[k], x[k]) on the first two and draw the third.

    Returns NaN if the data leave a diffuse state undetermined.
    """
    if not covers(theta, table, len(y)):
        return math.nan
    np.random.seed(seed)
    system, tape = first_row(theta, table), blank_tape(len(y))
    total, stretch, diffuse_stretches = forward(system, y, int(table[0, 0]), tape)
    if total == -math.inf:
        return total
    size = JOINT + STATES
    loading, product = np.zeros((size, STATES)), np.empty((size, STATES))
    cov, diffuse = np.empty((size, size)), np.empty((size, size))
    mean, gain, excess = np.empty(size), np.empty(size), np.empty(size)
    floors, scales = np.empty(size), np.empty(size)
    for j in range(STATES):
        loading[JOINT + j, j] = 1.0
    skipped = len(y) - len(out) // STATES
    for k in range(len(y) - 1, skipped - 1, -1):
        load_row(system, k)
        for i in range(JOINT):
            for j in range(STATES):
                loading[i, j] = system.loading[i, j]
        stretch -= k < tape.starts[stretch]
        is_diffuse = stretch < diffuse_stretches
        transform(loading, tape.covs[stretch], size, STATES, product, cov)
        if is_diffuse:
            transform(loading, tape.diffuses[stretch], size, STATES, product, diffuse)
            diffuse_scales(loading, tape.diffuses[stretch], scales)
        for i in range(size):
            mean[i] = system.offset[i] if i < JOINT else 0.0
            for j in range(STATES):
                mean[i] += loading[i, j] * tape.means[k, j]
            for j in range(JOINT if i < JOINT else 0):
                cov[i, j] += system.noise[i, j]
            floors[i] = 100.0 * ROUNDING * cov[i, i]
        for i in range(STATES if k == len(y) - 1 else 0, size):
            wide = is_diffuse and diffuse[i, i] > scales[i]
            if i < STATES:
                value = out[(k + 1 - skipped) * STATES + i]
            elif i < JOINT:
                value = y[k, i - STATES]
            elif wide:
                return math.nan
            else:
                spread = math.sqrt(cov[i, i]) if cov[i, i] > floors[i] else 0.0
                value = mean[i] + spread * np.random.standard_normal()
                out[(k - skipped) * STATES + i - JOINT] = value
            if math.isnan(value):
                continue
            kind, _ = condition(
                cov, diffuse, wide, i, size, 0.0 if wide else floors[i], gain, excess
            )
            innovation = value - mean[i]
            for j in range(0 if kind == DEGENERATE else size):
                mean[j] += gain[j] * innovation
    return total


@allocating
def simulate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    """A diffuse start has no law to draw from, so it begins at theta's first mean."""
    if not covers(theta, table, len(y)):
        for i in range(len(out)):
            out[i] = math.nan
        return 0
    np.random.seed(seed)
    system, rows = first_row(theta, table), out.reshape(len(y), JOINT)
    state, joint = np.empty(STATES), np.empty(JOINT)
    cov, root = np.empty((STATES, STATES)), np.empty((JOINT, JOINT))
    valid = first_state(system, int(table[0, 0]), state, cov, root)
    square_root(cov, STATES, root)
    add_noise(root, STATES, state)
    square_root(system.noise, JOINT, root)
    kept = 0
    for k in range(len(y)):
        if load_row(system, k):
            valid &= square_root(system.noise, JOINT, root)
        for i in range(JOINT):
            joint[i] = system.offset[i]
            for j in range(STATES):
                joint[i] += system.loading[i, j] * state[j]
        add_noise(root, JOINT, joint)
        for i in range(JOINT):
            value = joint[STATES + i] if i < COLUMNS else state[i - COLUMNS]
            valid &= abs(value) < math.inf
            rows[k, i] = value if valid else math.nan
        for i in range(STATES):
            state[i] = joint[i]
        kept += valid
    return kept


@allocating
def replicate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    system, rows = first_row(theta, table), out.reshape(len(out) // JOINT, JOINT)
    root = np.empty((COLUMNS, COLUMNS))
    for k in range(len(rows)):
        if load_row(system, len(y) - len(rows) + k) or k == 0:
            square_root(system.noise[STATES:, STATES:], COLUMNS, root)
        for i in range(COLUMNS):
            rows[k, i] = system.offset[STATES + i]
            for j in range(STATES):
                rows[k, i] += system.loading[STATES + i, j] * rows[k, COLUMNS + j]
        add_noise(root, COLUMNS, rows[k])
    return 0.0
