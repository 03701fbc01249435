"""A likelihood's gradient by finite differences, for a smooth filter that has no adjoint."""

import math

import numpy as np

from dynzoo.filters.dynamics import PARAMS
from dynzoo.filters.observation import rows_in_use
from dynzoo.jit import Array, allocating, blank

# (theta, y, inputs, table, accuracy, terms) -> the log-likelihood, and each row's unless empty
one_pass = blank("one_pass")

STEP = 3e-7  # relative: between the error of the difference and that of rounding


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    seen, moved = y[: rows_in_use(y)], np.empty(len(theta))
    value = 0.0
    for i in range(-1, len(out)):
        # Past the parameters, a 0 is a noise or a first state that the model does not have.
        if i >= PARAMS and theta[i] == 0.0:
            continue
        for j in range(len(theta)):
            moved[j] = theta[j] + (i == j) * STEP * (abs(theta[j]) if theta[j] else 1.0)
        result = one_pass(moved, seen, inputs, table, accuracy, out[:0])
        if i >= 0:
            out[i] = (result - value) / (moved[i] - theta[i])
        elif result > -math.inf:
            value = result
        else:
            return result
    return value


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return one_pass(theta, y[: rows_in_use(y)], inputs, table, accuracy, out)
