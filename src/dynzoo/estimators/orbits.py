"""Follow many short orbits, or a few long ones, with their derivatives in the starting point."""

import math
from dataclasses import dataclass

import numpy as np

from dynzoo.estimators.problem import Problem
from dynzoo.features.stepping import POINT, SENSITIVE, advance, begin, run
from dynzoo.filters.dynamics import COLUMNS, INPUTS, PARAMS, STATES, observe, observe_by_params
from dynzoo.filters.solver import SOLUTION, WORK_ROWS
from dynzoo.jit import Array, Indices, as_tuple, routine

TOLERANCE = 1e-7  # of the solver, for each step
WILD = 1e3  # in prior spreads: a state this far out is no guess at all


@dataclass(frozen=True)
class Orbits:
    """NaN from where an orbit escapes, or the data end. The slopes may be empty."""

    observed: Array  # (count, rows, columns)
    states: Array  # (count, rows, states)
    observed_slopes: Array  # (count, rows, columns, point)
    state_slopes: Array  # (count, rows, states, point)


def follow(
    problem: Problem,
    points: Array,
    starts: Indices,
    rows: int,
    *,
    slopes: bool = False,
    gain: float = 0.0,
) -> Orbits:
    """The orbit of each point, over `rows` rows from its start.

    With a `gain`, each state that the data show moves that share of the way to them before a step.
    """
    system, (count, size) = problem.system, points.shape
    columns, width = len(system.columns), len(system.columns) + len(system.states)
    values = np.full((count, rows, width), np.nan)
    jacobians = np.full((count, rows, width, size * slopes), np.nan)
    run(
        trace,
        system,
        points,
        starts[:, None],
        problem.series.inputs,
        problem.shown,
        [[rows, gain]],
        np.zeros((WORK_ROWS, system.blanks["SENSITIVE"])),
        values.reshape(count, rows * width),
        jacobians.reshape(count, rows * width * size * slopes),
    )
    return Orbits(*np.split(values, [columns], axis=2), *np.split(jacobians, [columns], axis=2))


def with_states(point: Array, states: Array) -> Array:
    """A point for each of these states, with the parameters of `point`."""
    points = np.tile(point, (len(states), 1))
    points[:, -states.shape[1] :] = states
    return points


def guess_states(problem: Problem, point: Array) -> Array:
    """A state for every row: the data where they show it, and else an orbit that they drive."""
    shown, centre = problem.shown, problem.centre[problem.states]
    if not np.isnan(shown).any():
        return shown
    if np.isnan(shown).all():
        return np.tile(centre, (len(shown), 1))
    first = with_states(point, centre[None])
    driven = follow(problem, first, np.zeros(1, int), len(shown), gain=1.0).states[0]
    tame = np.abs(driven - centre) < WILD * problem.spread[problem.states]
    return np.where(np.isnan(shown), np.where(tame, driven, centre), shown)


@routine
def trace(
    points: Array,
    starts: Array,
    inputs: Array,
    shown: Array,
    settings: Array,
    work: Array,
    values: Array,
    slopes: Array,
) -> None:
    rows, gain, solution = int(settings[0, 0]), settings[0, 1], work[SOLUTION]
    size = SENSITIVE if slopes.shape[1] else STATES
    for b in range(len(points)):
        theta, first, length = as_tuple(points[b], POINT), int(starts[b, 0]), math.inf
        begin(work, points[b])
        last = min(first + rows, len(inputs)) - 1
        for k in range(first, last + 1):
            state, now = as_tuple(solution, STATES), as_tuple(inputs[k], INPUTS)
            seen, at = observe(state, theta, now), (k - first) * (COLUMNS + STATES)
            for c in range(COLUMNS):
                values[b, at + c] = seen[c]
            for i in range(STATES):
                values[b, at + COLUMNS + i] = state[i]
            direct = observe_by_params(state, theta, now)
            for j in range(POINT * (size > STATES)):
                for c in range(COLUMNS):
                    total = direct[c * PARAMS + j] if j < PARAMS else 0.0
                    for i in range(STATES):
                        total += seen[COLUMNS + c * STATES + i] * solution[STATES * (1 + j) + i]
                    slopes[b, (at + c) * POINT + j] = total
                for i in range(STATES):
                    slopes[b, (at + COLUMNS + i) * POINT + j] = solution[STATES * (1 + j) + i]
            if k == last:
                break
            for i in range(STATES * (gain > 0.0)):
                if not math.isnan(shown[k, i]):
                    solution[i] += gain * (shown[k, i] - solution[i])
                    for j in range(STATES + i, size, STATES):
                        solution[j] *= 1.0 - gain
            end = inputs[k + 1, 0]
            length = min(length, end - now[0])
            length = advance(work, size, end, length, TOLERANCE, (theta, now, 0.0))
            if math.isnan(length):
                break
