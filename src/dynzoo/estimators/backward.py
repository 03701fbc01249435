"""Smirnov's estimator: fit an orbit of a chaotic map of the line, run backwards from its end.

Backwards the map contracts, so the orbit is as smooth in the parameters as it is jagged forwards.
Each step back must choose one of the map's monotone branches.
"""

import math
from typing import Any

import numpy as np

from dynzoo.estimators.estimate import Estimate, conclude
from dynzoo.estimators.minimum import evolve, on_edge, scatter
from dynzoo.estimators.problem import Priors, Problem, as_problem
from dynzoo.estimators.whole_orbit import worse_than_pieces
from dynzoo.estimators.windows import pilot
from dynzoo.features.stepping import POINT, run
from dynzoo.filters.branches import (
    BRANCH_FIELDS,
    END,
    MAX_BRANCHES,
    PROBES,
    START,
    find_branches,
    image,
    invert,
)
from dynzoo.filters.dynamics import INPUTS, PARAMS, VARIES, observe
from dynzoo.jit import Array, as_tuple, inline, routine
from dynzoo.systems import Flow, Map

TAIL = 40  # rows after which the last state is forgotten
ENDS, ZOOMS = 17, 8  # a grid for the last state, and how often it is refined
MEMBERS, AGREEMENT = 12, 1e-3  # for each parameter; nats
GUESS = -1.0  # in place of a branch's number
IMPOSSIBLE = 1e6  # nats for each data spread by which given branches miss being an orbit


def backward_iteration(
    system: Map, y: Any, *, branches: Any = None, priors: Priors = None, covariates: Any = None
) -> Estimate:
    """Least squares over orbits that are run backwards through given or guessed branches.

    Parameters
    ----------
    system
        A chaotic `Map` with one state and one observed column.
    y, priors, covariates
        As for `one_step`. Gaps need `branches`.
    branches
        For each row, the number of the monotone branch that its true state lies on, from 0 at the
        left: ``x > 0`` for the quadratic map. Parameters with no such orbit are then ruled out.
        By default each row takes the branch that its observation lies on. Noise makes some of
        those wrong, which leaves a bias at any length.

    Returns
    -------
    Estimate
        With the free parameters and ``sigma``, and the orbit as `states`.

    Examples
    --------
    >>> import dynzoo as dz
    >>> quadratic = dz.systems.quadratic
    >>> data = dz.simulate(quadratic, {"a": 1.85, "sigma": 0.1}, n=2000, random_seed=1)
    >>> estimate = dz.estimators.backward_iteration(quadratic, data["y"], branches=data["x"] > 0)
    >>> round(estimate.params["a"], 2)
    1.85
    """
    problem = as_problem(system, y, priors, covariates)
    if isinstance(system, Flow) or len(system.states) > 1 or len(system.columns) > 1:
        raise ValueError(
            f"backward_iteration needs a Map with one state and one observed column, not {system}. "
            "Use total_least_squares."
        )
    table = np.column_stack([problem.y, _checked_branches(problem, branches)])
    start, moving, count = pilot(problem), problem.free_params, np.isfinite(problem.y).sum()

    def placed(members: Array) -> Array:
        points = np.tile(start.point, (len(members), 1))
        points[:, moving] = members
        return _with_last_state(problem, table, points)

    low, high = problem.low[moving], problem.high[moving]
    width = (6 * start.errors + np.nan_to_num(start.noise) / problem.scale * problem.spread)[moving]
    members, _, done = evolve(
        lambda members: _costs(problem, table, placed(members)),
        scatter(start.point[moving], width, low, high, MEMBERS * len(moving)),
        low,
        high,
        AGREEMENT,
    )
    point, orbit = placed(members[:1])[0], np.full((1, len(table)), np.nan)
    squares, missed = _pull_back(problem, table, point[None], orbit)[0]
    freedom = count - len(moving) - 1
    noise = np.sqrt(squares / freedom)
    problems = on_edge(problem, point, moving) + ["the search did not settle"] * (not done)
    if missed > problem.least_noise:
        problems.append("no parameters were found at which an orbit takes these branches")
    if not np.isfinite(noise) or worse_than_pieces(problem, noise, freedom, start.point):
        problems.append(
            "the orbit fits far worse than short pieces do, so the branches are wrong, or the "
            "dynamics are noisy or not chaotic"
        )
    params = problem.named(point, moving) | problem.noise_params(noise)
    states = problem.as_states(orbit.T)
    return conclude("backward_iteration", params, squares, problems, start.undetermined, states)


