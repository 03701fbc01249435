"""A cloud of states `(states, count)`, as the particle and the ensemble filter carry it."""

import math

import numpy as np

from dynzoo.filters.contract import MAX_ACCURACY
from dynzoo.filters.dynamics import FLOW, STATES, Leg
from dynzoo.filters.first_state import first_value
from dynzoo.filters.motion import BALL, add_noise, move
from dynzoo.filters.numbers import fill
from dynzoo.filters.solver import SOLUTION
from dynzoo.jit import Array, inline, routine, stack_zeros

BATCH = 32  # states that share the steps of a flow's solver


@inline
def cloud_size(least: int, accuracy: int) -> int:
    return accuracy if accuracy > MAX_ACCURACY else least * 4**accuracy


@routine
def scatter(cloud: Array, leg: Leg, table: Array) -> None:
    """Draw the first state."""
    for i in range(STATES):
        fill(cloud[i], True)
        for j in range(cloud.shape[1]):
            cloud[i, j] = first_value(leg[0], table, i, cloud[i, j])[0]


@routine
def drift(cloud: Array, leg: Leg, tolerance: float, work: Array) -> bool:
    """Move without noise. False if a flow is too stiff. `work` has a lane for each state."""
    lanes, begin, alone_until = work[SOLUTION], 0, 0
    while begin < cloud.shape[1]:
        count = cloud.shape[1] - begin
        if FLOW:
            count = 1 if begin < alone_until else min(BATCH, count)
        for i in range(STATES):
            source, target = cloud[i, begin:], lanes[i * count :]
            for j in range(np.uint64(count)):
                target[j] = source[j]
        if not move(work, count, leg, tolerance):
            return False
        if FLOW and count > 1 and math.isnan(lanes[0]):  # one that blows up takes its batch along
            alone_until = begin + count
            continue
        for i in range(STATES):
            source, target = lanes[i * count :], cloud[i, begin:]
            for j in range(np.uint64(count)):
                target[j] = source[j]
        begin += count
    return True


@routine
def jolt(cloud: Array, leg: Leg, numbers: Array) -> None:
    """Add the dynamical noise. `numbers` has a row more than the cloud."""
    for i in range(STATES + BALL):
        fill(numbers[i], i < STATES)
    shocks, state = stack_zeros(STATES), stack_zeros(STATES)
    for j in range(np.uint64(cloud.shape[1])):
        for i in range(STATES):
            shocks[i], state[i] = numbers[i, j], cloud[i, j]
        add_noise(shocks, numbers[STATES, j], leg, state)
        for i in range(STATES):
            cloud[i, j] = state[i]
