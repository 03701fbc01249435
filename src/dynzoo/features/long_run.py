"""Run orbits past their transients, and record where they go and how they stretch.

Tangent vectors are carried along and made orthonormal after every step. The logarithms of their
lengths, summed and divided by the time, are the Lyapunov exponents.
"""

import math
from dataclasses import dataclass

import numpy as np

from dynzoo.features.stepping import POINT, SENSITIVE, advance, begin, run
from dynzoo.filters.dynamics import COLUMNS, FLOW, PARAMS, STATES, observe, step
from dynzoo.filters.solver import LARGEST, SOLUTION, WORK_ROWS
from dynzoo.jit import Array, as_tuple, inline, routine
from dynzoo.systems import Flow, Map

TRANSIENT = 1000  # steps that are left out, at least
TOLERANCE = 1e-6  # of the solver: only the orbit's statistics matter
LAST_DIGITS = 1e-15
GOLDEN = 0.6180339887498949
UNWATCHED = 1e200  # a size that keeps an entry out of the solver's error control
# Without chaos, lengths grow at most like a power of the time. This one is taken as the limit.
POWER = 1.5


@dataclass(frozen=True)
class Runs:
    """One orbit for each point. All of an orbit's entries are NaN if it escaped."""

    observed: Array  # (count, kept, columns)
    states: Array  # (count, kept, states)
    exponents: Array  # (count, states), falling
    resolution: Array  # (count,) the least exponent that can be told from 0


def long_runs(
    system: Map | Flow,
    firsts: Array,
    steps: int,
    *,
    stride: int = 0,
    tangents: bool = False,
    interval: float = math.nan,
) -> Runs:
    """Take `steps` steps from `(count, tries, point)`, and keep every `stride`-th state.

    Each orbit starts at the first of its tries that does not escape. A flow's step lasts
    `interval`, or by default the reciprocal of its Jacobian's mean norm.
    """
    count, columns, states = len(firsts), len(system.columns), len(system.states)
    kept = steps // stride if stride else 0
    orbits = np.full((count, kept, columns + states), np.nan)
    totals = np.full((count, 1 + states), np.nan)
    interval = interval if isinstance(system, Flow) else 1.0
    settings = [[max(TRANSIENT, steps // 10), steps, stride, tangents, interval]]
    work = np.zeros((WORK_ROWS, system.blanks["SENSITIVE"]))
    for points in firsts.swapaxes(0, 1):
        run(wander, system, points, settings, work, orbits.reshape(count, -1), totals)
        if not (escaped := np.isnan(totals[:, 0])).any():
            break
    orbits[escaped], totals[escaped] = np.nan, np.nan
    exponents = -np.sort(-totals[:, 1:] / totals[:, :1], axis=1)
    resolution = POWER * math.log(steps) / totals[:, 0]
    return Runs(orbits[..., :columns], orbits[..., columns:], exponents, resolution)


@inline
def orthonormalise(solution: Array, logs: Array, counted: bool) -> None:
    """Gram-Schmidt on the derivatives in the first state, adding each log length to `logs`."""
    first = STATES * (1 + PARAMS)
    for i in range(STATES, first):
        solution[i] = 0.0
    for j in range(STATES):
        this = first + STATES * j
        for other in range(first, this, STATES):
            overlap = 0.0
            for i in range(STATES):
                overlap += solution[this + i] * solution[other + i]
            for i in range(STATES):
                solution[this + i] -= overlap * solution[other + i]
        length = 0.0
        for i in range(STATES):
            length += solution[this + i] ** 2
        length = math.sqrt(length)
        if counted:
            logs[1 + j] += math.log(length)
        for i in range(STATES):
            solution[this + i] = solution[this + i] / length if length > 0.0 else 1.0 * (i == j)


@routine
def wander(points: Array, settings: Array, work: Array, orbits: Array, totals: Array) -> None:
    """Fill in the orbits whose total time is still NaN. It stays so for one that escapes."""
    transient, steps, stride = int(settings[0, 0]), int(settings[0, 1]), int(settings[0, 2])
    size, solution = SENSITIVE if settings[0, 3] else STATES, work[SOLUTION]
    for b in range(len(points)):
        if not math.isnan(totals[b, 0]):
            continue
        theta = as_tuple(points[b], POINT)
        begin(work, points[b])
        for i in range(STATES * PARAMS):
            work[LARGEST, STATES + i] = UNWATCHED
        for i in range(STATES):
            totals[b, 1 + i] = 0.0
        time, norms, interval, length, at, due = 0.0, 0.0, settings[0, 4], math.inf, 0, 0
        for k in range(-transient, steps):
            state = as_tuple(solution, STATES)
            if k == due and at < orbits.shape[1]:
                seen = observe(state, theta, (time,))
                for i in range(COLUMNS):
                    orbits[b, at + i] = seen[i]
                for i in range(STATES):
                    orbits[b, at + COLUMNS + i] = state[i]
                at, due = at + COLUMNS + STATES, due + stride
            if FLOW and k < 0 and math.isnan(settings[0, 4]):
                jacobian, square = step(state, theta, (time,)), 0.0
                for i in range(STATES * STATES):
                    square += jacobian[STATES + i] ** 2
                norms += math.sqrt(square)
                interval = (k + transient + 1) / norms if norms > 0.0 else 1.0
            row = (theta, (time,), 0.0)
            length = advance(work, size, time + interval, min(length, interval), TOLERANCE, row)
            if math.isnan(length):
                break
            time += interval
            if size > STATES:
                orthonormalise(solution, totals[b], k >= 0)
            if not FLOW:
                # In float64 a chaotic orbit can land on an unstable cycle, as the tent map's does
                # within 55 steps. A real one has further digits, so some are supplied.
                turn = k * GOLDEN
                for i in range(STATES):
                    solution[i] *= 1.0 - LAST_DIGITS * (turn - math.floor(turn))
        if not math.isnan(length):
            totals[b, 0] = steps * interval
