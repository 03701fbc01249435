"""The mixture filter's operations."""

import math

import numpy as np

from dynzoo.filters.belief import (
    BELIEF,
    MEAN,
    SQUARE,
    WEIGHT,
    cov_at,
    draw_from,
    whiten,
)
from dynzoo.filters.components import blurred_root
from dynzoo.filters.contract import Method
from dynzoo.filters.dynamics import FLOW, STATES, Leg, read_leg
from dynzoo.filters.expansion import DESIGN, expand, lay_points, push
from dynzoo.filters.generation import continue_states, replicate, simulate
from dynzoo.filters.mixture_pass import Tolerances, forward, tolerances
from dynzoo.filters.motion import noisy_states, workspace
from dynzoo.filters.numbers import gumbel
from dynzoo.filters.observation import rows_in_use
from dynzoo.filters.smoother import project
from dynzoo.filters.solver import SOLUTION
from dynzoo.jit import Array, Indices, allocating, routine, stack_zeros

ORBIT_TOLERANCE = 1e-10  # of the solver, along a drawn orbit
MAX_TRIES = 8  # a drawn path can pass a tangency on the side where there is no orbit
REACH = 3.0  # in the filter's standard deviations: how far from a drawn path its orbit may lie
NEGLIGIBLE = 1e-12


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    seen, none = y[: rows_in_use(y)], np.empty(0, dtype=np.int64)
    tol = tolerances(theta, seen, len(seen), accuracy)
    return forward(theta, seen, inputs, table, tol, out[:0], out, none, table[:0])[0]


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return terms(theta, y, inputs, table, accuracy, seed, out[:0])


@allocating
def ranks(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    """For this operation, the pass writes ranks in place of its terms."""
    np.random.seed(seed)
    return terms(theta, y, inputs, table, accuracy, seed, out)


@routine
def draw_before(
    parents: Array, leg: Leg, floor: Array, tol: Tolerances, work: Array, after: Array, out: Array
) -> None:
    """Draw a row's state given the next: a component, then a point on its axes."""
    root, slopes, blurred = stack_zeros(SQUARE), stack_zeros(SQUARE), stack_zeros(SQUARE)
    child, gap, column = stack_zeros(BELIEF), stack_zeros(STATES), stack_zeros(STATES)
    mean, cov, best = stack_zeros(STATES), stack_zeros(SQUARE), -math.inf
    for parent in parents:
        lay_points(parent, DESIGN, root, work[SOLUTION])
        push(work, DESIGN, leg, parents[:0], False, tol.solver)
        expand(parent, root, work[SOLUTION], leg, False, 1.0, floor, slopes, child, column)
        for i in range(STATES):
            gap[i] = after[i] - child[MEAN + i]
        density = parent[WEIGHT] / blurred_root(child, child, floor, blurred)
        score = math.log(density) - 0.5 * whiten(blurred, gap) + gumbel()
        if not score > best:
            continue
        best = score
        for j in range(STATES):
            for i in range(STATES):
                column[i] = slopes[i * STATES + j]
            whiten(blurred, column)
            for i in range(STATES):
                slopes[i * STATES + j] = column[i]
        for j in range(STATES):
            mean[j] = 0.0
            for k in range(STATES):
                mean[j] += slopes[k * STATES + j] * gap[k]
                cov[j * STATES + k] = j == k
                for i in range(STATES):
                    cov[j * STATES + k] -= slopes[i * STATES + j] * slopes[i * STATES + k]
        draw_from(mean, cov, column)
        for i in range(STATES):
            out[i] = parent[MEAN + i]
            for j in range(i + 1):
                out[i] += root[i * STATES + j] * column[j]


@allocating
def draw_path(
    theta: Array,
    inputs: Array,
    tol: Tolerances,
    history: Array,
    starts: Indices,
    spreads: Array,
    out: Array,
) -> None:
    """Sample backwards through what `forward` recorded."""
    rows, best, floor, work = len(spreads), -math.inf, np.empty(STATES), workspace(DESIGN)
    for last in history[starts[rows - 1] : starts[rows]]:
        score = math.log(last[WEIGHT]) + gumbel()
        if score > best:
            best = score
            draw_from(last[MEAN:], last[cov_at(0, 0) :], out[(rows - 1) * STATES :])
    for k in range(rows - 2, -1, -1):
        after, parents = out[(k + 1) * STATES :], history[starts[k] : starts[k + 1]]
        for i in range(STATES):
            floor[i] = tol.floor**2 * spreads[k + 1, i] + (NEGLIGIBLE * after[i]) ** 2
        leg = read_leg(theta, inputs, k)
        draw_before(parents, leg, floor, tol, work, after, out[k * STATES :])


@allocating
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    """Without dynamical noise, the drawn path is moved onto a true orbit."""
    np.random.seed(seed)
    rows = rows_in_use(y)
    tol, starts = tolerances(theta, y[:rows], rows, accuracy), np.zeros(rows + 1, dtype=np.int64)
    spreads = np.empty((rows, STATES))
    total, history = forward(theta, y[:rows], inputs, table, tol, out[:0], out[:0], starts, spreads)
    if not total > -math.inf:
        return total
    noisy = noisy_states(theta) + noisy_states(read_leg(theta, inputs, rows - 2)[0]) > 0
    for _ in range(MAX_TRIES):
        draw_path(theta, inputs, tol, history, starts, spreads, out)
        tolerance = ORBIT_TOLERANCE if FLOW else 0.0
        if noisy or project(theta, inputs, spreads, tolerance, REACH, out):
            continue_states(theta, inputs, rows, out)
            return total
    return math.nan


MIXTURE = Method(
    "mixture",
    likelihood,
    terms,
    draw,
    simulate,
    replicate=replicate,
    ranks=ranks,
    exact=False,
    differentiable=False,
    affordable=4000,
    drift=1.5,
    first_state="quantiles",
)
