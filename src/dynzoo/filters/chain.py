"""A `MarkovChain` as kernels see it, and the law of its first regime.

Theta holds the transition matrix, the first regime's law, the means and the spreads as
`(regimes, columns)`, and the family's shape. If `table[0, 0]` is 1, the chain starts in its
stationary law instead of the one in theta.
"""

from typing import NamedTuple

import numpy as np

from dynzoo.jit import Array, allocating, blank, routine

REGIMES = blank("REGIMES")
COLUMNS = blank("COLUMNS")

SLACK = 1e-6  # by which probabilities may miss a sum of 1


class Chain(NamedTuple):
    transition: Array
    first: Array
    means: Array
    spreads: Array
    shape: Array  # (1,)


def start_table(stationary: bool) -> Array:
    """The table for a chain's `initial`."""
    return np.full((1, 2), float(stationary))


@allocating
def unpack(theta: Array) -> Chain:
    """Views of theta, or of its gradient."""
    first = REGIMES * REGIMES
    means = first + REGIMES
    spreads = means + REGIMES * COLUMNS
    shape = spreads + REGIMES * COLUMNS
    return Chain(
        theta[:first].reshape(REGIMES, REGIMES),
        theta[first:means],
        theta[means:spreads].reshape(REGIMES, COLUMNS),
        theta[spreads:shape].reshape(REGIMES, COLUMNS),
        theta[shape:],
    )


@routine
def is_stochastic(transition: Array) -> bool:
    valid = True
    for i in range(REGIMES):
        total = 0.0
        for j in range(REGIMES):
            valid &= transition[i, j] >= 0.0
            total += transition[i, j]
        valid &= abs(total - 1.0) <= SLACK
    return valid


@routine
def mark_recurrent(transition: Array, reach: Array, out: Array) -> None:
    """Write 1 for each regime that can be reached from all, and 0 for the others (Warshall)."""
    for i in range(REGIMES):
        for j in range(REGIMES):
            reach[i, j] = i == j or transition[i, j] > 0.0
    for via in range(REGIMES):
        for i in range(REGIMES):
            for j in range(REGIMES):
                reach[i, j] = reach[i, j] + reach[i, via] * reach[via, j] > 0.0
    for j in range(REGIMES):
        out[j] = 1.0
        for i in range(REGIMES):
            out[j] *= reach[i, j]


@routine
def invert_balance(transition: Array, work: Array) -> None:
    """Leave in the right half of `work` the inverse of M, where law @ M = (0, ..., 0, 1).

    M is transition - identity with ones as its last column. Its diagonal is summed from the rest
    of each row, since subtracting 1 would lose the digits of a regime that is seldom left.
    """
    for i in range(REGIMES):
        leaving = 0.0
        for j in range(REGIMES):
            work[i, j], work[i, REGIMES + j] = transition[i, j], i == j
            leaving += transition[i, j] if i != j else 0.0
        work[i, i] = -leaving
        work[i, REGIMES - 1] = 1.0
    for column in range(REGIMES):
        best = column
        for i in range(column + 1, REGIMES):
            best = i if abs(work[i, column]) > abs(work[best, column]) else best
        pivot = work[best, column]
        for j in range(2 * REGIMES):
            entry, work[best, j] = work[best, j], work[column, j]
            work[column, j] = entry / pivot
        for i in range(REGIMES):
            factor = work[i, column] if i != column else 0.0
            for j in range(2 * REGIMES):
                work[i, j] -= factor * work[column, j]


@allocating
def first_law(chain: Chain, table: Array, out: Array) -> bool:
    """Write the law of the first regime. False if there is none, or the transition is invalid."""
    work = np.empty((REGIMES, 2 * REGIMES))
    if table[0, 0]:
        # A regime that is left for good must get exactly 0, which elimination does not promise.
        mark_recurrent(chain.transition, work, out)
        invert_balance(chain.transition, work)
    total = 0.0
    for i in range(REGIMES):
        out[i] = out[i] * abs(work[REGIMES - 1, REGIMES + i]) if table[0, 0] else chain.first[i]
        total += out[i]
    return is_stochastic(chain.transition) and abs(total - 1.0) <= SLACK


@allocating
def first_law_adjoint(chain: Chain, table: Array, law: Array, by: Chain) -> None:
    """Pass the gradient in `by.first` on to the transition, if that is what set the law."""
    if not table[0, 0]:
        return
    work, solved = np.empty((REGIMES, 2 * REGIMES)), np.zeros(REGIMES)
    invert_balance(chain.transition, work)
    for i in range(REGIMES - 1):
        for j in range(REGIMES):
            solved[i] += work[i, REGIMES + j] * by.first[j]
    for i in range(REGIMES):
        by.first[i] = 0.0
        for j in range(REGIMES):
            if chain.transition[i, j] > 0.0:
                by.transition[i, j] += law[i] * (solved[i] - solved[j])