def _checked_branches(problem: Problem, branches: Any) -> Array:
    rows = len(problem.y)
    if branches is None:
        if (gaps := np.isnan(problem.y[:, 0])).any():
            raise ValueError(
                f"y has a gap at {problem.series.times[gaps.argmax()]}, where the branch cannot be "
                "guessed. Pass branches, or use total_least_squares."
            )
        return np.full(rows, GUESS)
    numbers = np.asarray(branches)
    if numbers.shape != (rows,):
        raise ValueError(
            f"branches has the shape {numbers.shape}, but y has {rows} rows with its gaps."
        )
    if numbers.dtype.kind not in "biuf" or not np.all((numbers >= 0) & (numbers % 1 == 0)):
        raise ValueError(
            f"branches must be whole numbers from 0 at the left, such as x > 0, not {numbers[:5]}."
        )
    return numbers.astype(float)


def _domain(problem: Problem) -> tuple[float, float]:
    """The first state's prior, widened to the data if they show the state."""
    ends = np.append(problem.shown, [problem.low[-1], problem.high[-1]])
    return np.nanmin(ends), np.nanmax(ends)


def _pull_back(problem: Problem, table: Array, points: Array, orbits: Array | None = None) -> Array:
    """For the last rows, as many as `table` has: each point's sum of squares, and its misses."""
    lowest, highest = np.nanmin(problem.y), np.nanmax(problem.y)
    totals = np.empty((len(points), 2))
    run(
        pull_back,
        problem.system,
        points,
        table,
        problem.series.inputs[-len(table) :],
        [[*_domain(problem), lowest - problem.scale, highest + problem.scale]],
        np.empty((MAX_BRANCHES, BRANCH_FIELDS)),
        totals,
        np.empty((len(points), 0)) if orbits is None else orbits,
    )
    return totals


def _costs(problem: Problem, table: Array, points: Array) -> Array:
    """The negative log-likelihood at the best sigma, with a steep wall where there is no orbit."""
    squares, missed = _pull_back(problem, table, points).T
    fit = 0.5 * len(table) * np.log(squares + len(table) * problem.least_noise**2)
    return np.nan_to_num(fit + IMPOSSIBLE * missed / problem.scale, nan=np.inf, posinf=np.inf)


def _with_last_state(problem: Problem, table: Array, points: Array) -> Array:
    """Give each point the last state that fits the last rows best."""
    low, high = _domain(problem)
    if problem.shows_all:
        low, high = np.nanmin(problem.y) - problem.scale, np.nanmax(problem.y) + problem.scale
    centre, reach = np.full(len(points), (low + high) / 2), (high - low) / 2
    tried = np.repeat(points, ENDS, axis=0)
    for _ in range(ZOOMS):
        ends = (centre[:, None] + reach * np.linspace(-1, 1, ENDS)).clip(low, high)
        tried[:, -1] = ends.ravel()
        best = _costs(problem, table[-TAIL:], tried).reshape(ends.shape).argmin(axis=1)
        centre, reach = ends[np.arange(len(ends)), best], 2 * reach / (ENDS - 1)
    return np.column_stack([points[:, :-1], centre])


@inline
def nearest_branch(branches: Array, count: int, value: float, row: Any) -> int:
    best, least = 0, math.inf
    for i in range(count):
        one = observe((branches[i, START],), row[0], row[1])[0]
        other = observe((branches[i, END],), row[0], row[1])[0]
        distance = max(min(one, other) - value, value - max(one, other))
        if distance < least:
            best, least = i, distance
    return best


@routine
def pull_back(
    points: Array,
    table: Array,
    inputs: Array,
    ranges: Array,
    branches: Array,
    totals: Array,
    orbits: Array,
) -> None:
    """A state that its branch does not reach is taken to the nearest one that it does."""
    domain, count = (ranges[0, 0], ranges[0, 1], 0, ranges[0, 2], ranges[0, 3], PROBES), 0
    last = len(table) - 1
    for b in range(len(points)):
        theta, x, squares, missed = as_tuple(points[b], POINT), points[b, PARAMS], 0.0, 0.0
        stale = b == 0
        for i in range(PARAMS):
            stale |= points[b, i] != points[b - 1, i]
        for k in range(last, -1, -1):
            row = (theta, as_tuple(inputs[k], INPUTS), 0.0)
            if k < last:
                if stale or VARIES:
                    count, stale = find_branches(row, domain, branches), False
                guessed, choice = table[k, 1] == GUESS, int(table[k, 1])
                if guessed:
                    choice = nearest_branch(branches, count, table[k, 0], row)
                if choice >= count:
                    squares = math.nan
                    break
                low, high = image(branches[choice])
                target = min(max(x, low), high)
                missed += 0.0 if guessed else abs(target - x)
                x = invert(branches[choice], target, row)[0]
            if not math.isnan(table[k, 0]):
                squares += (table[k, 0] - observe((x,), row[0], row[1])[0]) ** 2
            if orbits.shape[1]:
                orbits[b, k] = x
        totals[b, 0], totals[b, 1] = squares, missed
