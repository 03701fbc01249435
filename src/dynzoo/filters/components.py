"""Split, weigh and merge the components of a Gaussian mixture, each a row of an array."""

import math

import numpy as np

from dynzoo.filters.belief import (
    MEAN,
    SQUARE,
    WEIGHT,
    add_outer,
    cholesky,
    copy,
    cov_at,
    invert_diagonal,
    whiten,
)
from dynzoo.filters.dynamics import STATES
from dynzoo.filters.ordering import sort
from dynzoo.jit import Array, inline, routine, stack_zeros

# For each accuracy, a Gauss-Hermite rule places the pieces of a split, which share a variance.
PIECES = np.array([3, 5, 5, 7, 7])
VARIANCES = np.array([0.5, 0.4, 0.5, 0.5, 0.55])
PLACES, SHARES = np.zeros((2, len(PIECES), PIECES.max()))
for _level, _count in enumerate(PIECES):
    PLACES[_level, :_count], _shares = np.polynomial.hermite_e.hermegauss(_count)
    SHARES[_level, :_count] = _shares / _shares.sum()


@inline
def split(parent: Array, axis: Array, accuracy: int, out: Array, count: int) -> int:
    """Append narrower pieces that add up to `parent`, and return the new count."""
    removed = 1.0 - VARIANCES[accuracy]
    for piece in range(PIECES[accuracy]):
        child = out[count + piece]
        copy(parent, child)
        child[WEIGHT] *= SHARES[accuracy, piece]
        for i in range(STATES):
            child[MEAN + i] += math.sqrt(removed) * PLACES[accuracy, piece] * axis[i]
        add_outer(child[cov_at(0, 0) :], axis, -removed)
    return count + PIECES[accuracy]


@routine
def moments(components: Array, means: Array, variances: Array) -> int:
    """Each state's mean and variance. Returns the state in which the components differ most."""
    key, clearest = 0, -1.0
    for i in range(STATES):
        origin, total, first, between, within = components[0, MEAN + i], 0.0, 0.0, 0.0, 0.0
        for each in components:
            gap = each[MEAN + i] - origin
            total, first = total + each[WEIGHT], first + each[WEIGHT] * gap
        means[i] = origin + first / total
        for each in components:
            between += each[WEIGHT] * (each[MEAN + i] - means[i]) ** 2
            within += each[WEIGHT] * each[cov_at(i, i)]
        variances[i] = max(between + within, 0.0) / total
        if between > clearest * (between + within):
            key, clearest = i, between / (between + within)
    return key


@inline
def blurred_root(first: Array, second: Array, floor: Array, root: Array) -> float:
    """A prepared root of the mean of two covariances, plus the floor. Returns its determinant."""
    cov = stack_zeros(SQUARE)
    for i in range(STATES):
        for j in range(STATES):
            cov[i * STATES + j] = 0.5 * (first[cov_at(i, j)] + second[cov_at(i, j)])
        cov[i * STATES + i] += floor[i] + 1e-12 * cov[i * STATES + i]
    cholesky(cov, root)
    return invert_diagonal(root)


@inline
def absorb(kept: Array, other: Array) -> None:
    """Merge two components into the one with their weight, mean and covariance."""
    gap, total = stack_zeros(STATES), kept[WEIGHT] + other[WEIGHT]
    share = other[WEIGHT] / total
    for i in range(STATES):
        gap[i] = other[MEAN + i] - kept[MEAN + i]
        kept[MEAN + i] += share * gap[i]
        for j in range(STATES):
            kept[cov_at(i, j)] += share * (other[cov_at(i, j)] - kept[cov_at(i, j)])
    add_outer(kept[cov_at(0, 0) :], gap, share * (1.0 - share))
    kept[WEIGHT] = total


@routine
def merge(
    components: Array, key: int, floor: Array, limit: float, light: float, notes: Array, out: Array
) -> int:
    """Write the components to `out`, with those that are alike merged, and count them.

    Two are alike if their Bhattacharyya distance is under `limit`. A pair that weighs less than
    `light` may be further apart. So tails are kept, in a few wide components, and never swallowed.
    """
    keys, order, sizes = notes[0, : len(components)], notes[1], notes[2]
    gap, root = stack_zeros(STATES), stack_zeros(SQUARE)
    for i in range(len(components)):
        keys[i], order[i] = components[i, MEAN + key], i
    sort(keys, order)
    count = 0
    for position in range(len(components)):
        new = components[int(order[position])]
        size = blurred_root(new, new, floor, root)
        widest = limit * max(1.0, math.sqrt(light / new[WEIGHT]))
        window = 16.0 * widest * (new[cov_at(key, key)] + floor[key])
        merged = False
        for index in range(count - 1, -1, -1):
            old = out[index]
            if (new[MEAN + key] - old[MEAN + key]) ** 2 > window:
                break
            allowed = limit * max(1.0, math.sqrt(light / (new[WEIGHT] + old[WEIGHT])))
            near = True
            for i in range(STATES):
                gap[i] = new[MEAN + i] - old[MEAN + i]
                variance = 0.5 * (new[cov_at(i, i)] + old[cov_at(i, i)]) + floor[i]
                near &= gap[i] ** 2 <= 8.0 * allowed * variance
            if not near:
                continue
            joint = blurred_root(new, old, floor, root)
            spare = allowed - 0.125 * whiten(root, gap)
            if spare > 0.0 and 0.5 * math.log(joint / size * (joint / sizes[index])) < spare:
                absorb(old, new)
                sizes[index], merged = blurred_root(old, old, floor, root), True
                break
        if not merged:
            copy(new, out[count])
            sizes[count], count = size, count + 1
    return count
