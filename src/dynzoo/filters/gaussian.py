"""Condition a Gaussian on one of its coordinates at a time, and the adjoints of doing so.

The covariance is `cov + kappa * diffuse` with kappa going to infinity. Working on the joint law of
the state and the row needs no matrix inverse, and treats correlated noise and gaps alike.
"""

import math

import numpy as np

from dynzoo.jit import Array, inline, routine

# What conditioning on a coordinate did: nothing, an ordinary update, or one that used up a diffuse
# direction. It is DEGENERATE if the coordinate was already certain.
SKIPPED, REGULAR, DIFFUSE, DEGENERATE = range(4)

ROUNDING = 1e-14  # a variance below this share of what it was before conditioning is zero
DIFFUSE_ROUNDING = 1e-10


@inline
def transform(loading: Array, cov: Array, rows: int, size: int, product: Array, out: Array) -> None:
    """out = loading cov loading', for a loading of `(rows, size)`."""
    for i in range(rows):
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += loading[i, k] * cov[k, j]
            product[i, j] = total
        for j in range(i + 1):
            total = 0.0
            for k in range(size):
                total += product[i, k] * loading[j, k]
            out[i, j] = out[j, i] = total


@inline
def transform_adjoint(
    loading: Array,
    cov: Array,
    rows: int,
    size: int,
    product: Array,
    by_out: Array,
    by_loading: Array,
) -> None:
    """Add to `by_loading`, then leave the gradient in cov in the corner of `by_out`."""
    for i in range(rows):
        for j in range(size):
            total = 0.0
            for k in range(rows):
                total += by_out[i, k] * loading[k, j]
            product[i, j] = total
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += product[i, k] * cov[k, j]
            by_loading[i, j] += 2.0 * total
    for i in range(rows):
        for j in range(i + 1):
            total = 0.0
            if i < size:
                for k in range(rows):
                    total += loading[k, i] * product[k, j]
            by_out[i, j] = by_out[j, i] = total


@routine
def diffuse_scales(loading: Array, diffuse: Array, out: Array) -> None:
    """For each row of the loading, the diffuse variance that is rounding error and no more."""
    for i in range(len(loading)):
        total = 0.0
        for k in range(loading.shape[1]):
            total += abs(loading[i, k]) * math.sqrt(max(diffuse[k, k], 0.0))
        out[i] = DIFFUSE_ROUNDING * total * total


@routine
def keep_diffuse(joint: Array, scales: Array, size: int, out: Array) -> bool:
    """Copy the corner of `joint` without its rounding errors. Returns whether any of it is left."""
    left = False
    for i in range(size):
        left |= joint[i, i] > scales[i]
        for j in range(size):
            out[i, j] = joint[i, j] if joint[i, i] > scales[i] and joint[j, j] > scales[j] else 0.0
    return left


@inline
def condition(
    cov: Array,
    diffuse: Array,
    is_diffuse: bool,
    i: int,
    size: int,
    floor: float,
    gain: Array,
    excess: Array,
) -> tuple[int, float]:
    """Condition on coordinate i. The mean is to move by `gain` times the innovation.

    Returns the kind of update and the variance that set the gain. A diffuse update also writes
    `excess`, the amount by which gain * cov[i, i] exceeds the column of cov, for its adjoint.
    """
    source = diffuse if is_diffuse else cov
    variance = source[i, i]
    if not variance > floor:
        return DEGENERATE, variance
    inverse = 1.0 / variance
    for j in range(size):
        gain[j] = source[i, j] * inverse
    if is_diffuse:
        finite = cov[i, i]
        for j in range(size):
            excess[j] = gain[j] * finite - cov[i, j]
        for j in range(size):
            for k in range(size):
                cov[j, k] += gain[j] * (excess[k] - gain[k] * finite) + excess[j] * gain[k]
    for j in range(size):
        for k in range(size):
            source[j, k] -= gain[j] * gain[k] * variance
    return (DIFFUSE if is_diffuse else REGULAR), variance


@inline
def condition_adjoint(
    by_cov: Array, i: int, size: int, gain: Array, by_column: Array, by_variance: float
) -> None:
    """Pull `by_cov` back through cov <- (I - gain e_i') cov (I - gain e_i')' at a fixed gain.

    `by_column`, which is overwritten, and `by_variance` are further gradients in cov[i], cov[i, i].
    """
    for j in range(size):
        total = 0.0
        for k in range(size):
            total += by_cov[j, k] * gain[k]
        by_variance += gain[j] * total
        by_column[j] = 0.5 * by_column[j] - total
    for j in range(size):
        by_cov[i, j] += by_column[j]
        by_cov[j, i] += by_column[j]
    by_cov[i, i] += by_variance


@routine
def square_root(cov: Array, size: int, root: Array) -> bool:
    """A lower triangular root of a covariance, singular or not. False if it is no covariance."""
    valid = True
    for j in range(size):
        for i in range(j, size):
            total = cov[i, j]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            if i == j:
                valid &= -1e-9 * cov[j, j] <= total < math.inf
                root[j, j] = math.sqrt(total) if total > ROUNDING * abs(cov[j, j]) else 0.0
            elif root[j, j] > 0.0:
                root[i, j] = total / root[j, j]
            else:
                valid &= total * total <= 1e-9 * cov[i, i] * cov[j, j]
                root[i, j] = 0.0
    return valid


@routine
def add_noise(root: Array, size: int, values: Array) -> None:
    """Add a draw from Normal(0, root root')."""
    for j in range(size):
        shock = np.random.standard_normal()
        for i in range(j, size):
            values[i] += root[i, j] * shock
