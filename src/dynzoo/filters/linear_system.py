"""A `Linear` system as kernels see it, and the law of its first state.

The next state and the present row are one Gaussian vector::

    (x[k+1], y[k]) ~ Normal(loading x[k] + offset, noise)

so `loading` stacks the transition on the observation matrix, and `noise` is block diagonal. Theta
holds these three, then the first state's mean and covariance: the *block*. `table[0, 0]` is the
kind of start.

If V entries of the block vary in time, `table[1:, 0]` lists their positions in it, and theta goes
on with their values as `(rows, V)`. What the block itself holds at those positions is never read.
A stationary start is that of the first row's matrices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dynzoo.filters.gaussian import square_root, transform
from dynzoo.jit import Array, allocating, blank, inline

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
    flat: Array  # all of theta, of which the others are views
    table: Array


def start_table(initial: object, varying: Sequence[int] = ()) -> Array:
    """The table for a system's `initial`, and the positions of the entries that vary."""
    named = {"stationary": STATIONARY_START, "diffuse": DIFFUSE_START}
    start = named[initial] if isinstance(initial, str) else GIVEN_START
    return np.repeat(np.array([start, *varying], float)[:, None], 2, axis=1)


def is_diffuse(table: Array) -> bool:
    return bool(table[0, 0] == DIFFUSE_START)


@inline
def block_size() -> int:
    return JOINT * (STATES + 1 + JOINT) + STATES * (1 + STATES)


@inline
def leads_on(position: int) -> bool:
    """Whether an entry of the block gives the next state, and not the present row."""
    offset, noise = JOINT * STATES, JOINT * (STATES + 1)
    if position < noise:
        return (position // STATES if position < offset else position - offset) < STATES
    return (position - noise) // JOINT < STATES


@allocating
def unpack(theta: Array, table: Array) -> Matrices:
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
        theta[cov : block_size()].reshape(STATES, STATES),
        theta,
        table,
    )


@allocating
def first_row(theta: Array, table: Array) -> Matrices:
    """The system at its first row. If it varies, it is a copy that `load_row` may write to."""
    system = unpack(theta.copy() if len(table) > 1 else theta, table)
    load_row(system, 0)
    return system


@inline
def covers(theta: Array, table: Array, rows: int) -> bool:
    """Whether theta holds the varying entries of this many rows."""
    return len(theta) >= block_size() + max(rows, 1) * (len(table) - 1)


@inline
def load_row(system: Matrices, row: int) -> bool:
    """Put a row's varying entries in their places. Returns whether that changed the noise."""
    count, noise, changed = len(system.table) - 1, JOINT * (STATES + 1), False
    for v in range(count):
        position, value = int(system.table[1 + v, 0]), system.flat[block_size() + row * count + v]
        changed |= position >= noise and system.flat[position] != value
        system.flat[position] = value
    return changed


@inline
def load_row_adjoint(by: Matrices, row: int) -> None:
    """Move the gradient that has gathered in the varying entries' places to this row."""
    count = len(by.table) - 1
    for v in range(count):
        position = int(by.table[1 + v, 0])
        by.flat[block_size() + row * count + v] += by.flat[position]
        by.flat[position] = 0.0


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
