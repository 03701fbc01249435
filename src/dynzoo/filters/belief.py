"""A weighted Gaussian over the state, as one flat vector, and the small algebra that it needs."""

import math

import numpy as np

from dynzoo.filters.dynamics import STATES
from dynzoo.jit import Array, blank, inline, stack_zeros

SQUARE = blank("SQUARE")  # states * states
BELIEF = blank("BELIEF")  # 1 + states + states * states

WEIGHT, MEAN = 0, 1  # the covariance follows the mean
ROUNDING = 1e-13  # a variance below this share of what it was before conditioning is zero


@inline
def cov_at(i: int, j: int) -> int:
    return MEAN + STATES + i * STATES + j


@inline
def copy(source: Array, target: Array) -> None:
    for field in range(BELIEF):
        target[field] = source[field]


@inline
def standard(belief: Array) -> None:
    """The standard normal, of which the first state is a function."""
    belief[WEIGHT] = 1.0
    for i in range(STATES):
        belief[MEAN + i] = 0.0
        for j in range(STATES):
            belief[cov_at(i, j)] = i == j


@inline
def cholesky(cov: Array, root: Array) -> None:
    """A lower triangular root of a flat covariance. A singular direction gets a column of zeros."""
    for j in range(STATES):
        inverse = 0.0
        for i in range(j, STATES):
            total = cov[i * STATES + j]
            for k in range(j):
                total -= root[i * STATES + k] * root[j * STATES + k]
            if i == j and total > ROUNDING * cov[j * STATES + j]:
                inverse = 1.0 / math.sqrt(total)
            root[i * STATES + j] = total * inverse


@inline
def invert_diagonal(root: Array) -> float:
    """Prepare a root for `whiten`. Returns its determinant, over its nonzero columns."""
    determinant = 1.0
    for i in range(STATES):
        entry = root[i * STATES + i]
        root[i * STATES + i] = 1.0 / entry if entry > 0.0 else 0.0
        determinant *= entry if entry > 0.0 else 1.0
    return determinant


@inline
def whiten(root: Array, vector: Array) -> float:
    """Divide `vector` by a prepared root, in place. Returns its squared length."""
    squares = 0.0
    for i in range(STATES):
        for k in range(i):
            vector[i] -= root[i * STATES + k] * vector[k]
        vector[i] *= root[i * STATES + i]
        squares += vector[i] ** 2
    return squares


@inline
def add_outer(cov: Array, vector: Array, factor: float) -> None:
    for i in range(STATES):
        for j in range(STATES):
            cov[i * STATES + j] += factor * vector[i] * vector[j]


@inline
def is_finite(belief: Array) -> bool:
    total = 0.0
    for i in range(STATES):
        total += abs(belief[MEAN + i]) + belief[cov_at(i, i)]
    return total < math.inf


@inline
def draw_from(mean: Array, cov: Array, out: Array) -> None:
    root = stack_zeros(SQUARE)
    cholesky(cov, root)
    for i in range(STATES):
        out[i] = mean[i]
    for j in range(STATES):
        shock = np.random.standard_normal()
        for i in range(j, STATES):
            out[i] += root[i * STATES + j] * shock
