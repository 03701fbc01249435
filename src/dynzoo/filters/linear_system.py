"""A `Linear` system as kernels see it, and the law of its first state.

The next state and the present row are one Gaussian vector::

    (x[k+1], y[k]) ~ Normal(loading x[k] + offset, noise)

so `loading` stacks the transition on the observation matrix, and `noise` is block diagonal. Theta
holds these three, then the first state's mean and covariance. `table[0, 0]` is the kind of start.
"""

from typing import NamedTuple

import numpy as np

from dynzoo.filters.gaussian import square_root, transform
from dynzoo.jit import Array, allocating, blank

STATES = blank("STATES")
COLUMNS = blank("COLUMNS")
JOINT = blank("JOINT")  # states + columns

GIVEN_START, STATIONARY_START, DIFFUSE_START = range(3)

MAX_DOUBLINGS = 56  # enough for a root within 1e-15 of the unit circle
VANISHED = 1e-40  # the squared size below which a power of the transition adds nothing


class Matrices(NamedTuple):
    loading: Array
    offset: Array
    noise: Array
    first_mean: Array
    first_cov: Array


def start_table(initial: object) -> Array:
    """The table for a system's `initial`."""
    named = {"stationary": STATIONARY_START, "diffuse": DIFFUSE_START}
    return np.full((1, 2), named[initial] if isinstance(initial, str) else GIVEN_START, float)


@allocating
def unpack(theta: Array) -> Matrices:
    """Views of theta, or of its gradient."""
    offset = JOINT * STATES
    noise = offset + JOINT
    mean = noise + JOINT * JOINT
    cov = mean + STATES
    return Matrices(
        theta[:offset].reshape(JOINT, STATES),
        theta[offset:noise],
        theta[noise:mean].reshape(JOINT, JOINT),
        theta[mean:cov],
        theta[cov:].reshape(STATES, STATES),
    )


@allocating
def sum_powers(loading: Array, transposed: bool, mean: Array, cov: Array) -> bool:
    """Replace mean by sum T^j mean and cov by sum T^j cov T'^j. False if the sums diverge.

    Squaring T doubles the number of terms at each pass.
    """
    power, product = np.empty((STATES, STATES)), np.empty((STATES, STATES))
    term, moved = np.empty((STATES, STATES)), np.empty(STATES)
    for i in range(STATES):
        for j in range(STATES):
            power[i, j] = loading[j, i] if transposed else loading[i, j]
    for _ in range(MAX_DOUBLINGS):
        transform(power, cov, STATES, STATES, product, term)
        size = 0.0
        for i in range(STATES):
            moved[i] = 0.0
            for j in range(STATES):
                moved[i] += power[i, j] * mean[j]
                cov[i, j] += term[i, j]
                product[i, j] = 0.0
                for k in range(STATES):
                    product[i, j] += power[i, k] * power[k, j]
                size += product[i, j] ** 2
        for i in range(STATES):
            mean[i] += moved[i]
        if size < VANISHED:
            return True
        power, product = product, power
    return False


@allocating
def first_state(system: Matrices, start: int, mean: Array, cov: Array, diffuse: Array) -> bool:
    """Write the law of the first state. False if there is none, or if a covariance is invalid."""
    stationary = start == STATIONARY_START
    for i in range(STATES):
        mean[i] = system.offset[i] if stationary else system.first_mean[i]
        for j in range(STATES):
            cov[i, j] = system.noise[i, j] if stationary else system.first_cov[i, j]
            diffuse[i, j] = start == DIFFUSE_START and i == j
    root = np.empty((JOINT, JOINT))
    if not (square_root(system.noise, JOINT, root) and square_root(cov, STATES, root)):
        return False
    return sum_powers(system.loading, False, mean, cov) if stationary else True


@allocating
def first_state_adjoint(
    system: Matrices,
    start: int,
    mean: Array,
    cov: Array,
    by_mean: Array,
    by_cov: Array,
    by: Matrices,
) -> None:
    """Add the gradient that flows through the first state, whose law was `mean` and `cov`."""
    stationary = start == STATIONARY_START
    if stationary:
        sum_powers(system.loading, True, by_mean, by_cov)
    into_mean, into_cov = (by.offset, by.noise) if stationary else (by.first_mean, by.first_cov)
    for i in range(STATES):
        into_mean[i] += by_mean[i]
        for j in range(STATES):
            into_cov[i, j] += by_cov[i, j]
            if stationary:
                by.loading[i, j] += by_mean[i] * mean[j]
                total = 0.0
                for k in range(STATES):
                    total += by_cov[i, k] * system.loading[k, j]
                for k in range(STATES):
                    by.loading[i, k] += 2.0 * total * cov[j, k]
