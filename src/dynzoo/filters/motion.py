"""Carry states from one row to the next, by a map's step or along a flow, and add the noise.

States move in *lanes*: entry `i * count + j` of `work[SOLUTION]` is state i of lane j. A flow's
lanes share their steps, so the compiler can use vector instructions, and differences between lanes
are smooth.
"""

import math
from typing import Any

import numpy as np

from dynzoo.filters.dynamics import FLOW, STATES, Leg, step, tau_index
from dynzoo.filters.solver import LARGEST, SOLUTION, TOO_STIFF, WORK_ROWS, solve
from dynzoo.jit import Array, allocating, as_tuple, blank, inline, routine, stack_zeros

BALL = blank("BALL")  # whether the dynamical noise is uniform on a ball, and not Gaussian

TOLERANCE = 7e-4  # at accuracy 0. A filter forgets its errors, so it needs fewer digits
STEPS_PER_LEG = 1000.0  # at a tolerance of 1; a tighter one is given more
NUDGE = 1e-5  # as a share of a state's size, for a flow's Jacobian


@allocating
def workspace(lanes: int) -> Array:
    return np.zeros((WORK_ROWS, STATES * lanes))


@routine
def move(work: Array, count: int, leg: Leg, tolerance: float) -> bool:
    """Move the first `count` lanes without noise. False if a flow is too stiff.

    If one lane of a flow blows up, all of them become NaN.
    """
    theta, inputs, end = leg
    lanes = work[SOLUTION]
    if not FLOW:
        state = stack_zeros(STATES)
        for j in range(count):
            for i in range(STATES):
                state[i] = lanes[i * count + j]
            moved = step(as_tuple(state, STATES), theta, inputs)
            for i in range(STATES):
                lanes[i * count + j] = moved[i]
        return True
    for i in range(STATES):
        largest = 0.0
        for j in range(count):
            largest = max(largest, abs(lanes[i * count + j]))
        for j in range(count):
            work[LARGEST, i * count + j] = largest
    row, steps = (theta, inputs, inputs), int(STEPS_PER_LEG * tolerance**-0.3)
    _, left = solve(work, STATES * count, end, end - inputs[0], tolerance, steps, row)
    for i in range(STATES * count * (left < 0)):
        lanes[i] = math.nan
    return left != TOO_STIFF


@inline
def linearise(
    state: Array, leg: Leg, tolerance: float, work: Array, moved: Array, jacobian: Array
) -> bool:
    """Where one state goes, and the derivative of that. `work` has 1 + 2 * STATES lanes."""
    if not FLOW:
        values = step(as_tuple(state, STATES), leg[0], leg[1])
        for i in range(STATES):
            moved[i] = values[i]
            for j in range(STATES):
                jacobian[i * STATES + j] = values[STATES + i * STATES + j]
        return True
    lanes, count, nudges, largest = work[SOLUTION], 1 + 2 * STATES, stack_zeros(STATES), 1e-300
    for i in range(STATES):
        largest = max(largest, abs(state[i]))
    for i in range(STATES):
        nudges[i] = NUDGE * max(abs(state[i]), NUDGE * largest)
        for j in range(count):
            lanes[i * count + j] = state[i] + nudges[i] * ((j == 1 + 2 * i) - (j == 2 + 2 * i))
    followed = move(work, count, leg, tolerance)
    for i in range(STATES):
        moved[i] = lanes[i * count]
        for j in range(STATES):
            rise = lanes[i * count + 1 + 2 * j] - lanes[i * count + 2 + 2 * j]
            jacobian[i * STATES + j] = 0.5 * rise / nudges[j]
    return followed


@inline
def noise_sd(leg: Leg, i: int) -> float:
    """A flow's noise adds up like a random walk's, so its tau is that of one unit of time."""
    theta, inputs, end = leg
    return theta[tau_index(i)] * (math.sqrt(end - inputs[0]) if FLOW else 1.0)


@inline
def noisy_states(theta: Any) -> int:
    count = 0
    for i in range(STATES):
        count += theta[tau_index(i)] > 0.0
    return count


@inline
def add_noise(shocks: Array, uniform: float, leg: Leg, state: Array) -> None:
    """Add the dynamical noise that standard normal `shocks` and a uniform number stand for."""
    stretch = 1.0
    if BALL:
        # In d dimensions, a ball of radius sqrt(d + 2) has unit variance in each.
        size, squares = noisy_states(leg[0]), 1e-300
        for i in range(STATES):
            squares += shocks[i] ** 2 * (noise_sd(leg, i) > 0.0)
        radius = uniform if STATES == 1 else uniform ** (1.0 / max(size, 1))
        stretch = radius * math.sqrt((size + 2.0) / squares)
    for i in range(STATES):
        state[i] += stretch * noise_sd(leg, i) * shocks[i]


@inline
def noise_density(residuals: Array, leg: Leg, used: Any) -> float:
    """The log density of the dynamical noise in the states that are `used` and have any.

    A ball's shadow on some of its axes has the density (1 - r^2)^(hidden axes / 2).
    """
    total, squares, count = 0.0, 0.0, 0
    for i in range(STATES):
        sd = noise_sd(leg, i)
        if used[i] and sd > 0.0:
            total, squares, count = (
                total - math.log(sd),
                squares + (residuals[i] / sd) ** 2,
                count + 1,
            )
    if not BALL:
        return total - 0.5 * (squares + count * math.log(2.0 * math.pi))
    size = noisy_states(leg[0])
    if not squares < size + 2.0:
        return -math.inf
    total += math.lgamma(0.5 * size + 1.0) - math.lgamma(0.5 * (size - count) + 1.0)
    total -= 0.5 * count * math.log(math.pi * (size + 2.0))
    return total + 0.5 * (size - count) * math.log1p(-squares / (size + 2.0))


@inline
def wander(work: Array, leg: Leg, tolerance: float) -> None:
    """Move a single lane, and add a draw of the noise."""
    shocks = stack_zeros(STATES)
    move(work, 1, leg, tolerance)
    for i in range(STATES):
        shocks[i] = np.random.standard_normal()
    add_noise(shocks, np.random.random() if BALL else 0.0, leg, work[SOLUTION])
